// Figures and remarks on the traffic of one feed, one host or all of them.

import { bytes, plural } from "./format.js";
import { note, savedShare, size } from "./parts.js";
import { LAYERS } from "./plot.js";

/** @import { Traffic } from "./api.js" */
/** @import { Child } from "./dom.js" */

/**
 * The headline figures for the bytes of some feeds.
 * @param {Traffic} traffic
 * @returns {[string, Child, Child][]}
 */
export function byteFigures(traffic) {
  return [
    ["Sent", size(traffic.sent), `${bytes(traffic.alone)} by the origin alone`],
    ["Saved", savedShare(traffic), size(traffic.alone - traffic.sent)],
  ];
}

/** @param {Traffic} traffic */
export function savings(traffic) {
  const causes = LAYERS.filter((layer) => layer.id !== "sent" && layer.of(traffic));
  return causes.length > 0 && note(...causes.map(({ title, of }) => `${title}: ${bytes(of(traffic))}. `));
}

/** @param {Traffic} traffic */
export function addedBytes({ alone, sent }) {
  const cause = "Its own headers, and items that readers would have missed, can outweigh the saving on a small feed.";
  const more = `deltafeed sent ${bytes(sent - alone)} more than the origin alone would have`;
  return sent > alone && note(`“Saved” is below zero: ${more}. ${cause}`);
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
