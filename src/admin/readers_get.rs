//! Says what a feed's readers get if they ask now, by the rules that the proxy follows.

use http::StatusCode;
use jiff::Timestamp;
use serde::Serialize;

use super::inspect::Inspection;
use crate::config::{RedirectForm, Settings};
use crate::core::policy::status::FetchStatus;
use crate::core::time::Time;
use crate::engine::Outage;

#[derive(Clone, Debug, Serialize)]
pub struct ReadersGet {
    pub state: State,
    pub text: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Current,
    Stale,
    Error,
    NotFound,
    Gone,
    Moved,
    Passed,
    NoUpstream,
}

impl ReadersGet {
    /// `unshared` is why the feed last passed through, by the statistics.
    pub fn of(feed: &Inspection, unshared: Option<&str>, now: Time) -> Self {
        let (state, what) = judge(feed, unshared, now);
        Self { state, text: format!("Readers get {what}.") }
    }
}

fn judge(feed: &Inspection, unshared: Option<&str>, now: Time) -> (State, String) {
    let settings = &feed.settings;
    let Some(origin) = &feed.origin else {
        return (State::NoUpstream, "421 Misdirected Request, because no upstream has this host".to_owned());
    };
    if settings.has_left() {
        return configured(settings);
    }
    let outage = origin.health.outage();
    let Some(status) = feed.status().filter(|_| settings.is_kept()) else {
        let why = match unshared {
            _ if settings.bypass => "`bypass` is set",
            _ if settings.private => "`private` is set",
            Some(cause) => cause.trim_end_matches('.'),
            None => "no version is stored",
        };
        return passed(why, outage);
    };
    if let Some(cause) = &status.suspended {
        // Readers may get the feed where our own fetch doesn't.
        if let Some(cause) = feed.unshared {
            return passed(&cause.to_string(), outage);
        }
        return match status.origin_status.filter(|_| outage.is_none()) {
            Some(404) => (State::NotFound, "404 Not Found, as the origin says".to_owned()),
            Some(410) => (State::Gone, "410 Gone from the origin, and may unsubscribe".to_owned()),
            Some(code @ 300..400) => (State::Moved, format!("the origin's redirect, a {code}")),
            Some(code @ 400..500) => {
                (State::Error, format!("the origin's own answer, which to our last fetch was {}", named(code)))
            }
            _ => passed(cause, outage),
        };
    }
    // While a feed is fresh, nobody has asked the origin for it since the outage began.
    let outage = outage.filter(|_| !status.is_fresh(settings, now));
    match (&status.trouble, outage) {
        (Some(_), None) if !status.is_fresh(settings, now) && origin.health.has_reconnected_since(status.tried) => {
            (State::Current, "the current version from the next poll on, as the origin is reachable again".to_owned())
        }
        (Some(trouble), _) => failing(feed, status, &trouble.cause, now),
        (None, Some(outage)) if outage.is_unreachable => failing(feed, status, &outage.cause, now),
        (None, _) => (State::Current, "the current version".to_owned()),
    }
}

fn configured(settings: &Settings) -> (State, String) {
    let (state, key, status) = match settings.moved_to {
        Some(_) => (State::Moved, "moved_to", "301 Moved Permanently"),
        None => (State::Gone, "gone", "410 Gone"),
    };
    let form = if settings.redirect_form == RedirectForm::Http { status } else { "an XML redirect" };
    (state, format!("{form}, because `{key}` is set"))
}

fn passed(why: &str, outage: Option<Outage>) -> (State, String) {
    match outage {
        Some(outage) => (State::Error, format!("an error, because each poll goes to the origin: {}", outage.cause)),
        None => (State::Passed, format!("the origin's own answer to each poll, because {why}")),
    }
}

fn failing(feed: &Inspection, status: &FetchStatus, cause: &str, now: Time) -> (State, String) {
    if status.can_serve_stale(&feed.settings, now) {
        let from = Timestamp::from_second(status.checked.seconds()).unwrap_or_default().strftime("%Y-%m-%d %H:%M UTC");
        return (State::Stale, format!("the last good version, from {from}, because fetches fail: {cause}"));
    }
    let what = match (feed.gateway_error(), status.origin_status.filter(|_| status.trouble.is_some())) {
        (Some(error), _) => named(error.as_u16()),
        (None, Some(200)) => "the origin's own answer, which is no good feed".to_owned(),
        (None, Some(code)) => format!("the origin's own {}", named(code)),
        (None, None) => "502 Bad Gateway or 504 Gateway Timeout".to_owned(),
    };
    (State::Error, format!("{what}, because fetches fail and `stale_if_error` has run out: {cause}"))
}

fn named(code: u16) -> String {
    let reason = StatusCode::from_u16(code).ok().and_then(|status| status.canonical_reason());
    reason.map_or_else(|| code.to_string(), |reason| format!("{code} {reason}"))
}
