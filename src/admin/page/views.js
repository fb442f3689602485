// The three views: the overview, one host and one feed. Each has its routes of the API, and panels that show them.

import { adviceView } from "./advice.js";
import { certificateListing, certificatesView, hostCertificate, hostIn } from "./certificates.js";
import { byId, setText } from "./dom.js";
import { feedView } from "./feed.js";
import { feedListing, feedsView } from "./feeds.js";
import { second } from "./format.js";
import { certificatesCheck, originsCheck, reloadCheck, storeCheck } from "./health.js";
import { hostFeedListing, hostTrouble, hostView } from "./host.js";
import { hostListing, hostsView } from "./hosts.js";
import { Panel } from "./panel.js";
import { readersView } from "./readers.js";
import { serverView } from "./server.js";
import { Source } from "./source.js";
import { siteView, trafficView } from "./summary.js";
import { feedId, hostUrl, onUrlChange, param, period, query } from "./url.js";

/** @import { Advice, Certificate, FeedDetail, Origin, Summary } from "./api.js" */

/**
 * `prepare` sets what depends on the URL alone, such as the title and the link back.
 * @typedef {{name: string, sources: Source<any>[], prepare: () => void}} View
 */

/**
 * @param {string} route
 * @param {Record<string, string | number>} params
 */
function overPeriod(route, params = {}) {
  return `${route}?${query({ period: period(), ...params })}`;
}

function linkDownloads() {
  const paths = {
    "hosts-csv": overPeriod("hosts.csv", hostListing.selection),
    "feeds-csv": overPeriod("feeds.csv", feedListing.selection),
    "readers-csv": overPeriod("readers.csv"),
    "readers-json": overPeriod("readers"),
  };
  for (const [id, path] of Object.entries(paths)) byId(id).setAttribute("href", `api/${path}`);
}

/**
 * @param {string} text
 * @param {string} href
 */
function linkBack(text, href) {
  byId("back").textContent = `← ${text}`;
  byId("back").setAttribute("href", href);
}

/** @param {Source<any>[]} checks */
function showCheckTime(checks) {
  const times = checks.flatMap(({ answer }) => answer?.time ?? []);
  setText(byId("checked"), times.length ? `last checked ${second(Math.min(...times))}` : "");
}

/**
 * Until the first feed is seen, the way to get there comes before the empty figures.
 * @param {Summary} summary
 */
function placeServer({ feeds }) {
  const [overview, server] = [byId("overview"), byId("server")];
  if (!feeds && server.parentElement === overview) byId("health").append(server);
  if (feeds && server.parentElement !== overview) overview.append(server);
}

/** @param {Source<Summary>} summary */
function showTraffic(summary) {
  let width = 0;
  const panel = new Panel("traffic-panel", summary, (data) => trafficView(data, width));
  new ResizeObserver(([{ contentRect }]) => {
    if (!contentRect.width || contentRect.width === width) return;
    width = contentRect.width;
    requestAnimationFrame(() => panel.redraw());
  }).observe(byId("traffic-panel"));
  new Panel("site-panel", summary, siteView);
  summary.addEventListener("change", () => summary.answer && placeServer(summary.answer.data));
}

/** @returns {View} */
function overview() {
  const [status, origins, certificates] = ["status", "origins", "certificates"].map((path) => new Source(() => path));
  const checks = [status, origins, certificates];
  new Panel("origins-panel", origins, originsCheck, { isCheck: true });
  new Panel("tls-panel", certificates, certificatesCheck, { isCheck: true });
  new Panel("reload-panel", status, reloadCheck, { isCheck: true });
  new Panel("store-panel", status, storeCheck, { isCheck: true });
  for (const check of checks) check.addEventListener("change", () => showCheckTime(checks));

  const summary = new Source(() => overPeriod("summary"));
  const hosts = new Source(() => overPeriod("hosts", { ...hostListing.selection, ...hostListing.range }));
  const feeds = new Source(() => overPeriod("feeds", { ...feedListing.selection, ...feedListing.range }));
  const readers = new Source(() => overPeriod("readers"));
  /** @type {Source<{advice: Advice[]}>} */
  const advice = new Source(() => "advice");
  showTraffic(summary);
  new Panel("hosts-panel", hosts, hostsView);
  new Panel("feeds-panel", feeds, feedsView);
  new Panel("readers-panel", readers, readersView);
  new Panel("certificates-panel", certificates, certificatesView);
  new Panel("advice-panel", advice, (data) => adviceView(data.advice, true));
  new Panel("server-panel", status, serverView);
  hostListing.bindSearch("hosts-search");
  feedListing.bindSearch("feeds-search");
  certificateListing.bindSearch("certificates-search");
  onUrlChange(linkDownloads);
  linkDownloads();

  function prepare() {
    document.title = "deltafeed";
  }
  return { name: "overview", sources: [...checks, summary, hosts, feeds, readers, advice], prepare };
}

/** @returns {View} */
function hostPage() {
  const name = () => hostIn(param("host"));
  const host = new Source(() => {
    const { sort, order, range } = hostFeedListing;
    return overPeriod(`hosts/${encodeURIComponent(name())}`, { sort, order, ...range });
  });
  /** @type {Source<{origins: Origin[]}>} */
  const origins = new Source(() => `origins?${query({ host: name() })}`);
  /** @type {Source<{certificates: Certificate[]}>} */
  const certificates = new Source(() => `certificates?${query({ host: name() })}`);
  new Panel("host-trouble-panel", origins, hostTrouble, { isCheck: true });
  new Panel("host-panel", host, hostView, { notFound: "No feed of this host has been seen." });
  new Panel("host-certificate-panel", certificates, (data) => hostCertificate(data.certificates, name()));

  function prepare() {
    document.title = `${name()} · deltafeed`;
    byId("host-title").textContent = name();
    linkBack("All hosts", `${hostUrl("")}#hosts`);
  }
  return { name: "host", sources: [host, origins, certificates], prepare };
}

/** @returns {View} */
function feedPage() {
  /** @type {Source<FeedDetail>} */
  const feed = new Source(() => overPeriod(`feeds/${feedId()}`));
  new Panel("feed-panel", feed, feedView);

  function prepare() {
    document.title = "A feed · deltafeed";
    if (param("host")) linkBack(param("host"), location.search);
    else linkBack("All feeds", "#feeds");
  }
  return { name: "feed", sources: [feed], prepare };
}

const VIEWS = { overview: overview(), host: hostPage(), feed: feedPage() };

export function chosenView() {
  if (feedId()) return VIEWS.feed;
  return param("host") ? VIEWS.host : VIEWS.overview;
}
