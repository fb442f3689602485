// One feed's page.

import { adviceView, prose } from "./advice.js";
import { html } from "./dom.js";
import { ago, bytes, count, day, moment, plural, span } from "./format.js";
import { dryRun, empty, figures, missedItems, note, savedShare, shareTable, size, table } from "./parts.js";
import { LAYERS } from "./plot.js";

/** @import { FeedDetail, Version } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { Column } from "./parts.js" */

/** @param {Version} version */
function changes({ arrived, edited, scrolled_off, withdrawn, gap }) {
  const parts = Object.entries({ new: arrived, edited, "scrolled off": scrolled_off, withdrawn })
    .filter(([, items]) => items)
    .map(([what, items]) => `${count(items)} ${what}`);
  const warning = gap && html("span", { class: "badge" }, "items may have been missed");
  return html("span", {}, parts.join(", ") || "No item changed", warning);
}

/** @type {Column<Version>[]} */
const VERSIONS = [
  { title: "Version", cell: (version) => count(version.version) },
  { title: "Seen", kind: "words", cell: (version) => moment(version.date) },
  { title: "What changed", kind: "words", cell: changes },
  { title: "Items", kind: "minor", cell: (version) => count(version.items) },
  { title: "ETag", kind: "minor", cell: (version) => html("code", {}, version.tag) },
];

/**
 * @param {string} title
 * @param {Child[]} children
 */
function section(title, ...children) {
  return html("section", { class: "stack" }, html("h2", {}, title), ...children);
}

/** @param {FeedDetail} feed */
function subscribers(feed) {
  /** @type {Column<FeedDetail["reported"][number]>[]} */
  const columns = [
    { title: "Hosted reader", cell: (it) => html("bdi", {}, it.reader) },
    { title: "Says it has", cell: (it) => count(it.subscribers) },
  ];
  return section(
    "Subscribers",
    feed.reported.length ? table("Hosted readers", columns, feed.reported) : empty("No hosted reader reports a count."),
    note(`The estimate of ${count(feed.subscribers)} is distinct clients, plus what hosted readers report.`),
    feed.hint !== null && note(`Readers are told to poll at intervals of ${span(feed.hint)}.`),
  );
}

/** @param {FeedDetail} feed */
function wholeFeeds(feed) {
  const unasked = `${plural(feed.unconditional, "request")} named no version, and cost ${bytes(feed.unconditional_sent)}.`;
  return section(
    "Why no deltas",
    feed.whole_only && html("p", {}, `No reader gets a delta: ${feed.whole_only}.`),
    shareTable("Reason", feed.no_delta) || empty("No whole feed has gone out."),
    feed.unconditional > 0 && note(unasked),
  );
}

/** @param {FeedDetail} feed */
export function feedView(feed) {
  const causes = LAYERS.filter((layer) => layer.id !== "sent" && layer.of(feed));
  const savings = causes.map(({ title, of }) => `${title}: ${bytes(of(feed))}. `).join("");
  return html(
    "div",
    { class: "stack" },
    html("div", {}, html("h1", {}, html("bdi", {}, feed.title || feed.address)), note(html("bdi", {}, feed.address))),
    feed.trouble && html("p", { class: "error" }, `Readers get the last good version: ${feed.trouble}`),
    feed.suspended && html("p", { class: "error" }, ...prose(`Requests pass through to the origin: ${feed.suspended}`)),
    figures([
      [`Sent since ${day(feed.since)}`, size(feed.sent), `${bytes(feed.alone)} by the origin alone`],
      ["Saved", savedShare(feed), size(feed.alone - feed.sent)],
      ["Requests", count(feed.requests), `from about ${plural(feed.subscribers, "subscriber")}`],
      ["Size", size(feed.size), `last post ${ago(feed.last_post)}`],
    ]),
    savings && note(savings),
    dryRun(feed),
    missedItems(feed),
    section("Advice", adviceView(feed.advice, false)),
    html("div", { class: "columns" }, wholeFeeds(feed), subscribers(feed)),
    section(
      "Latest versions",
      feed.versions.length ? table("Versions", VERSIONS, feed.versions) : empty("The store holds no version of it."),
    ),
  );
}
