// Shows a card's pictures at their full size, one at a time, without leaving the list.

const dialog = document.getElementById("viewer");
const [subject, pdf, caption, previous, next] = ["subject", "pdf", "page", "previous", "next"].map((name) => document.getElementById(`viewer-${name}`));
const picture = dialog.querySelector("img");
let shown;

function turnTo(wanted) {
  const { folder, pictures, pages } = shown;
  const page = (shown.page = Math.min(Math.max(wanted, 1), pictures));
  Object.assign(picture, { src: folder + page, alt: `Page ${page}` });
  caption.textContent = `Page ${page} of ${pages}` + (page === pictures && pictures < pages ? ". Open the PDF to see the rest." : "");
  // A disabled button would lose the focus.
  previous.setAttribute("aria-disabled", page === 1);
  next.setAttribute("aria-disabled", page === pictures);
}

// closeIfGone closes the viewer once its file has been rejected or erased.
export function closeIfGone() {
  if (dialog.open && !document.querySelector(`#${shown.id} .pages`)) dialog.close();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest(".pages a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const [card, { pictures, pages }] = [link.closest("article"), link.closest(".pages").dataset];
  shown = { id: card.id, folder: link.querySelector("img").src.replace(/\d+$/, ""), pictures: Number(pictures), pages: Number(pages) };
  subject.textContent = card.querySelector("h2").textContent;
  pdf.href = card.querySelector(".pdf").href;
  turnTo(Number(link.dataset.page));
  dialog.showModal();
});

previous.addEventListener("click", () => turnTo(shown.page - 1));
next.addEventListener("click", () => turnTo(shown.page + 1));
// A click on the backdrop has the dialog as its target. The second click of a double click on a thumbnail is ignored.
dialog.addEventListener("click", ({ target, detail }) => target === dialog && detail < 2 && dialog.close());
dialog.addEventListener("keydown", (event) => {
  const page = { ArrowLeft: shown.page - 1, ArrowRight: shown.page + 1, Home: 1, End: shown.pictures }[event.key];
  if (page === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  turnTo(page);
});
