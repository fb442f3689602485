// The table of hosts.

import { html } from "./dom.js";
import { SORTS, subscribersCover, trafficColumns } from "./feeds.js";
import { count, plural } from "./format.js";
import { Listing } from "./listing.js";
import { coverage, empty, hostLink } from "./parts.js";
import { listTotals, table } from "./table.js";

/** @import { Host, List } from "./api.js" */
/** @import { Column } from "./table.js" */

export const COUNTED_TWICE = "Someone who follows two of a host's feeds counts twice.";

export const hostListing = new Listing({
  prefix: "hosts_",
  noun: "host",
  sorts: { ...SORTS, feed_count: "desc" },
  pageSize: 10,
});

/** @param {List & {hosts: Host[]}} list */
export function hostsView(list) {
  const { search } = hostListing;
  const pager = hostListing.pager(list.matching);
  if (!list.matching) return empty(search ? `No host with feeds matches “${search}”.` : "No host has a feed yet.");
  /** @type {Column<Host>[]} */
  const columns = [
    { title: "Host", sort: "name", cell: ({ host }) => hostLink(host, `host ${host}`) },
    ...trafficColumns(list.hosts),
    { title: "Feeds", sort: "feed_count", kind: "minor", cell: (host) => count(host.feed_count) },
  ];
  const totals = listTotals(`Total of ${plural(list.matching, search ? "matching host" : "host")}`, list);
  return html(
    "div",
    { class: "stack" },
    coverage(list, `Feeds only. ${subscribersCover(list)} ${COUNTED_TWICE}`),
    table("Hosts", columns, list.hosts, { listing: hostListing, totals }),
    pager,
  );
}
