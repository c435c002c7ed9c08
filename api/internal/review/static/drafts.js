// Keeps the reasons that are being typed, for this browser tab only, across refreshes, other pages and a new sign-in.

const prefix = "reason of ";

// A browser may refuse storage. A refresh then still keeps what is in the field.
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

document.addEventListener("input", ({ target }) => {
  if (target.name === "reason") stored((all) => all.setItem(prefix + target.closest("article").id, target.value));
});

export function restoreDraft(card) {
  const field = card.querySelector("textarea");
  if (field) field.value ||= stored((all) => all.getItem(prefix + card.id)) ?? "";
  else if (card.dataset.state !== "checked") stored((all) => all.removeItem(prefix + card.id));
}

export function forgetDrafts() {
  stored((all) => Object.keys(all).filter((key) => key.startsWith(prefix)).forEach((key) => all.removeItem(key)));
}
