// The admin port's JSON, as `stats/report.rs` and `admin/report.rs` define it.

/**
 * @typedef {{not_modified: number, delta: number, compression: number, refusal: number}} Saved
 * @typedef {{requests: number, sent: number, alone: number, saved: Saved, would_throttle: number,
 *   would_throttle_sent: number, missed_items: number}} Traffic
 * @typedef {Traffic & {time: number}} Point
 * @typedef {{name: string, meaning: string, requests: number, sent: number}} Share
 * @typedef {{since: number, until: number, feeds: number, total: Traffic, origin_requests: number,
 *   origin_requests_spared: number, outcomes: Share[], no_delta: Share[], step: number, series: Point[]}} Summary
 * @typedef {Traffic & {id: string, address: string, title: string | null, since: number, unconditional: number,
 *   unconditional_sent: number, subscribers: number, reported: {reader: string, subscribers: number}[], size: number,
 *   version: number, last_post: number, no_delta: Share[], whole_only: string | null, trouble: string | null,
 *   suspended: string | null}} Feed
 * @typedef {{version: number, date: number, tag: string, items: number, arrived: number, edited: number,
 *   scrolled_off: number, withdrawn: number, gap: boolean}} Version
 * @typedef {{kind: string, feed: string | null, address: string | null, finding: string, remedy: string,
 *   config: string | null, saving: number, wire_saving: number, assumes: string}} Advice
 * @typedef {Feed & {hint: number | null, versions: Version[], advice: Advice[]}} FeedDetail
 * @typedef {{reader: string, requests: number, sent: number, validators: number, etag: number, date: number,
 *   a_im: number, gzip: number, br: number, zstd: number, interval: number | null, obeys_hints: number | null,
 *   obeys_410: number | null, obeys_429: number | null, monthly_cost: number | null}} Reader
 * @typedef {{origin: string, feeds: number, in_trouble: number, since: number, examples: Feed[]}} Origin
 */

const TIMEOUT_MS = 30_000;

/**
 * Fails with a message that is fit to show.
 * @param {string} path under `api/`
 * @returns {Promise<any>}
 */
export async function get(path) {
  // `fetch` refuses a URL with a password, which a relative one would inherit from the page's.
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  const answer = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {
    throw new Error("deltafeed does not answer");
  });
  const body = await answer.json().catch(() => null);
  if (!answer.ok || !body) throw new Error(body?.error ?? `the answer was a ${answer.status} without figures`);
  return body;
}
