// Which page shows, and when it is loaded again.

import { adviceView } from "./advice.js";
import { byId, replace } from "./dom.js";
import { feedView } from "./feed.js";
import { feedsPanel } from "./feeds.js";
import { alarm, originsView } from "./origins.js";
import { Panel } from "./panel.js";
import { readersView } from "./readers.js";
import { summaryView } from "./summary.js";

/** @import { Advice, Origin, Reader, Summary } from "./api.js" */

const REFRESH_MS = 15_000;

const live = /** @type {HTMLInputElement} */ (byId("live"));
const period = () => /** @type {HTMLInputElement} */ (byId("period").querySelector(":checked")).value;
const feedId = () => /^#feed\/([\w-]+)$/.exec(location.hash)?.[1];
let width = 0;

const summaryPanel = new Panel(
  "summary-panel",
  () => `summary?period=${period()}`,
  (/** @type {Summary} */ summary) => summaryView(summary, width),
);
const overview = [
  summaryPanel,
  feedsPanel,
  new Panel(
    "advice-panel",
    () => "advice",
    (/** @type {{advice: Advice[]}} */ { advice }) => adviceView(advice, true),
  ),
  new Panel(
    "readers-panel",
    () => "readers",
    (/** @type {{readers: Reader[]}} */ { readers }) => readersView(readers),
  ),
  new Panel(
    "origins-panel",
    () => "origins",
    (/** @type {{origins: Origin[]}} */ { origins }) => {
      replace(byId("alarm"), alarm(origins));
      return originsView(origins);
    },
  ),
];
const feedPanel = new Panel("feed-panel", () => `feeds/${feedId()}`, feedView);

function load() {
  return Promise.all((feedId() ? [feedPanel] : overview).map((panel) => panel.load()));
}

/**
 * The link by which the overview was left, so that coming back returns there.
 * @type {{hash: string, link: Element | null} | null}
 */
let left = null;

/** @param {HTMLElement | null} element */
function goTo(element) {
  element?.scrollIntoView({ block: element instanceof HTMLAnchorElement ? "center" : "start" });
  element?.focus({ preventScroll: true });
}

/** @param {string} hashBefore */
async function route(hashBefore) {
  const [hash, isFeed, wasFeed] = [location.hash, Boolean(feedId()), !byId("feed").hidden];
  // The browser itself scrolls between the sections of the overview.
  if (!isFeed && !wasFeed && hash !== hashBefore) return;
  if (isFeed && !wasFeed) left = { hash: hashBefore, link: document.activeElement };
  byId("overview").hidden = isFeed;
  byId("feed").hidden = !isFeed;
  const link = left?.hash === hash && left.link instanceof HTMLAnchorElement ? left.link : null;
  if (isFeed) feedPanel.clear();
  goTo(isFeed ? byId("feed") : link);
  await load();
  // The sections above the target have their final height only once they are loaded.
  if (!isFeed && !link && hash && hash === location.hash) goTo(document.getElementById(hash.slice(1)));
}

async function keepFresh() {
  if (live.checked && !document.hidden) await load();
  setTimeout(keepFresh, REFRESH_MS);
}

new ResizeObserver(([{ contentRect }]) => {
  if (!contentRect.width || contentRect.width === width) return;
  width = contentRect.width;
  requestAnimationFrame(() => summaryPanel.redraw());
}).observe(byId("summary-panel"));
byId("period").addEventListener("change", () => summaryPanel.load());
live.addEventListener("change", () => live.checked && load());
document.addEventListener("visibilitychange", () => live.checked && !document.hidden && load());
addEventListener("hashchange", (event) => route(new URL(event.oldURL).hash));
route(location.hash);
setTimeout(keepFresh, REFRESH_MS);
