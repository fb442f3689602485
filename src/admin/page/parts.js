// Small pieces that several sections share.

import { html, svg } from "./dom.js";
import { bytes, capital, count, percent, plural } from "./format.js";

/** @import { Feed, Share, Traffic } from "./api.js" */
/** @import { Child } from "./dom.js" */

/**
 * The first column names the rows. A phone leaves out the `minor` ones, and `words` are set to the left.
 * @template T
 * @typedef {{title: string, cell: (row: T) => Child, kind?: "minor" | "words", group?: string}} Column
 */

/** @param {string} text */
export function empty(text) {
  return html("p", { class: "empty" }, text);
}

/** @param {Child[]} children */
export function note(...children) {
  return html("p", { class: "note" }, ...children);
}

/**
 * Shows a rounded size, in an element that also carries the exact one.
 * @param {number} value
 */
export function size(value) {
  return html("data", { value, title: plural(value, "byte") }, bytes(value));
}

/**
 * @param {Child} label
 * @param {number} share from 0 to 1
 */
export function meter(label, share) {
  const width = `${Math.min(Math.max(share, 0), 1) * 100}%`;
  const bar = svg("svg", { "aria-hidden": "true" }, svg("rect", { width, height: "100%" }));
  return html("span", { class: "meter" }, label, bar);
}

/** @param {Traffic} traffic */
export function savedShare({ alone, sent }) {
  return alone ? percent((alone - sent) / alone) : "–";
}

/** @param {[label: string, value: Child, remark: Child][]} entries */
export function figures(entries) {
  const tiles = entries.map(([label, value, remark]) =>
    html(
      "div",
      { class: "card" },
      html("dt", {}, label),
      html("dd", { class: "figure" }, value),
      html("dd", { class: "note" }, remark),
    ),
  );
  return html("dl", { class: "figures" }, ...tiles);
}

/**
 * @param {string} id
 * @param {string} text
 * @param {string} key
 */
export function feedLink(id, text, key = id) {
  return html("a", { href: `#feed/${encodeURIComponent(id)}`, "data-key": key }, html("bdi", {}, text));
}

/** @param {Feed} feed */
export function feedName(feed) {
  const problem = feed.trouble ? "failing" : feed.suspended && "not shared";
  return html(
    "div",
    {},
    feedLink(feed.id, feed.title || feed.address),
    problem && html("span", { class: "badge" }, problem),
    feed.title && note(html("bdi", {}, feed.address)),
  );
}

/**
 * Builds a table, which scrolls sideways where it is wider than the page.
 * @template T
 * @param {string} name
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 */
export function table(name, columns, rows) {
  /** @param {Column<T>} column */
  const kind = (column) => ({ class: column.kind ?? "" });
  const groups = columns
    .filter(({ group }, index) => index === 0 || group !== columns[index - 1].group)
    .map(({ group }) => {
      const colspan = columns.filter((column) => column.group === group).length;
      return group ? html("th", { colspan, class: "group" }, group) : html("td", { colspan });
    });
  const titles = columns.map((column) => html("th", { scope: "col", ...kind(column) }, column.title));
  const [first, ...others] = columns;
  const lines = rows.map((row) => {
    const cells = others.map((column) => html("td", kind(column), column.cell(row)));
    return html("tr", {}, html("th", { scope: "row" }, first.cell(row)), ...cells);
  });
  const head = html("thead", {}, groups.length > 1 && html("tr", {}, ...groups), html("tr", {}, ...titles));
  const frame = { class: "table", role: "region", "aria-label": name, tabindex: 0, "data-key": `table ${name}` };
  return html("div", frame, html("table", {}, head, html("tbody", {}, ...lines)));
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
    { title: "Requests", cell: (share) => count(share.requests) },
    { title: "Sent", cell: (share) => meter(size(share.sent), share.sent / (rows[0].sent || 1)) },
  ];
  return rows.length > 0 && table(name, columns, rows);
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function fold(title, ...children) {
  return html("details", { "data-key": `fold ${title}` }, html("summary", { "data-key": title }, title), ...children);
}

/** @param {Traffic} traffic */
export function dryRun({ would_throttle, would_throttle_sent }) {
  const refused = `${plural(would_throttle, "request")}, which got ${bytes(would_throttle_sent)}`;
  return would_throttle > 0 && note(`Dry run: throttling would have refused ${refused}.`);
}

/** @param {Traffic} traffic */
export function missedItems({ missed_items }) {
  const missed = plural(missed_items, "item");
  return missed_items > 0 && note(`Readers without deltas missed ${missed} that scrolled off between their polls.`);
}
