// The admin port's JSON, as docs/monitoring.md describes it.

/**
 * @typedef {{not_modified: number, delta: number, compression: number, refusal: number}} Saved
 * @typedef {{requests: number, sent: number, alone: number, saved: Saved, would_throttle: number,
 *   would_throttle_sent: number, missed_items: number}} Traffic
 * @typedef {Traffic & {time: number}} Point
 * @typedef {{name: string, meaning: string, requests: number, sent: number}} Share
 * @typedef {{requests: number, sent: number}} Cost
 * @typedef {{since: number, until: number}} Span
 * @typedef {Span & {feeds: number, total: Traffic, origin_requests: number, origin_fetches: number,
 *   origin_passed: number, origin_requests_spared: number, feed_outcomes: Share[], feed_statuses: Share[], site: Cost,
 *   site_outcomes: Share[], site_statuses: Share[], no_delta: Share[], step: number, series: Point[]}} Summary
 * @typedef {Traffic & Span & {id: string, address: string, host: string, title: string | null, unconditional: number,
 *   unconditional_sent: number, subscribers: number, subscribers_since: number,
 *   reported: {reader: string, subscribers: number}[], size: number, version: number, last_post: number,
 *   no_delta: Share[], whole_only: string | null, trouble: string | null, suspended: string | null}} Feed
 * @typedef {Traffic & {host: string, feed_count: number, subscribers: number, top_feed_subscribers: number,
 *   last_post: number}} Host
 * @typedef {Span & {subscribers_since: number, matching: number, sum: Traffic,
 *   other: (Traffic & {meaning: string}) | null}} List
 * @typedef {Host & Span & {subscribers_since: number, feeds: Feed[]}} HostDetail
 * @typedef {{version: number, date: number, tag: string, items: number, arrived: number, edited: number,
 *   scrolled_off: number, withdrawn: number, gap: boolean}} Version
 * @typedef {{kind: string, feed: string | null, address: string | null, finding: string, remedy: string,
 *   config: string | null, saving: number, wire_saving: number, assumes: string}} Advice
 * @typedef {Feed & {hint: number | null, versions: Version[], advice: Advice[],
 *   readers_get: {state: string, text: string}}} FeedDetail
 * @typedef {{reader: string, requests: number, sent: number, validators: number, etag: number, date: number,
 *   a_im: number, gzip: number, br: number, zstd: number, interval: number | null, obeys_hints: number | null,
 *   obeys_410: number | null, obeys_429: number | null, monthly_cost: number | null}} Reader
 * @typedef {Span & {readers: Reader[], sum: Cost, other: (Cost & {meaning: string}) | null}} Readers
 * @typedef {{origin: string, feeds: number, in_trouble: number, since: number, examples: Feed[], cause: string,
 *   hosts: string[], hosts_in_trouble: number, down: boolean}} Origin
 * @typedef {{host: string, source: string, state: string, issuer: string | null, not_after: number | null,
 *   renewal: number | null, failures: number | null, error: string | null, next_attempt: number | null}} Certificate
 * @typedef {{version: string, started: number, listen: string[], upstreams: number,
 *   examples: {origin: string, hosts: string[]}[], try: string | null,
 *   reload: {time: number, error: string | null} | null,
 *   statistics: {error: string | null},
 *   store: {error: string | null, size: number | null, max_size: number | null}}} Status
 */

/** Longer than the server waits for its statistics, so that its own explanation arrives first. */
const TIMEOUT_MS = 40_000;
export const NO_ANSWER = "deltafeed does not answer";

/** Its message is fit to show. */
export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} [status] of the response, if there was one
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path relative to the page
 * @param {AbortSignal[]} signals
 */
export function request(path, ...signals) {
  // `fetch` refuses a URL with a password, which a relative one would inherit from the page's.
  const url = new URL(path, location.origin + location.pathname);
  return fetch(url, { cache: "no-store", signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...signals]) });
}

/**
 * @param {string} path under `api/`
 * @param {AbortSignal} signal
 * @returns {Promise<any>} the JSON, or an `ApiError`
 */
export async function get(path, signal) {
  const answer = await request(`api/${path}`, signal).catch(() => null);
  if (!answer) return new ApiError(NO_ANSWER);
  if (answer.status === 401) return new ApiError("the admin token was refused. Reload the page to sign in again", 401);
  const body = await answer.json().catch(() => null);
  if (answer.ok && body) return body;
  return new ApiError(body?.error ?? `the answer was a ${answer.status} without figures`, answer.status);
}
