// Tables, with sortable columns and rows of totals.

import { html } from "./dom.js";
import { capital, count } from "./format.js";
import { meter, savedShare, size } from "./parts.js";

/** @import { Cost, Share } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { Listing } from "./listing.js" */

/**
 * The first column names the rows. A phone leaves out the `minor` ones, and `words` are set to the left.
 * @template T
 * @typedef {{title: string, cell: (row: T) => Child, kind?: "minor" | "words", group?: string, sort?: string}} Column
 */

/**
 * A row at the foot. Its figures go in the columns called Sent, Requests and Saved.
 * @typedef {[label: string, total: Cost & {alone?: number}]} Total
 */

/**
 * @template T
 * @param {Column<T>} column
 * @param {Listing} [listing]
 */
function heading({ title, sort }, listing) {
  if (!sort || !listing) return html("th", { scope: "col" }, title);
  const button = html("button", { type: "button", class: "sort", "data-key": `sort ${sort}` }, title);
  button.addEventListener("click", () => listing.sortBy(sort));
  const cell = html("th", { scope: "col" }, button);
  if (sort === listing.sort) cell.setAttribute("aria-sort", listing.order === "asc" ? "ascending" : "descending");
  return cell;
}

/**
 * @template T
 * @param {Column<T>[]} columns
 */
function groupHeadings(columns) {
  const groups = [...new Set(columns.map((column) => column.group))];
  const cells = groups.map((group) => {
    const colspan = columns.filter((column) => column.group === group).length;
    return group ? html("th", { colspan, class: "group" }, group) : html("td", { colspan });
  });
  return groups.length > 1 && html("tr", {}, ...cells);
}

/**
 * @param {string} title of the column
 * @param {Total[1]} total
 */
function totalCell(title, { requests, sent, alone = 0 }) {
  return { Sent: size(sent), Requests: count(requests), Saved: savedShare({ alone, sent }) }[title] ?? null;
}

/**
 * Builds a table, which scrolls sideways where it is wider than the page.
 * @template T
 * @param {string} name
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 * @param {{listing?: Listing, totals?: Total[], remark?: (row: T) => Child}} options a `remark` gets a whole line
 */
export function table(name, columns, rows, { listing, totals = [], remark } = {}) {
  /** @param {HTMLElement[]} cells */
  const line = (cells) => {
    for (const [index, { kind, sort }] of columns.entries()) {
      // The column that gives the order shows on a phone too.
      if (kind && !(kind === "minor" && sort && sort === listing?.sort)) cells[index].className = kind;
    }
    return html("tr", {}, ...cells);
  };
  /** @param {Child[]} contents */
  const row = ([first, ...others]) =>
    line([html("th", { scope: "row" }, first), ...others.map((content) => html("td", {}, content))]);
  const head = html("thead", {}, groupHeadings(columns), line(columns.map((column) => heading(column, listing))));
  const lines = rows.flatMap((it) => {
    const text = remark?.(it) || null;
    const below = text && html("tr", { class: "remark" }, html("td", { colspan: columns.length }, text));
    return [row(columns.map((column) => column.cell(it))), below];
  });
  const body = html("tbody", {}, ...lines);
  const foot = totals.map(([label, total]) =>
    row([label, ...columns.slice(1).map((it) => totalCell(it.title, total))]),
  );
  const frame = { class: "table", role: "region", "aria-label": name, tabindex: 0, "data-key": `table ${name}` };
  return html("div", frame, html("table", {}, head, body, foot.length > 0 && html("tfoot", {}, ...foot)));
}

/**
 * The totals of a list, which lead from the sum of its rows to the headline figures.
 * @param {string} label
 * @param {{sum: Total[1], other: (Total[1] & {meaning: string}) | null}} list
 * @returns {Total[]}
 */
export function listTotals(label, { sum, other }) {
  if (!other?.requests) return [[label, sum]];
  const alone = (sum.alone ?? 0) + (other.alone ?? 0);
  return [
    [label, sum],
    [capital(other.meaning), other],
    ["All feed traffic", { requests: sum.requests + other.requests, sent: sum.sent + other.sent, alone }],
  ];
}

/**
 * @template {Cost} T
 * @param {T[]} rows
 * @returns {Column<T>}
 */
export function sentColumn(rows) {
  const most = Math.max(1, ...rows.map((row) => row.sent));
  return { title: "Sent", sort: "sent", cell: (row) => meter(size(row.sent), row.sent / most) };
}

/**
 * @param {string} name
 * @param {Share[]} shares
 */
export function shareTable(name, shares) {
  const rows = shares.filter((share) => share.requests).sort((a, b) => b.sent - a.sent);
  /** @type {Column<Share>[]} */
  const columns = [
    { title: name, cell: (share) => capital(share.meaning) },
    sentColumn(rows),
    { title: "Requests", cell: (share) => count(share.requests) },
  ];
  const add = (/** @type {keyof Cost} */ member) => rows.reduce((sum, share) => sum + share[member], 0);
  /** @type {Total} */
  const total = ["In all", { requests: add("requests"), sent: add("sent") }];
  return rows.length > 0 && table(name, columns, rows, { totals: [total] });
}
