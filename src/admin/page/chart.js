// Bytes over time. To the keyboard and to a screen reader the chart is a slider that moves from bar to bar.

import { html, svg } from "./dom.js";
import { between, bytes, moment, span } from "./format.js";
import { fold, note, size } from "./parts.js";
import { LAYERS, plot } from "./plot.js";
import { table } from "./table.js";

/** @import { Point, Summary } from "./api.js" */

/** Narrower bars would hide their patterns. */
const BAR_WIDTH = 14;
const BASELINE = { id: "alone", title: "Origin alone", of: (/** @type {{alone: number}} */ traffic) => traffic.alone };

/** The time of the bar that the keyboard is on. It outlasts a redraw. */
let chosen = Number.POSITIVE_INFINITY;

/**
 * Adds up neighbours, so that about `most` points are left.
 * @param {Summary} summary
 * @param {number} most
 */
function coarsen({ series, step }, most) {
  const needed = Math.ceil(series.length / most);
  const length = step * ([1, 2, 3, 4, 6, 12, 24].find((factor) => factor >= needed) ?? needed);
  /** @type {Map<number, Point>} */
  const sums = new Map();
  for (const point of series) {
    const time = point.time - (point.time % length);
    const sum = sums.get(time);
    if (sum) {
      sum.sent += point.sent;
      sum.alone += point.alone;
      for (const cause of /** @type {(keyof Point["saved"])[]} */ (Object.keys(sum.saved))) {
        sum.saved[cause] += point.saved[cause];
      }
    } else {
      sums.set(time, { ...structuredClone(point), time });
    }
  }
  return { points: [...sums.values()], step: length };
}

/** @param {string} id */
function swatch(id) {
  const shape =
    id === BASELINE.id
      ? svg("path", { class: "alone", d: "M0 7h14" })
      : svg("rect", { width: 14, height: 14, rx: 2, fill: `url(#${id})` });
  return svg("svg", { width: 14, height: 14, "aria-hidden": "true" }, shape);
}

/**
 * @param {Summary} summary
 * @param {number} width in pixels
 */
export function chart(summary, width) {
  const { points, step } = coarsen(summary, Math.max(width / BAR_WIDTH, 1));
  const drawing = plot(points, step, width);
  const layers = [...LAYERS.filter((layer) => layer.id !== "refusal" || layer.of(summary.total)), BASELINE];
  const last = points.length - 1;
  const [caption, legend] = [note(), html("dl", { class: "legend" })];
  const range = { role: "slider", "aria-label": "Bytes over time", "aria-valuemin": 0, "aria-valuemax": last };
  const slider = html("div", { class: "plot", tabindex: 0, "data-key": "chart", ...range }, drawing.image);
  const within = (/** @type {number} */ index) => Math.min(Math.max(index, 0), last);
  const current = () => within(Math.floor((chosen - points[0].time) / step));

  /** @param {number | null} index `null` for the whole period */
  function show(index) {
    const traffic = index === null ? summary.total : points[index];
    caption.textContent =
      index === null
        ? `${between(summary)}, ${span(step)} to a bar`
        : `${span(step)} from ${moment(points[index].time)}`;
    const entries = layers.map(({ id, title, of }) =>
      html("div", {}, html("dt", {}, swatch(id), title), html("dd", {}, size(of(traffic)))),
    );
    legend.replaceChildren(...entries);
    drawing.mark(index);
  }

  /** @param {number} index */
  function describe(index) {
    const values = layers.map(({ title, of }) => `${title} ${bytes(of(points[index]))}`);
    slider.setAttribute("aria-valuenow", String(index));
    slider.setAttribute("aria-valuetext", `${moment(points[index].time)}: ${values.join(", ")}`);
  }

  slider.addEventListener("keydown", (event) => {
    const at = current();
    const to = { ArrowLeft: at - 1, ArrowDown: at - 1, ArrowRight: at + 1, ArrowUp: at + 1, Home: 0, End: last }[
      event.key
    ];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    chosen = points[within(to)].time;
    describe(current());
    show(current());
  });
  slider.addEventListener("pointerdown", (event) => {
    chosen = points[within(drawing.indexAt(event.clientX))].time;
    describe(current());
    show(current());
  });
  slider.addEventListener("pointermove", (event) => show(within(drawing.indexAt(event.clientX))));
  slider.addEventListener("pointerleave", () => show(slider === document.activeElement ? current() : null));
  slider.addEventListener("focus", () => show(current()));
  slider.addEventListener("blur", () => show(null));
  describe(current());
  show(null);

  const columns = [
    { title: "From", cell: (/** @type {Point} */ point) => moment(point.time) },
    ...layers.map(({ title, of }) => ({ title, cell: (/** @type {Point} */ point) => size(of(point)) })),
  ];
  const asTable = fold("The chart as a table", table("Bytes by time", columns, points));
  return html("div", { class: "card chart" }, caption, legend, slider, asTable);
}
