// Every choice is kept in the URL and nowhere else, so a reload, Back and a pasted link all show the same.
// The query has the period, the host, and each table's search, sort and page. The fragment names a section or a feed.

const DEFAULT_PERIOD = "7d";

/** @param {string} name */
export function param(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

export function period() {
  return param("period") || DEFAULT_PERIOD;
}

export function feedId() {
  return /^#feed\/([\w-]+)$/.exec(location.hash)?.[1];
}

/**
 * Leaves out what is empty.
 * @param {Record<string, string | number>} params
 */
export function query(params) {
  const pairs = Object.entries(params).map(([name, value]) => [name, String(value)]);
  return new URLSearchParams(pairs.filter(([, value]) => value)).toString();
}

/**
 * The URL is relative, since `history` refuses one that lacks the password which the page's has.
 * @param {Record<string, string | number>} params
 */
function pageUrl(params) {
  const text = query(params);
  return text ? `?${text}` : "./";
}

/**
 * Only the period is carried over: a search may name another host.
 * @param {string} host or nothing, for the overview
 */
export function hostUrl(host) {
  return pageUrl({ host, period: param("period") });
}

/**
 * @param {string} url
 * @param {"pushState" | "replaceState"} how
 */
export function go(url, how = "pushState") {
  history[how](null, "", url);
  dispatchEvent(new Event("urlchange"));
}

/**
 * @param {Record<string, string | number>} changes to the query, where an empty value removes the parameter
 * @param {"pushState" | "replaceState"} [how]
 */
export function choose(changes, how) {
  go(pageUrl({ ...Object.fromEntries(new URLSearchParams(location.search)), ...changes }) + location.hash, how);
}

/** @param {() => void} listener */
export function onUrlChange(listener) {
  addEventListener("urlchange", listener);
  addEventListener("popstate", listener);
}
