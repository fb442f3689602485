// A part of the page that shows an answer of the API, and says so when that is old or missing.

import { NO_ANSWER } from "./api.js";
import { byId, html, replace, setText } from "./dom.js";
import { second, sentence } from "./format.js";
import { heartbeat } from "./heartbeat.js";
import { empty } from "./parts.js";

/** @import { Source } from "./source.js" */

/**
 * A panel that `isCheck` gives a verdict on health. `notFound` is shown for a 404, which is then no error.
 * @typedef {{isCheck?: boolean, notFound?: string}} Options
 */

/** @template T */
export class Panel {
  #alert = html("p", { class: "error", role: "alert" });
  #age = html("p", { class: "age" });
  #content = html("div", { class: "content" });
  #element;
  #source;
  #render;
  #options;
  /** @type {{time: number, data: T, query: string} | null} */
  #drawn = null;

  /**
   * @param {string} id of the element to fill
   * @param {Source<T>} source
   * @param {(data: T) => Node} render
   * @param {Options} options
   */
  constructor(id, source, render, options = {}) {
    this.#element = byId(id);
    this.#source = source;
    this.#render = render;
    this.#options = options;
    this.#element.classList.add("panel");
    this.#element.append(this.#alert, this.#age, this.#content);
    for (const target of [source, heartbeat]) target.addEventListener("change", () => this.#update());
  }

  redraw() {
    this.#drawn = null;
    this.#update();
  }

  #update() {
    const { answer, error, isLate, isSuperseded } = this.#source;
    const absence = error?.status === 404 && this.#options.notFound;
    const failure = heartbeat.silentSince !== null ? NO_ANSWER : !absence && error?.message;
    if (answer && !isSuperseded) {
      this.#mark(failure, isLate, !this.#draw(answer));
    } else {
      const cause = failure || (isLate && "the answer is late");
      this.#drawn = null;
      if (!answer) replace(this.#content, cause ? html("div") : empty(absence || "Loading…"));
      this.#mark(cause, false, false);
    }
    this.#content.setAttribute("aria-busy", String(isSuperseded));
  }

  /**
   * @param {string | false | undefined} failure
   * @param {boolean} isLate
   * @param {boolean} isHeld
   */
  #mark(failure, isLate, isHeld) {
    const { isCheck } = this.#options;
    const time = this.#drawn && second(this.#drawn.time);
    const isOld = Boolean(time && (failure || isLate));
    // The banner at the foot of the page reports a silence, so old figures need only their mark.
    const hasAlert = failure && (isCheck || !time || heartbeat.silentSince === null);
    setText(this.#alert, hasAlert ? sentence(`Cannot ${isCheck ? "check" : "load"} this: ${failure}`) : "");
    const age = isCheck ? `Not checked since ${time}` : `Old figures, from ${time}`;
    setText(this.#age, isOld ? age : isHeld ? `Kept from ${time} while text is selected` : "");
    this.#element.classList.toggle("old", isOld);
    this.#element.classList.toggle("held", isHeld && !isOld);
  }

  /**
   * Returns false if it left the previous answer in place, for someone who is copying from it.
   * @param {{time: number, data: T}} answer
   */
  #draw({ time, data }) {
    const [before, next] = [this.#drawn, { time, data, query: location.search }];
    const isSameQuery = next.query === before?.query;
    if (isSameQuery && data === before.data) return true;
    const content = html("div", {}, this.#render(data));
    const isSameText = isSameQuery && content.textContent === this.#content.textContent;
    if (isSameText && JSON.stringify(data) === JSON.stringify(before.data)) {
      this.#drawn = next;
      return true;
    }
    // Good news that has turned bad is never kept.
    const hasTurnedBad = this.#content.querySelector(".fine") && !content.querySelector(".fine");
    if (isSameQuery && this.#holdsSelection() && !hasTurnedBad) return false;
    this.#drawn = next;
    replace(this.#content, content);
    return true;
  }

  #holdsSelection() {
    const selection = getSelection();
    return selection?.type === "Range" && this.#content.contains(selection.anchorNode);
  }
}
