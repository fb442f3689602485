// Origins whose feeds are failing.

import { html } from "./dom.js";
import { count, moment, plural } from "./format.js";
import { empty, feedLink, note } from "./parts.js";

/** @import { Origin } from "./api.js" */

/** @param {Origin} origin */
function card({ origin, feeds, in_trouble, since, examples }) {
  const lines = examples.map((feed) =>
    html("p", {}, feedLink(feed.id, feed.address), `: ${feed.trouble ?? feed.suspended ?? "failing"}`),
  );
  const extent = note(`${count(in_trouble)} of ${plural(feeds, "feed")} failing, since ${moment(since)}`);
  return html("article", { class: "card" }, html("h3", {}, origin), extent, ...lines);
}

/** @param {Origin[]} origins */
export function originsView(origins) {
  if (!origins.length) return empty("No origin is in trouble.");
  return html("div", { class: "columns" }, ...origins.map(card));
}

/**
 * For the top of the page.
 * @param {Origin[]} origins
 */
export function alarm(origins) {
  const text = `${plural(origins.length, "origin")} in trouble`;
  const link = origins.length > 0 && html("a", { href: "#origins", "data-key": "alarm" }, text);
  return html("p", { class: "error" }, link);
}
