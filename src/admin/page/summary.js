// The headline figures, the chart, and what the answers were.

import { chart } from "./chart.js";
import { html } from "./dom.js";
import { bytes, count, plural } from "./format.js";
import { dryRun, empty, figures, fold, missedItems, savedShare, shareTable, size } from "./parts.js";

/** @import { Summary } from "./api.js" */

/** A card's padding and border, on both sides. */
const CARD_EDGES = 34;

/**
 * @param {Summary} summary
 * @param {number} width in pixels
 */
export function summaryView(summary, width) {
  const { total, origin_requests, origin_requests_spared } = summary;
  const outcomes = shareTable("Answer", summary.outcomes);
  const reasons = shareTable("Why a whole feed went out", summary.no_delta);
  return html(
    "div",
    { class: "stack" },
    figures([
      ["Sent", size(total.sent), `${bytes(total.alone)} by the origin alone`],
      ["Saved", savedShare(total), size(total.alone - total.sent)],
      ["Feed requests", count(total.requests), `for ${plural(summary.feeds, "feed")}`],
      ["Origin requests spared", count(origin_requests_spared), `${count(origin_requests)} reached it`],
    ]),
    total.requests && summary.series.length
      ? chart(summary, Math.max(width - CARD_EDGES, 200))
      : empty("No feed was asked for in this period. Figures appear as soon as a reader polls through deltafeed."),
    dryRun(total),
    missedItems(total),
    outcomes && fold("Answers, and why whole feeds went out", html("div", { class: "columns" }, outcomes, reasons)),
  );
}
