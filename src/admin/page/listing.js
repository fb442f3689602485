// A table's search, sort and page. They are read from the URL, and written to it.

import { announce, byId, html } from "./dom.js";
import { count, plural } from "./format.js";
import { note } from "./parts.js";
import { choose, onUrlChange, param } from "./url.js";

const TYPING_PAUSE_MS = 200;
const MAX_PAGE = 1_000_000;
const collator = new Intl.Collator("en", { numeric: true });

/** @typedef {"asc" | "desc"} Order */

export class Listing {
  #prefix;
  #noun;
  #sorts;
  #pageSize;
  /** Whether the operator has just asked for other rows, which a screen reader should then announce. */
  #isAwaited = false;

  /**
   * @param {object} options
   * @param {string} options.prefix of its parameters in the URL
   * @param {string} options.noun for a row
   * @param {Record<string, Order>} options.sorts each with the order that it starts in. The first is the default.
   * @param {number} [options.pageSize]
   */
  constructor({ prefix, noun, sorts, pageSize = 20 }) {
    this.#prefix = prefix;
    this.#noun = noun;
    this.#sorts = sorts;
    this.#pageSize = pageSize;
  }

  get search() {
    return param(`${this.#prefix}search`).trim();
  }

  get sort() {
    const sort = param(`${this.#prefix}sort`);
    return Object.hasOwn(this.#sorts, sort) ? sort : Object.keys(this.#sorts)[0];
  }

  get order() {
    const order = param(`${this.#prefix}order`);
    return order === "asc" || order === "desc" ? order : this.#sorts[this.sort];
  }

  get #page() {
    return Math.min(Math.max(Number.parseInt(param(`${this.#prefix}page`), 10) || 1, 1), MAX_PAGE);
  }

  /** The API's parameters for all matching rows. */
  get selection() {
    return { search: this.search, sort: this.sort, order: this.order };
  }

  /** The API's parameters for this page of them. */
  get range() {
    return { offset: (this.#page - 1) * this.#pageSize, limit: this.#pageSize };
  }

  /**
   * Sorts by a column, or reverses it.
   * @param {string} sort
   */
  sortBy(sort) {
    const reversed = this.order === "asc" ? "desc" : "asc";
    this.#choose({ sort, order: sort === this.sort ? reversed : this.#sorts[sort], page: "" });
  }

  /**
   * Sorts and pages rows that the API gives all at once. Rows without a value come last.
   * @template T
   * @param {T[]} rows
   * @param {(row: T, sort: string) => string | number | null} key
   */
  pageOf(rows, key) {
    const [sort, sign] = [this.sort, this.order === "asc" ? 1 : -1];
    const sorted = [...rows].sort((one, other) => {
      const [a, b] = [key(one, sort), key(other, sort)];
      if (a === null || b === null) return Number(a === null) - Number(b === null);
      return sign * (typeof a === "string" ? collator.compare(a, String(b)) : a - Number(b));
    });
    const { offset, limit } = this.range;
    return sorted.slice(offset, offset + limit);
  }

  /**
   * One spell of typing makes one entry in the history.
   * @param {string} id of the search box
   */
  bindSearch(id) {
    const input = /** @type {HTMLInputElement} */ (byId(id));
    let [timer, isTyping] = [0, false];
    const submit = () => {
      clearTimeout(timer);
      if (input.value.trim() === this.search) return;
      this.#choose({ search: input.value.trim(), page: "" }, isTyping ? "replaceState" : "pushState");
      isTyping = true;
    };
    input.addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(submit, TYPING_PAUSE_MS);
    });
    input.addEventListener("blur", submit);
    const show = () => {
      clearTimeout(timer);
      isTyping = false;
      if (input.value.trim() !== this.search) input.value = this.search;
    };
    onUrlChange(show);
    // A browser may put earlier text back into the box as it shows the page.
    addEventListener("pageshow", show);
    show();
  }

  /**
   * Says which rows are shown, with buttons for the others. A page past the end becomes the last one.
   * @param {number} matching
   */
  pager(matching) {
    const [page, last] = [this.#page, Math.max(Math.ceil(matching / this.#pageSize), 1)];
    if (page > last) queueMicrotask(() => this.#turnTo(last, "replaceState"));
    const { offset, limit } = this.range;
    const all = plural(matching, this.#noun);
    const place = last > 1 ? `${count(offset + 1)} to ${count(Math.min(offset + limit, matching))} of ${all}` : all;
    if (this.#isAwaited) announce(place);
    this.#isAwaited = false;
    const buttons = [this.#button("Previous", page - 1, page > 1), this.#button("Next", page + 1, page < last)];
    return last > 1 && html("div", { class: "pager" }, note(place), ...buttons);
  }

  /**
   * It is never `disabled`, which would take the focus from it.
   * @param {string} label
   * @param {number} page
   * @param {boolean} exists
   */
  #button(label, page, exists) {
    const button = html("button", { type: "button", "data-key": label, "aria-disabled": `${!exists}` }, label);
    if (exists) button.addEventListener("click", () => this.#turnTo(page));
    return button;
  }

  /**
   * @param {number} page
   * @param {"pushState" | "replaceState"} [how]
   */
  #turnTo(page, how) {
    if (page !== this.#page) this.#choose({ page: page > 1 ? page : "" }, how);
  }

  /**
   * @param {Record<string, string | number>} changes
   * @param {"pushState" | "replaceState"} [how]
   */
  #choose(changes, how) {
    this.#isAwaited = true;
    choose(Object.fromEntries(Object.entries(changes).map(([name, value]) => [this.#prefix + name, value])), how);
  }
}
