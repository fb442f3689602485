// The table of feeds.

import { html } from "./dom.js";
import { ago, count, day, plural } from "./format.js";
import { Listing } from "./listing.js";
import { badge, coverage, empty, feedLink, note, savedShare } from "./parts.js";
import { listTotals, sentColumn, table } from "./table.js";

/** @import { Feed, List, Traffic } from "./api.js" */
/** @import { Order } from "./listing.js" */
/** @import { Column, Total } from "./table.js" */

/** @type {Record<string, Order>} */
export const SORTS = {
  sent: "desc",
  name: "asc",
  saved_share: "desc",
  requests: "desc",
  subscribers: "desc",
  last_post: "desc",
};

export const feedListing = new Listing({ prefix: "", noun: "feed", sorts: SORTS });

/** @param {Feed} feed */
function feedName(feed) {
  const problem = feed.trouble ? "last fetch failed" : feed.suspended && "not shared";
  return html(
    "div",
    {},
    feedLink(feed.id, feed.title || feed.address, `feed ${feed.id}`),
    problem && badge(problem),
    feed.title && note(html("bdi", {}, feed.address)),
  );
}

/**
 * The columns that feeds and hosts share, the cost first.
 * @template {Traffic & {subscribers: number, last_post: number}} T
 * @param {T[]} rows
 * @returns {Column<T>[]}
 */
export function trafficColumns(rows) {
  return [
    sentColumn(rows),
    { title: "Saved", sort: "saved_share", cell: savedShare },
    { title: "Requests", sort: "requests", kind: "minor", cell: (row) => count(row.requests) },
    { title: "Subscribers", sort: "subscribers", kind: "minor", cell: (row) => count(row.subscribers) },
    { title: "Last post", sort: "last_post", kind: "minor", cell: (row) => (row.last_post ? ago(row.last_post) : "–") },
  ];
}

/**
 * @param {Feed[]} feeds
 * @param {Listing} listing
 * @param {Total[]} totals
 */
export function feedTable(feeds, listing, totals) {
  const columns = [{ title: "Feed", sort: "name", cell: feedName }, ...trafficColumns(feeds)];
  return table("Feeds", columns, feeds, { listing, totals });
}

/** @param {{subscribers_since: number}} list */
export function subscribersCover({ subscribers_since }) {
  return `Subscribers are an estimate from the days since ${day(subscribers_since)}, whatever the period.`;
}

/** @param {List & {feeds: Feed[]}} list */
export function feedsView(list) {
  const { search } = feedListing;
  const pager = feedListing.pager(list.matching);
  if (!list.matching) {
    return empty(search ? `No feed has “${search}” in its address or title.` : "No feed has been seen yet.");
  }
  const totals = listTotals(`Total of ${plural(list.matching, search ? "matching feed" : "feed")}`, list);
  const covered = coverage(list, subscribersCover(list));
  return html("div", { class: "stack" }, covered, feedTable(list.feeds, feedListing, totals), pager);
}
