// Small pieces that several sections share.

import { html, svg } from "./dom.js";
import { between, bytes, DAY, HOUR, percent, plural } from "./format.js";
import { hostUrl, period } from "./url.js";

/** @import { Child } from "./dom.js" */

/** @type {Record<string, number>} */
const PERIODS = { "1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "1y": 365 * DAY };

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

/** @param {{alone: number, sent: number}} traffic */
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
 * What stands between backticks is a name from the configuration or the feed.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
}

/**
 * @param {string} id
 * @param {string} text
 * @param {string} key
 */
export function feedLink(id, text, key) {
  return html("a", { href: `#feed/${encodeURIComponent(id)}`, "data-key": key }, html("bdi", {}, text));
}

/**
 * @param {string} host
 * @param {string} key
 */
export function hostLink(host, key) {
  // A pattern such as `*.example` has no page, nor has the path of a certificate that names no host.
  if (/[*/]/.test(host)) return html("bdi", {}, host);
  return html("a", { href: hostUrl(host), "data-key": key }, html("bdi", {}, host));
}

/** @param {[label: string, value: Child][]} entries those without a value are left out */
export function facts(entries) {
  const pairs = entries.flatMap(([label, value]) => (value ? [html("dt", {}, label), html("dd", {}, value)] : []));
  return html("dl", { class: "facts" }, ...pairs);
}

/**
 * Says what some figures cover.
 * @param {{since: number, until: number}} covered
 * @param {string} scope
 */
export function coverage(covered, scope) {
  const isShort = covered.until - covered.since < (PERIODS[period()] ?? 0);
  return note(`${between(covered)}${isShort ? ": nothing earlier was counted" : ""}. ${scope}`);
}

/** @param {Child[]} children */
export function trouble(...children) {
  return html("div", { class: "error" }, ...children);
}

/** @param {string} text */
export function badge(text) {
  return html("span", { class: "badge" }, text);
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function section(title, ...children) {
  return html("section", { class: "stack" }, html("h2", {}, title), ...children);
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function fold(title, ...children) {
  return html("details", { "data-key": `fold ${title}` }, html("summary", { "data-key": title }, title), ...children);
}
