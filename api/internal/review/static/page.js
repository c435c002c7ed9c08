// The page works without these scripts. They keep it up to date, and spare the reviewer its reloads.
import { forgetDrafts, restoreDraft } from "./drafts.js";
import { cards, closePanel, openPanel, steadily } from "./layout.js";
import { parse, refresh, watch } from "./live.js";

// After a refused form the address is the form's own, and a reload would submit it again.
if (/\/(decision|erasure)$/.test(location.pathname)) history.replaceState(null, "", document.body.dataset.address + location.hash);

// A click outside the panel may move the page, so close the panel, with its buttons that decide.
document.addEventListener("click", ({ target }) => {
  if (!openPanel()?.contains(target)) closePanel();
}, true);
// A panel with no room below its opener goes above it. Scrolling to it would bring its buttons under the pointer.
document.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentElement;
  if (!details || details.open) return;
  event.preventDefault();
  details.classList.remove("up");
  details.open = true;
  const { bottom, height } = details.querySelector(".panel").getBoundingClientRect();
  details.classList.toggle("up", bottom > innerHeight && details.getBoundingClientRect().top > height);
});
document.addEventListener("keydown", ({ key, isComposing }) => {
  if (key === "Escape" && !isComposing) closePanel();
});
addEventListener("pagehide", closePanel);

// send submits a form, and returns the message of a refusal, or "".
async function send(form, submitter) {
  try {
    const body = new URLSearchParams(new FormData(form, submitter));
    const answer = await fetch(form.action, { method: "POST", body, redirect: "manual", signal: AbortSignal.timeout(60_000) });
    if (answer.type === "opaqueredirect") return "";
    return (await parse(answer)).querySelector("[role=alert]:not([hidden])").textContent;
  } catch {
    return "The server did not answer, so this may not have been done. The card will show it if it was.";
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.id === "sign-out") forgetDrafts();
  if (!form.matches(".panel")) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  const { id } = form.closest("article");
  const refusal = await send(form, event.submitter);
  if (openPanel()?.contains(form)) closePanel();
  form.removeAttribute("aria-busy");
  await refresh();
  const alert = document.querySelector(`#${id} .alert`) ?? document.getElementById("alert");
  if (!refusal || !alert) return;
  const show = () => Object.assign(alert, { textContent: refusal, hidden: false });
  if (alert.closest("article")) steadily(show);
  else show();
});

watch();
cards().forEach(restoreDraft);
