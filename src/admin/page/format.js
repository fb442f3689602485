// Figures in words. Sizes are decimal, as bandwidth is billed.

const LOCALE = "en";
export const HOUR = 3600;
export const DAY = 24 * HOUR;
/** @type {[number, string][]} */
const SPANS = [
  [365 * DAY, "year"],
  [30 * DAY, "month"],
  [DAY, "day"],
  [HOUR, "hour"],
  [60, "minute"],
];

/** @param {number} number */
export function count(number) {
  return number.toLocaleString(LOCALE);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} number of those that a list leaves out */
export function andMore(number) {
  return number > 0 ? ` and ${count(number)} more` : "";
}

/** @param {number} size */
export function bytes(size) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  let rest = size;
  while (Math.abs(rest) >= 999.5 && units.length > 1) {
    rest /= 1000;
    units.shift();
  }
  return `${rest.toLocaleString(LOCALE, { maximumSignificantDigits: 3 })} ${units[0]}`;
}

/**
 * Shows 0% or 100% only for a share that is exactly that.
 * @param {number} share from 0 to 1
 */
export function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  if (share < 1 && share >= 0.995) return ">99%";
  return `${count(Math.round(share * 100) || 0)}%`;
}

/** @param {number} seconds */
export function span(seconds) {
  const [length, noun] = SPANS.find(([length]) => seconds === length || seconds >= 2 * length) ?? [1, "second"];
  return plural(Math.round(seconds / length), noun);
}

export function now() {
  return Date.now() / 1000;
}

/** @param {number} time */
export function ago(time) {
  const seconds = now() - time;
  return seconds < 120 ? "just now" : `${span(seconds)} ago`;
}

/** @param {number} time in the past or the future */
export function fromNow(time) {
  return time > now() ? `in ${span(time - now())}` : ago(time);
}

/**
 * @param {number} time
 * @param {Intl.DateTimeFormatOptions} parts
 */
function local(time, parts) {
  return new Date(time * 1000).toLocaleString(LOCALE, parts);
}

/** @param {number} time */
export function day(time) {
  return local(time, { month: "short", day: "numeric" });
}

/** @param {number} time */
export function date(time) {
  return local(time, { dateStyle: "medium" });
}

/** @param {number} time */
export function clock(time) {
  return local(time, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}

/** @param {number} time */
export function moment(time) {
  const isThisYear = new Date(time * 1000).getFullYear() === new Date().getFullYear();
  return `${isThisYear ? day(time) : date(time)}, ${clock(time)}`;
}

/** @param {number} time */
export function second(time) {
  const isToday = new Date(time * 1000).toDateString() === new Date().toDateString();
  return isToday ? local(time, { timeStyle: "medium", hourCycle: "h23" }) : moment(time);
}

/** @param {{since: number, until: number}} covered */
export function between({ since, until }) {
  return `${moment(since)} to ${moment(until)}`;
}

export function zone() {
  return Intl.DateTimeFormat().resolvedOptions().timeZone;
}

/** @param {string} text */
export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} text a phrase or a sentence */
export function sentence(text) {
  return /[.!?]$/.test(text) ? text : `${text}.`;
}
