// The checks at the top of the page. Each speaks only for what it has just seen.

import { certificateProblem, isInTrouble } from "./certificates.js";
import { html } from "./dom.js";
import { andMore, bytes, count, moment, percent, plural, sentence } from "./format.js";
import { Listing } from "./listing.js";
import { feedLink, hostLink, note, prose, trouble } from "./parts.js";

/** @import { Certificate, Origin, Status } from "./api.js" */
/** @import { Child } from "./dom.js" */

const CERTIFICATES_NAMED = 3;

const originListing = new Listing({ prefix: "origins_", noun: "origin", sorts: { rank: "asc" }, pageSize: 5 });

/**
 * @param {string} verdict
 * @param {string} remark
 */
function fine(verdict, remark) {
  return html("div", { class: "fine" }, html("strong", {}, verdict), note(remark));
}

/**
 * @param {Child} title
 * @param {Child[]} details
 */
function problem(title, ...details) {
  return trouble(html("p", {}, html("strong", {}, title)), ...details.map((it) => html("div", {}, it)));
}

/** @param {Node[]} links */
function commaSeparated(links) {
  return links.flatMap((link, index) => (index ? [", ", link] : [link]));
}

/** @param {Origin} origin */
function originProblem({ origin, feeds, in_trouble, since, examples, cause, hosts, hosts_in_trouble }) {
  const failing = in_trouble > 0 && `, with ${count(in_trouble)} of ${plural(feeds, "feed")} failing`;
  const hostLinks = commaSeparated(hosts.map((host) => hostLink(host, `origin ${origin} ${host}`)));
  const feedLinks = commaSeparated(examples.map((feed) => feedLink(feed.id, feed.address, `failing ${feed.id}`)));
  return trouble(
    html("p", {}, html("strong", {}, html("bdi", {}, origin), ": "), ...prose(sentence(cause))),
    note(`Since ${moment(since)}`, failing, "."),
    hosts.length > 0 && note("Hosts: ", ...hostLinks, andMore(hosts_in_trouble - hosts.length)),
    examples.length > 0 && note("Feeds: ", ...feedLinks, andMore(in_trouble - examples.length)),
  );
}

/** @param {{origins: Origin[]}} answer */
export function originsCheck({ origins }) {
  const pager = originListing.pager(origins.length);
  if (!origins.length) return fine("No origin is in trouble", "by their latest answers");
  const shown = originListing.pageOf(origins, () => null);
  const down = origins.filter((origin) => origin.down).length;
  const extent = `${plural(origins.length, "origin")} in trouble${down ? `, ${count(down)} down` : ""}`;
  const headline = html("h3", { class: "bad" }, extent);
  return html("div", { class: "stack" }, headline, ...shown.map(originProblem), pager);
}

/** @param {{certificates: Certificate[]}} answer */
export function certificatesCheck({ certificates }) {
  if (!certificates.length) return html("div", { class: "fine" }, "None", note("no host has HTTPS here"));
  const bad = certificates.filter(isInTrouble);
  if (!bad.length) {
    const first = certificates.reduce((time, it) => Math.min(time, it.not_after ?? time), Number.POSITIVE_INFINITY);
    return fine(`${count(certificates.length)} valid`, `the next expires on ${moment(first)}`);
  }
  const lines = bad.slice(0, CERTIFICATES_NAMED).map((it) => {
    const host = html("strong", {}, hostLink(it.host, `tls ${it.host}`), ": ");
    return trouble(host, certificateProblem(it));
  });
  const headline = `${count(bad.length)} of ${plural(certificates.length, "certificate")} in trouble`;
  const all = html("a", { href: "#certificates", "data-key": "all certificates" }, "See them all");
  const more = bad.length > CERTIFICATES_NAMED && html("p", {}, all);
  return html("div", { class: "stack" }, html("h3", { class: "bad" }, headline), ...lines, more);
}

/** @param {Status} status */
export function reloadCheck({ reload, started }) {
  if (!reload) return fine("Loaded", `at the start, ${moment(started)}`);
  if (!reload.error) return fine("Reloaded", moment(reload.time));
  const title = `The reload of ${moment(reload.time)} was refused, so the earlier configuration is still in force`;
  return problem(title, html("pre", { tabindex: 0, "data-key": "reload" }, reload.error));
}

/** @param {Status} status */
export function storeCheck({ store: { error, size, max_size }, statistics }) {
  const limit = size !== null && max_size ? `, ${percent(size / max_size)} of its limit` : "";
  const used = size === null ? "" : bytes(size) + limit;
  if (error) return problem("The store is failing", error, statistics.error);
  if (statistics.error) return problem("The store works, but the statistics are not saved", statistics.error);
  return fine("Working", used);
}
