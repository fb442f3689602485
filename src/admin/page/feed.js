// One feed's page.

import { adviceView } from "./advice.js";
import { html } from "./dom.js";
import { subscribersCover } from "./feeds.js";
import { ago, bytes, count, moment, plural, second, sentence, span } from "./format.js";
import { badge, coverage, empty, figures, hostLink, note, prose, section, size } from "./parts.js";
import { shareTable, table } from "./table.js";
import { addedBytes, byteFigures, dryRun, missedItems, savings } from "./traffic.js";

/** @import { FeedDetail, Version } from "./api.js" */
/** @import { Column } from "./table.js" */

/**
 * The style for each state of `readers_get`. Any other state is an error.
 * @type {Record<string, string>}
 */
const STYLES = { current: "card fine", gone: "notice", moved: "notice", passed: "notice" };

/** @param {Version} version */
function changes({ arrived, edited, scrolled_off, withdrawn, gap }) {
  const parts = Object.entries({ new: arrived, edited, "scrolled off": scrolled_off, withdrawn })
    .filter(([, items]) => items)
    .map(([what, items]) => `${count(items)} ${what}`);
  const warning = gap && badge("items may have been missed");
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
    note(subscribersCover(feed)),
    feed.hint !== null && note(`Readers are told to poll at intervals of ${span(feed.hint)}.`),
  );
}

/** @param {FeedDetail} feed */
function wholeFeeds(feed) {
  const unasked = `${plural(feed.unconditional, "request")} named no version, and cost ${bytes(feed.unconditional_sent)}.`;
  return section(
    "Why no deltas",
    feed.whole_only && html("p", {}, `No reader gets a delta: ${feed.whole_only}.`),
    shareTable("Reason", feed.no_delta) || empty("No whole feed went out in this period."),
    feed.unconditional > 0 && note(unasked),
  );
}

/** @param {FeedDetail} feed */
function readersGet({ readers_get: { state, text }, trouble, suspended, until }) {
  // In any other state, such as `gone`, the last fetch no longer decides what readers get.
  const causes = (state === "error" ? [trouble, suspended] : [])
    .filter((cause) => cause !== null)
    .filter((cause) => !text.includes(cause));
  return html(
    "div",
    { id: "readers-get", class: STYLES[state] ?? "error" },
    html("p", {}, html("strong", {}, `At ${second(until)}: `), ...prose(text)),
    ...causes.map((cause) => html("p", {}, "At the last fetch: ", ...prose(sentence(cause)))),
  );
}

/** @param {FeedDetail} feed */
export function feedView(feed) {
  const posted = feed.last_post ? `last post ${ago(feed.last_post)}` : "";
  return html(
    "div",
    { class: "stack" },
    html(
      "div",
      {},
      html("h1", {}, html("bdi", {}, feed.title || feed.address)),
      note(html("bdi", {}, feed.address), " on ", hostLink(feed.host, "host")),
    ),
    readersGet(feed),
    coverage(feed, "This feed only."),
    figures([
      ...byteFigures(feed),
      ["Requests", count(feed.requests), "in this period"],
      ["Size now", size(feed.size), posted],
    ]),
    savings(feed),
    addedBytes(feed),
    dryRun(feed),
    missedItems(feed),
    section("Advice", note("From the last 30 to 40 days, whatever the period."), adviceView(feed.advice, false)),
    html("div", { class: "columns" }, wholeFeeds(feed), subscribers(feed)),
    section(
      "Latest versions",
      feed.versions.length ? table("Versions", VERSIONS, feed.versions) : empty("The store holds no version of it."),
    ),
  );
}
