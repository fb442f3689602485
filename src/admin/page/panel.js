// A part of the page that shows one answer of the API.

import { get } from "./api.js";
import { byId, html, replace } from "./dom.js";
import { empty } from "./parts.js";

/** @template T */
export class Panel {
  #error = html("p", { class: "error", role: "alert" });
  #content = html("div", {}, empty("Loading…"));
  #path;
  #render;
  #turn = 0;
  /** @type {{path: string, data: T} | null} */
  #shown = null;

  /**
   * @param {string} id of the element to fill
   * @param {() => string} path under `api/`
   * @param {(data: T) => Node} render
   */
  constructor(id, path, render) {
    this.#path = path;
    this.#render = render;
    byId(id).append(this.#error, this.#content);
  }

  async load() {
    const [turn, path] = [++this.#turn, this.#path()];
    const answer = await get(path).catch((/** @type {Error} */ error) => error);
    // A slow response must not replace the response to a later request.
    if (turn !== this.#turn) return;
    if (answer instanceof Error) return this.#fail(path, answer);
    this.#error.textContent = "";
    const shown = { path, data: answer };
    const isBeingCopied = path === this.#shown?.path && this.#holdsSelection();
    if (isBeingCopied || JSON.stringify(shown) === JSON.stringify(this.#shown)) return;
    this.#shown = shown;
    this.redraw();
  }

  redraw() {
    if (this.#shown) replace(this.#content, this.#render(this.#shown.data));
  }

  clear() {
    this.#shown = null;
    this.#error.textContent = "";
    replace(this.#content, html("div"));
  }

  /**
   * @param {string} path
   * @param {Error} error
   */
  #fail(path, error) {
    if (path !== this.#shown?.path) this.clear();
    const text = `Cannot load this: ${error.message}.${this.#shown ? " These figures are from before." : ""}`;
    if (this.#error.textContent !== text) this.#error.textContent = text;
  }

  #holdsSelection() {
    const selection = getSelection();
    return selection?.type === "Range" && this.#content.contains(selection.anchorNode);
  }
}
