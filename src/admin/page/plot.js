// The drawing of the chart: stacked bars, the line of the origin alone, and the axes.

import { svg } from "./dom.js";
import { bytes, clock, DAY, day } from "./format.js";

/** @import { Point, Traffic } from "./api.js" */

/**
 * From the bottom up. Each `id` is that of a pattern in the page.
 * @type {{id: string, title: string, of: (traffic: Traffic) => number}[]}
 */
export const LAYERS = [
  { id: "sent", title: "Sent", of: (traffic) => traffic.sent },
  { id: "compression", title: "Saved by compression", of: (traffic) => traffic.saved.compression },
  { id: "delta", title: "Saved by deltas", of: (traffic) => traffic.saved.delta },
  { id: "not_modified", title: "Saved by 304", of: (traffic) => traffic.saved.not_modified },
  { id: "refusal", title: "Saved by refusals", of: (traffic) => traffic.saved.refusal },
];

const [LEFT, TOP, BOTTOM, HEIGHT] = [56, 10, 214, 238];
const LABEL_WIDTH = 90;

/**
 * Round values from 0 to `most` or just above.
 * @param {number} most
 */
function ticks(most) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = power * ([1, 2, 5].find((factor) => factor * power * 5 >= most) ?? 10);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

/**
 * @param {Point[]} points
 * @param {number} step seconds per point
 * @param {number} slot pixels per point
 */
function timeLabels(points, step, slot) {
  const label = step * points.length > 2 * DAY ? day : clock;
  const texts = points.map((point) => label(point.time));
  const labels = [];
  for (let index = 0, free = 0; index < points.length; index++) {
    const x = index * slot;
    const startsAnew = texts[index] !== label(points[index].time - step) || points.length === 1;
    if (startsAnew && x >= free && x + LABEL_WIDTH / 2 <= points.length * slot) {
      labels.push(svg("text", { x: LEFT + x, y: HEIGHT - 6 }, texts[index]));
      free = x + LABEL_WIDTH;
    }
  }
  return labels;
}

/**
 * @param {Point[]} points
 * @param {number} step seconds per point
 * @param {number} width in pixels
 */
export function plot(points, step, width) {
  // A negative saving gets no layer. The line then runs below the bar's top.
  const stacks = points.map((point) => LAYERS.map((layer) => Math.max(layer.of(point), 0)));
  const marks = ticks(Math.max(10, ...stacks.map((stack) => stack.reduce((a, b) => a + b))));
  const slot = (width - LEFT) / points.length;
  const x = (/** @type {number} */ index) => LEFT + index * slot;
  const y = (/** @type {number} */ value) => BOTTOM - (value / marks[marks.length - 1]) * (BOTTOM - TOP);

  const grid = marks.flatMap((mark) => [
    svg("line", { class: "grid", x1: LEFT, x2: width, y1: y(mark), y2: y(mark) }),
    svg("text", { x: LEFT - 8, y: y(mark) + 4, "text-anchor": "end" }, bytes(mark)),
  ]);
  const bars = stacks.flatMap((stack, index) => {
    let top = 0;
    return stack.map((value, layer) => {
      top += value;
      const box = { x: x(index) + 1, y: y(top), width: Math.max(slot - 2, 1), height: BOTTOM - y(value) };
      return value > 0 && svg("rect", { ...box, fill: `url(#${LAYERS[layer].id})` });
    });
  });
  const line = points.map((point, index) => `${index ? "L" : "M"}${x(index)} ${y(point.alone)}h${slot}`).join("");
  const cursor = svg("rect", { class: "cursor", y: TOP, height: BOTTOM - TOP, width: 0 });
  const image = svg("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, "aria-hidden": "true" }, ...grid, ...bars);
  image.append(svg("path", { class: "alone", d: line }), cursor, ...timeLabels(points, step, slot));
  return {
    image,
    /** @param {number} clientX */
    indexAt(clientX) {
      const box = image.getBoundingClientRect();
      return Math.floor((((clientX - box.left) * width) / box.width - LEFT) / slot);
    },
    /** @param {number | null} index */
    mark(index) {
      cursor.setAttribute("x", String(x(index ?? 0)));
      cursor.setAttribute("width", String(index === null ? 0 : slot));
    },
  };
}
