// The table of reader programs, and the ways of saving bandwidth that each supports.

import { html } from "./dom.js";
import { count, percent, span } from "./format.js";
import { empty, meter, note, size, table } from "./parts.js";

/** @import { Reader } from "./api.js" */
/** @import { Column } from "./parts.js" */

function unknown() {
  return html("span", { class: "note", role: "img", "aria-label": "not seen" }, "–");
}

/**
 * @param {string} group
 * @param {string} title
 * @param {(reader: Reader) => number | null} of
 * @returns {Column<Reader>}
 */
function method(group, title, of) {
  /** @param {number | null} share */
  const cell = (share) => (share === null ? unknown() : meter(percent(share), share));
  return { group, title, cell: (reader) => cell(of(reader)) };
}

/** @type {Column<Reader>[]} */
const COLUMNS = [
  { title: "Reader", cell: (it) => html("bdi", {}, it.reader) },
  method("Sends", "Validators", (it) => it.validators),
  method("Sends", "A-IM", (it) => it.a_im),
  method("Takes", "gzip", (it) => it.gzip),
  method("Takes", "br", (it) => it.br),
  method("Takes", "zstd", (it) => it.zstd),
  method("Obeys", "Hints", (it) => it.obeys_hints),
  method("Obeys", "410", (it) => it.obeys_410),
  method("Obeys", "429", (it) => it.obeys_429),
  { group: "Costs", title: "Polls every", cell: (it) => (it.interval === null ? unknown() : span(it.interval)) },
  { group: "Costs", title: "Requests", cell: (it) => count(it.requests) },
  { group: "Costs", title: "Sent", cell: (it) => size(it.sent) },
  { group: "Costs", title: "Monthly", cell: (it) => (it.monthly_cost === null ? unknown() : size(it.monthly_cost)) },
];

/** @param {Reader[]} readers */
export function readersView(readers) {
  if (!readers.length) return empty("No reader has polled yet.");
  return html(
    "div",
    { class: "stack" },
    table("Readers", COLUMNS, readers),
    note("“Monthly” is the cost of one subscription in 30 days. A dash means that there was nothing to judge by."),
  );
}
