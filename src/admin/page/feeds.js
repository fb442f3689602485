// The costliest feeds, with search and paging.

import { announce, byId, html } from "./dom.js";
import { ago, count, plural } from "./format.js";
import { Panel } from "./panel.js";
import { empty, feedName, meter, note, savedShare, size, table } from "./parts.js";

/** @import { Feed } from "./api.js" */
/** @import { Column } from "./parts.js" */

const PAGE = 20;
const TYPING_PAUSE_MS = 200;

const input = /** @type {HTMLInputElement} */ (byId("search"));
let [search, offset, typing] = ["", 0, 0];
/** Whether the next result is one that the operator asked for. */
let isAwaited = false;

export const feedsPanel = new Panel(
  "feeds-panel",
  () => `feeds?${new URLSearchParams({ search, offset: String(offset), limit: String(PAGE) })}`,
  view,
);

input.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    search = input.value.trim();
    turnTo(0);
  }, TYPING_PAUSE_MS);
});

/** @param {number} first */
function turnTo(first) {
  [offset, isAwaited] = [first, true];
  feedsPanel.load();
}

/**
 * Builds a paging button. It is never `disabled`, which would take the focus from it.
 * @param {string} label
 * @param {number} first
 * @param {boolean} leadsSomewhere
 */
function pageButton(label, first, leadsSomewhere) {
  const button = html("button", { type: "button", "data-key": label, "aria-disabled": `${!leadsSomewhere}` }, label);
  if (leadsSomewhere) button.addEventListener("click", () => turnTo(first));
  return button;
}

/** @param {{matching: number, feeds: Feed[]}} page */
function view({ matching, feeds }) {
  if (!feeds.length && offset > 0) turnTo(0);
  const none = search ? `No feed has “${search}” in its address or title.` : "No feed has been seen yet.";
  const place = `${count(offset + 1)} to ${count(offset + feeds.length)} of ${plural(matching, "feed")}`;
  if (isAwaited) announce(feeds.length ? place : none);
  isAwaited = false;
  if (!feeds.length) return empty(none);

  /** @type {Column<Feed>[]} */
  const columns = [
    { title: "Feed", cell: feedName },
    { title: "Sent", cell: (feed) => meter(size(feed.sent), feed.sent / (feeds[0].sent || 1)) },
    { title: "Saved", cell: savedShare },
    { title: "Requests", kind: "minor", cell: (feed) => count(feed.requests) },
    { title: "Subscribers", kind: "minor", cell: (feed) => count(feed.subscribers) },
    { title: "Last post", kind: "minor", cell: (feed) => ago(feed.last_post) },
  ];
  const pager = html(
    "div",
    { class: "pager" },
    note(place),
    pageButton("Previous", offset - PAGE, offset > 0),
    pageButton("Next", offset + PAGE, offset + PAGE < matching),
  );
  return html("div", { class: "stack" }, table("Feeds", columns, feeds), matching > PAGE && pager);
}
