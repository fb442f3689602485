// Follows the URL, and keeps the view fresh.

import { NO_ANSWER } from "./api.js";
import { announce, byId } from "./dom.js";
import { second } from "./format.js";
import { heartbeat } from "./heartbeat.js";
import { choose, feedId, go, onUrlChange, param, period } from "./url.js";
import { chosenView } from "./views.js";

const REFRESH_MS = 15_000;

const live = /** @type {HTMLInputElement} */ (byId("live"));
const isLive = () => live.checked && !document.hidden;
const here = () => location.search + location.hash;
let view = chosenView();
/** @type {string | null} the host and the feed that are shown */
let subject = null;

/**
 * The `data-key` of the link by which each URL was left, so that Back returns there.
 * @type {Map<string, string | undefined>}
 */
const exits = new Map();

/** Moves to the link by which this URL was left, or else to the section that it names. */
function arrive() {
  const key = exits.get(here());
  const link = key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const target = link || document.getElementById(view.name === "overview" ? location.hash.slice(1) : view.name);
  if (!(target instanceof HTMLElement)) return;
  target.scrollIntoView({ block: link ? "center" : "start" });
  target.focus({ preventScroll: true });
}

function showPeriod() {
  for (const input of byId("period").querySelectorAll("input")) input.checked = input.value === period();
}

async function follow() {
  const [url, before] = [here(), subject];
  subject = JSON.stringify([param("host"), feedId()]);
  const isElsewhere = subject !== before;
  if (isElsewhere) {
    // Nothing of the view that is left stays behind, not even hidden.
    for (const source of view.sources) source.clear();
    byId("host-title").textContent = "Host";
    announce("");
    view = chosenView();
    for (const part of document.querySelectorAll("[data-views]")) {
      part.toggleAttribute("hidden", !part.getAttribute("data-views")?.split(" ").includes(view.name));
    }
    if (before) scrollTo(0, 0);
  }
  showPeriod();
  view.prepare();
  await Promise.all(view.sources.map((source) => source.follow()));
  // The sections above the target have their final height only once they are loaded.
  if (isElsewhere && url === here()) arrive();
}

/** @param {MouseEvent} event */
function followLink(event) {
  const link = event.target instanceof Element && event.target.closest("a");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (!link || !isPlain || link.pathname !== location.pathname) return;
  event.preventDefault();
  const before = subject;
  exits.set(here(), link.dataset.key);
  go(link.getAttribute("href") ?? "", link.search + link.hash === here() ? "replaceState" : "pushState");
  exits.delete(here());
  if (subject === before) arrive();
}

function refresh() {
  if (isLive()) for (const source of view.sources) source.load();
}

heartbeat.addEventListener("change", () => {
  const since = heartbeat.silentSince;
  byId("silence").textContent = since === null ? "" : `${NO_ANSWER}, since ${second(since)}. All that you see is old.`;
  if (since !== null) return;
  announce("deltafeed answers again");
  refresh();
});
byId("period").addEventListener("change", ({ target }) => {
  choose({ period: /** @type {HTMLInputElement} */ (target).value });
});
live.addEventListener("change", refresh);
document.addEventListener("visibilitychange", refresh);
document.addEventListener("click", followLink);
// A browser may put an earlier choice back into the controls as it shows the page.
addEventListener("pageshow", showPeriod);
onUrlChange(follow);
follow();
setInterval(refresh, REFRESH_MS);
heartbeat.run(() => !document.hidden);
