// The table of reader programs: what each costs, and the ways of saving bandwidth that it supports.

import { html } from "./dom.js";
import { count, percent, plural, span } from "./format.js";
import { Listing } from "./listing.js";
import { coverage, empty, meter, note, size } from "./parts.js";
import { listTotals, table } from "./table.js";

/** @import { Reader, Readers } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { Column } from "./table.js" */

/** @typedef {Exclude<keyof Reader, "reader">} Figure */

/** @type {[group: string, title: string, member: Figure][]} */
const METHODS = [
  ["Sends", "Validators", "validators"],
  ["Sends", "A-IM", "a_im"],
  ["Takes", "gzip", "gzip"],
  ["Takes", "br", "br"],
  ["Takes", "zstd", "zstd"],
  ["Obeys", "Hints", "obeys_hints"],
  ["Obeys", "410", "obeys_410"],
  ["Obeys", "429", "obeys_429"],
];

export const readerListing = new Listing({
  prefix: "readers_",
  noun: "reader",
  sorts: {
    sent: "desc",
    reader: "asc",
    requests: "desc",
    monthly_cost: "desc",
    interval: "asc",
    ...Object.fromEntries(METHODS.map(([, , member]) => [member, "desc"])),
  },
});

function unknown() {
  return html("span", { class: "note", role: "img", "aria-label": "not seen" }, "–");
}

/**
 * @param {string} group
 * @param {string} title
 * @param {Figure} member
 * @param {(value: number) => Child} show
 * @returns {Column<Reader>}
 */
function column(group, title, member, show) {
  return { group, title, sort: member, cell: ({ [member]: value }) => (value === null ? unknown() : show(value)) };
}

/** @type {Column<Reader>[]} */
const COLUMNS = [
  { title: "Reader", sort: "reader", cell: (it) => html("bdi", {}, it.reader) },
  column("Costs", "Sent", "sent", size),
  column("Costs", "Requests", "requests", count),
  column("Costs", "Monthly", "monthly_cost", size),
  column("Costs", "Polls every", "interval", span),
  ...METHODS.map((method) => column(...method, (share) => meter(percent(share), share))),
];

/** @param {Readers} list */
export function readersView(list) {
  const { readers } = list;
  const pager = readerListing.pager(readers.length);
  if (!readers.length && !list.other?.requests) return empty("No reader has polled in this period.");
  const rows = readerListing.pageOf(readers, (reader, sort) => reader[/** @type {keyof Reader} */ (sort)]);
  const totals = listTotals(`Total of ${plural(readers.length, "reader")}`, list);
  return html(
    "div",
    { class: "stack" },
    coverage(list, "Requests for feeds, by the program that made them."),
    table("Readers", COLUMNS, rows, { listing: readerListing, totals }),
    pager,
    note("“Monthly” is the cost of one subscription in 30 days. A dash means that there was nothing to judge by."),
  );
}
