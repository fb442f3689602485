// One route of the API, and its latest answer.

import { ApiError, get } from "./api.js";
import { now } from "./format.js";

/** An answer that takes longer is late, and the previous one is marked as old. */
const PATIENCE_MS = 5000;
/** An answer of this age, as in a tab that was hidden, is old as soon as a new one is asked for. */
const MAX_AGE_SECONDS = 60;

/**
 * Emits `change` when any of its members does.
 * @template T
 */
export class Source extends EventTarget {
  /** @type {{path: string, time: number, data: T} | null} */
  answer = null;
  /** @type {ApiError | null} */
  error = null;
  isLate = false;
  #path;
  /** @type {{path: string, control: AbortController, done: Promise<void>} | null} */
  #pending = null;

  /** @param {() => string} path under `api/`, for the choices now in the URL */
  constructor(path) {
    super();
    this.#path = path;
  }

  /** Whether the answer is for other choices than those in the URL. */
  get isSuperseded() {
    return this.answer !== null && this.answer.path !== this.#path();
  }

  load() {
    const path = this.#path();
    if (this.#pending?.path !== path) {
      // A slow response must not replace the response to a later request.
      this.#pending?.control.abort();
      const control = new AbortController();
      this.#pending = { path, control, done: this.#fetch(path, control.signal) };
      if (this.answer?.path !== path) this.isLate = false;
      else if (now() - this.answer.time > MAX_AGE_SECONDS) this.isLate = true;
    }
    this.#changed();
    return this.#pending.done;
  }

  /** Follows a change of the URL, with a request only if that is needed. */
  async follow() {
    if (this.#pending || this.error || !this.answer || this.isSuperseded) await this.load();
    else this.#changed();
  }

  clear() {
    this.#pending?.control.abort();
    [this.#pending, this.answer, this.error, this.isLate] = [null, null, null, false];
    this.#changed();
  }

  /**
   * @param {string} path
   * @param {AbortSignal} signal
   */
  async #fetch(path, signal) {
    const timer = setTimeout(() => {
      this.isLate = true;
      this.#changed();
    }, PATIENCE_MS);
    signal.addEventListener("abort", () => clearTimeout(timer));
    const data = await get(path, signal);
    if (signal.aborted) return;
    clearTimeout(timer);
    [this.#pending, this.isLate] = [null, false];
    this.error = data instanceof ApiError ? data : null;
    if (!this.error) this.answer = { path, time: now(), data };
    else if (this.isSuperseded || this.error.status === 404) this.answer = null;
    this.#changed();
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
