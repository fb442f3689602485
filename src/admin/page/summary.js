// The headline figures: for feeds, with their chart, and apart from them for the rest of the site.

import { chart } from "./chart.js";
import { html } from "./dom.js";
import { count, percent, plural } from "./format.js";
import { coverage, empty, figures, fold, note, prose, size } from "./parts.js";
import { shareTable } from "./table.js";
import { addedBytes, byteFigures, dryRun, missedItems } from "./traffic.js";

/** @import { Share, Summary } from "./api.js" */

/** A card's padding and border, on both sides. */
const CARD_EDGES = 34;

/**
 * @param {Share[]} statuses
 * @param {string} name such as `5xx`
 */
function requestsWith(statuses, name) {
  return statuses.find((status) => status.name === name)?.requests ?? 0;
}

/** @param {Share[]} statuses */
function unknownStatuses(statuses) {
  const unknown = requestsWith(statuses, "unknown");
  return unknown > 0 && note(`The status of ${plural(unknown, "request")} is unknown: an older version counted them.`);
}

/** @param {Share[]} statuses */
function feedErrors(statuses) {
  const [server, client] = [requestsWith(statuses, "5xx"), requestsWith(statuses, "4xx")];
  if (!server && !client) return requestsWith(statuses, "unknown") ? "no known error" : "no error for a known feed";
  const parts = [server > 0 && `${count(server)} got a 5xx`, client > 0 && `${count(client)} got a 4xx`];
  return html("span", { class: server ? "bad" : "" }, parts.filter(Boolean).join(", "));
}

/** @param {Summary} summary */
function addedRequests({ total, origin_fetches, origin_passed, origin_requests_spared }) {
  const more = `the origins got ${plural(-origin_requests_spared, "request")} more than readers made`;
  const fetched = `deltafeed fetched feeds ${plural(origin_fetches, "time")} to keep them current`;
  const answered = `answered ${plural(total.requests - origin_passed, "request")} in the origins' place`;
  const when = "That is usual while feeds are new or have few readers, or with a short `refresh`.";
  const text = `“Origin requests spared” is below zero: ${more}. ${fetched}, and ${answered}. ${when}`;
  return origin_requests_spared < 0 && note(...prose(text));
}

/**
 * @param {Summary} summary
 * @param {number} width in pixels
 */
export function trafficView(summary, width) {
  const { total, origin_requests, origin_requests_spared } = summary;
  const answers = [
    shareTable("Answer for a feed", summary.feed_outcomes),
    shareTable("Status for a feed", summary.feed_statuses),
    shareTable("Why no delta went out", summary.no_delta),
  ];
  return html(
    "div",
    { class: "stack" },
    coverage(summary, "Feeds only, on all hosts."),
    figures([
      ...byteFigures(total),
      ["Feed requests", count(total.requests), feedErrors(summary.feed_statuses)],
      ["Origin requests spared", count(origin_requests_spared), `${count(origin_requests)} reached the origins`],
    ]),
    addedRequests(summary),
    addedBytes(total),
    unknownStatuses(summary.feed_statuses),
    total.requests && summary.series.length
      ? chart(summary, Math.max(width - CARD_EDGES, 200))
      : empty("No feed was asked for in this period. Figures appear as soon as a reader polls through deltafeed."),
    dryRun(total),
    missedItems(total),
    total.requests > 0 &&
      fold("Answers for feeds, and why whole feeds went out", html("div", { class: "columns" }, ...answers)),
  );
}

/** @param {Summary} summary */
export function siteView(summary) {
  const { site, site_statuses, site_outcomes } = summary;
  const covered = coverage(summary, "Pages, images and all else that is not known to be a feed.");
  if (!site.requests) return html("div", { class: "stack" }, covered, empty("Nothing else was asked for."));
  const [server, client] = [requestsWith(site_statuses, "5xx"), requestsWith(site_statuses, "4xx")];
  const share = (/** @type {number} */ requests) => `${percent(requests / site.requests)} of these requests`;
  const answers = [shareTable("Other answer", site_outcomes), shareTable("Other status", site_statuses)];
  return html(
    "div",
    { class: "stack" },
    covered,
    figures([
      ["Sent for the rest", size(site.sent), "not in the feeds' figures"],
      ["Other requests", count(site.requests), "not in the feeds' figures"],
      ["Server errors (5xx)", html("span", { class: server ? "bad" : "" }, count(server)), share(server)],
      ["Client errors (4xx)", count(client), share(client)],
    ]),
    unknownStatuses(site_statuses),
    fold("Answers for the rest of the site", html("div", { class: "columns" }, ...answers)),
  );
}
