//! Polling hints and the WebSub hub in headers: what the origin's say, and what the proxy adds.

use std::time::Duration;

use http::HeaderMap;
use http::header::{CACHE_CONTROL, LINK};

use super::headers;
use super::key::Key;
use super::settings::Settings;
use crate::core::feed::{PushLinks, WeekHour};
use crate::core::history::{Hints, Polling, Push};
use crate::core::http::{caching, hops, link};
use crate::core::time::Time;

/// What to tell this feed's readers about polling. It is `None` without `hints`, `dormant_after` and `hub`.
pub fn polling(key: &Key, settings: &Settings, origin: &HeaderMap) -> Option<Polling> {
    let Settings { hints, max_interval, dormant_after, ref hub, .. } = *settings;
    if hints == Hints::Off && dormant_after == Duration::MAX && hub.is_none() {
        return None;
    }
    Some(Polling {
        hints: if caching::lifetime(origin, Time(0)).is_some() { Hints::Off } else { hints },
        max_interval,
        dormant_after,
        awake: WeekHour::chosen_by(key.id().0),
        hub: hub.as_ref().map(ToString::to_string),
        linked: push_links(origin),
        headers_only: caching::has(origin, "no-transform"),
    })
}

fn push_links(headers: &HeaderMap) -> PushLinks {
    let mut links = PushLinks::default();
    link::all(headers).for_each(|(target, relations)| links.note(relations, target));
    links
}

pub fn add_interval(headers: &mut HeaderMap, interval: Duration) {
    hops::extend(headers, CACHE_CONTROL, &format!("max-age={}", interval.as_secs()));
}

/// A subscriber that finds a hub in the headers looks for the topic there too (WebSub §4), so it gets both or neither.
pub fn add_hub(headers: &mut HeaderMap, push: &Push<'_>) {
    if !push.is_added {
        return;
    }
    let fits = |target: &str| target.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>\"".contains(&byte));
    let has_topic = push_links(headers).topic.is_some();
    if fits(push.hub) && (has_topic || fits(push.topic)) {
        let topic = headers::link("self", push.topic).filter(|_| !has_topic);
        for link in headers::link("hub", push.hub).into_iter().chain(topic) {
            headers.append(LINK, link);
        }
    }
}
