// Advice, with the configuration to paste.

import { announce, html } from "./dom.js";
import { empty, feedLink, fold, note, size } from "./parts.js";

/** @import { Advice } from "./api.js" */

const SHOWN_AT_ONCE = 4;

/**
 * What stands between backticks is a name from the configuration or the feed.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
}

/**
 * @param {string} config
 * @param {string} key
 */
function snippet(config, key) {
  const code = html(
    "pre",
    { tabindex: 0, role: "group", "aria-label": "Configuration", "data-key": `code ${key}` },
    config,
  );
  const button = html("button", { type: "button", "data-key": `copy ${key}` }, "Copy");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(config);
      button.textContent = "Copied";
    } catch {
      // Plain HTTP to another machine has no clipboard.
      getSelection()?.selectAllChildren(code);
      button.textContent = "Selected";
    }
    announce(button.textContent);
  });
  button.addEventListener("blur", () => {
    button.textContent = "Copy";
  });
  return html("div", { class: "snippet" }, code, button);
}

/**
 * @param {Advice} advice
 * @param {boolean} namesFeed
 */
function card({ kind, feed, address, finding, remedy, config, wire_saving, assumes }, namesFeed) {
  const key = `${kind} ${feed}`;
  const gain = wire_saving > 0 && html("p", { class: "gain" }, "Saves about ", size(wire_saving), " a month");
  return html(
    "article",
    { class: "card advice" },
    html("h3", {}, ...prose(finding)),
    namesFeed && note(feed ? feedLink(feed, address ?? feed, key) : "The whole site"),
    html("p", {}, ...prose(remedy)),
    config && snippet(config, key),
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
