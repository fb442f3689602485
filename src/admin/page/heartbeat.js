// Notices within seconds that deltafeed has stopped answering, and that it answers again.

import { request } from "./api.js";
import { now } from "./format.js";

const INTERVAL_MS = 2000;
const PATIENCE_MS = 3000;

/** Emits `change` when `silentSince` does. */
class Heartbeat extends EventTarget {
  /** @type {number | null} */
  silentSince = null;

  /** @param {() => boolean} isWanted */
  async run(isWanted) {
    if (isWanted()) await this.#beat();
    setTimeout(() => this.run(isWanted), INTERVAL_MS);
  }

  /** The request stays open past the patience, so that the end of a hang shows at once. */
  async #beat() {
    const began = now();
    const timer = setTimeout(() => this.#set(this.silentSince ?? began), PATIENCE_MS);
    const answer = await request("healthz").catch(() => null);
    clearTimeout(timer);
    this.#set(answer?.ok ? null : (this.silentSince ?? began));
  }

  /** @param {number | null} silentSince */
  #set(silentSince) {
    if (silentSince === this.silentSince) return;
    this.silentSince = silentSince;
    this.dispatchEvent(new Event("change"));
  }
}

export const heartbeat = new Heartbeat();
