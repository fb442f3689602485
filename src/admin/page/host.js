// One host's page. It may be shown to that customer, so nothing on it comes from another host.

import { html } from "./dom.js";
import { feedTable, SORTS, subscribersCover } from "./feeds.js";
import { count, moment, plural, zone } from "./format.js";
import { COUNTED_TWICE } from "./hosts.js";
import { Listing } from "./listing.js";
import { coverage, figures, note, section, trouble } from "./parts.js";
import { addedBytes, byteFigures, missedItems, savings } from "./traffic.js";
import { period, query } from "./url.js";

/** @import { HostDetail, Origin } from "./api.js" */

export const hostFeedListing = new Listing({ prefix: "", noun: "feed", sorts: SORTS, pageSize: 100 });

/** @param {string} host */
function downloads(host) {
  const { sort, order } = hostFeedListing;
  const chosen = { host, period: period() };
  return html(
    "p",
    { class: "downloads" },
    html("a", { href: `api/hosts.csv?${query(chosen)}`, download: `${host}-totals.csv` }, "Totals as CSV"),
    " · ",
    html(
      "a",
      { href: `api/feeds.csv?${query({ ...chosen, sort, order })}`, download: `${host}-feeds.csv` },
      "Feeds as CSV",
    ),
  );
}

/** @param {HostDetail} host */
export function hostView(host) {
  const hasSeveral = host.feed_count > 1;
  const followed = hasSeveral ? `${count(host.top_feed_subscribers)} on its most followed feed` : "an estimate";
  return html(
    "div",
    { class: "stack" },
    coverage(host, `This host's feeds only, without its pages. Times are in ${zone()}.`),
    figures([
      ...byteFigures(host),
      ["Feed requests", count(host.requests), `for its ${plural(host.feed_count, "feed")}`],
      ["Subscribers", count(host.subscribers), followed],
    ]),
    note(subscribersCover(host), hasSeveral && ` ${COUNTED_TWICE}`),
    savings(host),
    addedBytes(host),
    missedItems(host),
    section(
      "Feeds",
      feedTable(host.feeds, hostFeedListing, [[`Total of ${plural(host.feed_count, "feed")}`, host]]),
      hostFeedListing.pager(host.feed_count),
      downloads(host.host),
    ),
  );
}

/**
 * The origin's name and the cause are left out, since other hosts may share them.
 * @param {{origins: Origin[]}} answer those of this host
 */
export function hostTrouble({ origins: [origin] }) {
  if (!origin) return html("div");
  const what = origin.down ? "The server behind this host has been in trouble" : "A feed of this host has been failing";
  return trouble(`${what} since ${moment(origin.since)}.`);
}
