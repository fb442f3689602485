// Where deltafeed listens, what stands behind it, and a line to try.

import { html } from "./dom.js";
import { andMore, moment } from "./format.js";
import { facts, note } from "./parts.js";
import { snippet } from "./snippet.js";

/** @import { Status } from "./api.js" */

const HOSTS_NAMED = 3;

/** @param {Status["examples"][number]} upstream */
function upstreamLine({ origin, hosts }) {
  const named = hosts.slice(0, HOSTS_NAMED).join(", ") || "any host";
  return html("p", {}, html("code", {}, origin), ` for ${named}${andMore(hosts.length - HOSTS_NAMED)}`);
}

/** @param {Status} status */
export function serverView({ version, started, listen, upstreams, examples, try: line }) {
  const rest = upstreams > examples.length && note(andMore(upstreams - examples.length));
  const known = facts([
    ["Listens on", html("div", {}, ...listen.map((address) => html("p", {}, html("code", {}, address))))],
    ["Upstreams", upstreams ? html("div", {}, ...examples.map(upstreamLine), rest) : "None"],
    ["Version", `${version}, running since ${moment(started)}`],
  ]);
  return html(
    "div",
    { class: "card stack" },
    known,
    line && html("p", {}, "To try it, run this on the server with the path of one of your feeds:"),
    line && snippet("A line to try", line, "try"),
  );
}
