// Each host's certificate.

import { html } from "./dom.js";
import { capital, date, fromNow, moment, now, plural, sentence } from "./format.js";
import { Listing } from "./listing.js";
import { empty, facts, hostLink, note, section, trouble } from "./parts.js";
import { table } from "./table.js";

/** @import { Certificate } from "./api.js" */
/** @import { Column } from "./table.js" */

/** The worst first. */
const STATES = ["expired", "missing", "expiring", "failing", "valid"];

export const certificateListing = new Listing({
  prefix: "certificates_",
  noun: "certificate",
  sorts: { state: "asc", host: "asc", expiry: "asc", renewal: "asc" },
  pageSize: 10,
});

/**
 * A valid certificate is `failing` while it can't be renewed.
 * @param {Certificate} certificate
 */
function stateOf({ state, error }) {
  return state === "valid" && error ? "failing" : state;
}

/** @param {Certificate} certificate */
export function isInTrouble(certificate) {
  return stateOf(certificate) !== "valid";
}

/** @param {Certificate} certificate */
function failure({ source, error, failures, next_attempt }) {
  if (!error) return "";
  const failed = source === "acme" && failures ? `${plural(failures, "order")} failed: ` : "";
  const next = next_attempt !== null && next_attempt > now() ? ` The next try is at ${moment(next_attempt)}.` : "";
  return sentence(failed + error) + next;
}

/** @param {Certificate} certificate */
export function certificateProblem(certificate) {
  const { state, not_after, error } = certificate;
  const expiry = not_after === null ? "" : `on ${moment(not_after)}, ${fromNow(not_after)}`;
  const what = {
    missing: error ? "It has no certificate" : "Its first certificate is being ordered",
    expired: `Its certificate expired ${expiry}`,
  }[state];
  return `${what ?? `Its certificate expires ${expiry}`}. ${failure(certificate)}`;
}

/** @param {Certificate} certificate */
function nextOrder({ renewal, next_attempt }) {
  return next_attempt ?? renewal;
}

/** @param {Certificate} certificate */
function renewal(certificate) {
  if (certificate.source === "file") return "By replacing its file";
  const time = nextOrder(certificate);
  return time !== null && time > now() ? moment(time) : "Due now";
}

/** @param {Certificate} certificate */
function stateLabel(certificate) {
  const state = stateOf(certificate);
  const label = state === "failing" ? "Not renewing" : capital(state);
  return html("span", { class: isInTrouble(certificate) ? "bad" : "" }, label);
}

/** @param {Certificate} certificate */
function expiry({ not_after }) {
  return not_after === null ? "–" : html("div", {}, date(not_after), note(fromNow(not_after)));
}

/** @type {Column<Certificate>[]} */
const COLUMNS = [
  { title: "Host", sort: "host", cell: ({ host }) => hostLink(host, `certificate ${host}`) },
  { title: "State", sort: "state", kind: "words", cell: stateLabel },
  { title: "Expires", sort: "expiry", cell: expiry },
  { title: "Next renewal", sort: "renewal", kind: "minor", cell: renewal },
  { title: "Issuer", kind: "minor", cell: (it) => html("bdi", { class: "issuer" }, it.issuer ?? "–") },
];

/**
 * @param {Certificate} it
 * @param {string} sort
 */
function sortKey(it, sort) {
  if (sort === "state") return STATES.indexOf(stateOf(it));
  if (sort === "host") return it.host;
  return sort === "expiry" ? it.not_after : nextOrder(it);
}

/**
 * Returns the host in a name or a pasted URL, spelled as the API spells it.
 * @param {string} text
 */
export function hostIn(text) {
  const url = text.includes("://") ? text : `http://${text}`;
  // Plain text is left alone, or a part of a name such as "42" would be read as an IP address.
  const isUrl = /[^\w.*-]/.test(text) && URL.canParse(url);
  return (isUrl ? new URL(url).hostname : text.toLowerCase()).replace(/\.$/, "");
}

/**
 * @param {Certificate} certificate
 * @param {string} host
 */
function isWildcardFor(certificate, host) {
  return certificate.host === host.replace(/^[^.]+/, "*");
}

/** @param {{certificates: Certificate[]}} answer */
export function certificatesView({ certificates }) {
  const { search } = certificateListing;
  const part = hostIn(search);
  const matching = certificates.filter((it) => it.host.includes(part) || isWildcardFor(it, part));
  const pager = certificateListing.pager(matching.length);
  if (!certificates.length) return empty("No host has HTTPS here, so there is no certificate.");
  if (!matching.length) return empty(`No certificate is for “${search}”.`);
  const rows = certificateListing.pageOf(matching, sortKey);
  const covered = note("As they are now, whatever the period.");
  return html(
    "div",
    { class: "stack" },
    covered,
    table("Certificates", COLUMNS, rows, { listing: certificateListing, remark: failure }),
    pager,
  );
}

/**
 * @param {Certificate[]} certificates
 * @param {string} host
 */
export function hostCertificate(certificates, host) {
  const it = certificates.find((it) => it.host === host) ?? certificates.find((it) => isWildcardFor(it, host));
  if (!it) return html("div");
  const known = facts([
    ["State", stateLabel(it)],
    ["Expires", it.not_after !== null && `${moment(it.not_after)}, ${fromNow(it.not_after)}`],
    ["Next renewal", renewal(it)],
    ["Issuer", it.issuer],
  ]);
  return section(
    "Certificate",
    isInTrouble(it) && trouble(certificateProblem(it)),
    html("div", { class: "card" }, known),
  );
}
