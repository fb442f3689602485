// Advice, with the configuration to paste.

import { html } from "./dom.js";
import { empty, feedLink, fold, note, prose, size } from "./parts.js";
import { snippet } from "./snippet.js";

/** @import { Advice } from "./api.js" */

const SHOWN_AT_ONCE = 4;

/**
 * @param {Advice} advice
 * @param {boolean} namesFeed
 */
function card({ kind, feed, address, finding, remedy, config, wire_saving, assumes }, namesFeed) {
  const key = `${kind} ${feed ?? config}`;
  const gain = wire_saving > 0 && html("p", { class: "gain" }, "Saves about ", size(wire_saving), " a month");
  return html(
    "article",
    { class: "card advice" },
    html("h3", {}, ...prose(finding)),
    namesFeed && note(feed ? feedLink(feed, address ?? feed, key) : "The whole site"),
    html("p", {}, ...prose(remedy)),
    config && snippet("Configuration", config, key),
    gain,
    gain && assumes && note(...prose(assumes)),
  );
}

/**
 * @param {Advice[]} advice
 * @param {boolean} namesFeeds
 */
export function adviceView(advice, namesFeeds) {
  if (!advice.length) return empty("Nothing to suggest from the traffic so far.");
  const cards = advice.map((it) => card(it, namesFeeds));
  const rest = cards.splice(SHOWN_AT_ONCE);
  const more = rest.length > 0 && fold("More advice", html("div", { class: "columns" }, ...rest));
  return html("div", { class: "stack" }, html("div", { class: "columns" }, ...cards), more);
}
