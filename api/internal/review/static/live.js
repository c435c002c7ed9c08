// Asks the server what has changed, and merges the answer into the page. A card that leaves the list stays, in its new state.
import { restoreDraft } from "./drafts.js";
import { cardInUse, cards, inView, openPanel, steadily } from "./layout.js";
import { closeIfGone } from "./viewer.js";

const pause = { visible: 2000, hidden: 30_000 };
// Beyond this many cards, those that have left the list and the screen are dropped.
const mostCards = 60;

const byID = (id) => document.getElementById(id);
const signedIn = () => document.body.dataset.screen === "cards";
const { changes } = document.body.dataset;
let { revision } = document.body.dataset;
// sources maps each live part to the HTML that the server sent for it, before the reviewer touched it.
const sources = new WeakMap();

export const parse = async (answer) => new DOMParser().parseFromString(await answer.text(), "text/html");
const describe = (card) => `${card.querySelector("h2").textContent}: ${card.dataset.state}`;

// replace swaps an element for its new version, keeping the open panel, the typed reason and the focus. It reports
// whether anything changed.
function replace(old, fresh) {
  if (sources.get(old) === fresh.outerHTML) return false;
  sources.set(fresh, fresh.outerHTML);
  const focused = old.contains(document.activeElement) && document.activeElement;
  const twin = ({ id, dataset }) => (dataset.key ? fresh.querySelector(`[data-key="${dataset.key}"]`) : id && fresh.querySelector(`#${id}`));
  const [summary, reason, pages] = ["[open] > summary", "textarea", ".pages"].map((part) => old.querySelector(part));
  const selection = reason && [reason.selectionStart, reason.selectionEnd, reason.selectionDirection];
  // Pictures are not cached, so new elements would load them again.
  if (pages?.isEqualNode(fresh.querySelector(".pages"))) fresh.querySelector(".pages").replaceWith(pages);
  if (openPanel()) fresh.style.minHeight = old.style.minHeight;
  if (old.dataset.position) fresh.dataset.position = old.dataset.position; // An erased card has none of its own.
  old.replaceWith(fresh);
  if (summary && twin(summary)) Object.assign(twin(summary).parentElement, { className: summary.parentElement.className, open: true });
  if (reason && twin(reason)) Object.assign(twin(reason), { value: reason.value }).setSelectionRange(...selection);
  if (fresh.matches("article")) restoreDraft(fresh);
  if (focused) (twin(focused) || fresh).focus({ preventScroll: true });
  return true;
}

function isOlder(card, other) {
  const [a, b] = [card, other].map(({ dataset }) => dataset.position.split("-").map(Number));
  return (a[0] - b[0] || a[1] - b[1]) < 0;
}

// merge updates the list from a fresh page. It returns the new cards, except older ones that only fill up the end of the page.
function merge(page) {
  const [listed, added, news] = [[...page.querySelectorAll("#cards > article")], [], []];
  const fresh = new Map([...listed, ...(page.getElementById("departed")?.content.children ?? [])].map((card) => [card.id, card]));
  const spare = cards().filter((card) => !listed.includes(fresh.get(card.id)) && !inView(card) && !card.matches(":focus-within, :has([open])"));
  spare.reverse().slice(0, Math.max(cards().length - mostCards, 0)).forEach((card) => card.remove());
  for (const old of cards()) {
    const card = fresh.get(old.id);
    if (card && replace(old, card) && card.dataset.state !== old.dataset.state) news.push(describe(card));
  }
  for (const card of listed.filter(({ id }) => !byID(id))) {
    sources.set(card, card.outerHTML);
    const next = cards().find((other) => isOlder(other, card));
    byID("cards").insertBefore(card, next ?? null);
    restoreDraft(card);
    if (next || cards().length === 1) added.push(card);
  }
  for (const part of page.querySelectorAll("[data-live]")) replace(byID(part.id), part);
  news.push(...added.map((card) => `New: ${describe(card)}`));
  if (news.length > 0) byID("news").textContent = news.join(". ");
  document.title = page.title;
  return added;
}

// arrivals are the ids of the new cards that came in above the screen, and have not been scrolled to.
let arrivals = [];

function showArrivals() {
  arrivals = arrivals.filter((id) => byID(id)?.getBoundingClientRect().top < 0);
  if (signedIn()) Object.assign(byID("arrivals"), { hidden: arrivals.length === 0, textContent: `↑ ${arrivals.length} new` });
}

// askToSignIn takes the proposals off the screen. Signing in returns to the card that was in use.
function askToSignIn(page) {
  const card = openPanel()?.closest("article") ?? cardInUse();
  if (card) page.querySelector("main form").action += `#${card.id}`;
  document.body.replaceWith(page.body);
  document.title = page.title;
  Object.assign(byID("alert"), { hidden: false, textContent: "Your sign-in has ended. The reasons that you typed are kept." });
  scrollTo(0, 0);
}

async function poll() {
  const url = new URL(changes, location);
  url.searchParams.set("since", revision);
  url.searchParams.set("shown", cards().map(({ id }) => id.slice("p-".length)).join("."));
  const answer = await fetch(url, { signal: AbortSignal.timeout(20_000) });
  const page = answer.status === 204 ? null : await parse(answer);
  const screen = page?.body.dataset.screen;
  if (answer.status >= 500 || page && !screen) throw new Error(`status ${answer.status}`);
  if (screen === "sign-in") return signedIn() && askToSignIn(page);
  // Another tab has signed in, perhaps to another app, whose cards must not be mixed with these.
  const appOf = (root) => root.querySelector(".app")?.textContent;
  if (!signedIn() || page && (screen !== "cards" || appOf(page) !== appOf(document))) return location.reload();
  if (!page) return;
  steadily(() => arrivals.push(...merge(page).map(({ id }) => id)));
  revision = page.body.dataset.revision;
  showArrivals();
  closeIfGone();
}

let polls = Promise.resolve();

// refresh polls the server once earlier polls have ended, so that an old answer never follows a newer one.
export function refresh() {
  const showOffline = (is) => byID("offline")?.toggleAttribute("hidden", !is);
  return (polls = polls.then(poll).then(() => showOffline(false), () => showOffline(true)));
}

export async function watch() {
  for (const part of document.querySelectorAll("#cards > article, [data-live]")) sources.set(part, part.outerHTML);
  addEventListener("scroll", () => arrivals.length > 0 && showArrivals(), { passive: true });
  byID("arrivals").addEventListener("click", () => (scrollTo(0, 0), cards()[0].focus({ preventScroll: true })));
  for (;;) {
    await new Promise((resolve) => {
      setTimeout(resolve, pause[document.visibilityState]);
      document.onvisibilitychange = () => document.hidden || resolve();
    });
    await refresh();
  }
}
