// Holds the page still while it changes. The buttons that decide are all in the one open panel, which never moves on the screen.

export const cards = () => [...document.querySelectorAll("#cards > article")];
export const openPanel = () => document.querySelector("details[open]");

export function closePanel() {
  const panel = openPanel();
  if (!panel) return;
  if (panel.contains(document.activeElement)) panel.querySelector("summary").focus({ preventScroll: true });
  panel.open = false;
}

export function inView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

let pointed = { at: -Infinity };
for (const type of ["pointermove", "pointerdown"]) {
  document.addEventListener(type, ({ target }) => (pointed = { id: target.closest?.("article")?.id, at: performance.now() }));
}

// cardInUse gives the card that must stay where it is. At the top of an idle page there is none, so new cards come into view.
export function cardInUse() {
  const visible = cards().filter(inView);
  const underHand = performance.now() - pointed.at < 2000 && visible.find((card) => card.id === pointed.id);
  if (underHand || document.getElementById("cards").getBoundingClientRect().top >= 0) return underHand || undefined;
  return visible.find((card) => card.contains(document.activeElement)) ?? visible[0];
}

const topOf = (selector) => document.querySelector(selector)?.getBoundingClientRect().top;

function buttons() {
  return new Map([...document.querySelectorAll("details[open] button")].map((button) => [button.dataset.key, button.getBoundingClientRect()]));
}

// steadily applies a change, and then scrolls so that the open panel, or else the card in use, stays where it was.
export function steadily(change) {
  const card = openPanel()?.closest("article") ?? cardInUse();
  const anchors = card ? [`#${card.id} [open] .panel`, `#${card.id}`] : [];
  const [tops, before] = [anchors.map(topOf), buttons()];
  // A card that shrank could take more room from above the panel than scrolling can give back.
  if (openPanel()) for (const other of cards()) if (other !== card) other.style.minHeight = `${other.getBoundingClientRect().height}px`;
  change();
  const shift = anchors.map((anchor, i) => topOf(anchor) - tops[i]).find((moved) => !Number.isNaN(moved)) ?? 0;
  const wanted = scrollY + shift;
  if (Math.abs(wanted - scrollY) >= 0.5) {
    document.body.style.minHeight = `${Math.ceil(wanted) + innerHeight}px`; // A short page could not scroll that far.
    scrollTo(scrollX, Math.round(wanted));
  }
  // If a button is new, or has moved all the same, the reviewer must open the panel again.
  for (const [key, now] of buttons()) {
    const was = before.get(key);
    if (!was || Math.abs(was.x - now.x) > 1 || Math.abs(was.y - now.y) > 1) closePanel();
  }
}
