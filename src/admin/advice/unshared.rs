//! Advice on feeds that pass through unshared, and so get no history and spare the origin nothing.

use std::collections::BTreeMap;

use super::context::UpstreamRef;
use super::snippet;
use crate::admin::report::Advice;
use crate::config::Config;
use crate::engine::UnsharedFeed;

/// With more feeds than this for one cause, one piece of advice covers them all.
const NAMED: usize = 5;

pub fn for_feed(feed: &UnsharedFeed, config: &Config) -> Advice {
    let cure = feed.cause.cure();
    let rule = |keys| snippet::for_feed(&feed.key, UpstreamRef::of(&feed.key, config)?, keys).ok();
    Advice {
        kind: "unshared",
        feed: Some(feed.key.id().to_string()),
        address: Some(feed.key.to_string()),
        finding: format!("Not shared, because {}", feed.cause),
        remedy: format!("Each request goes to the origin, and no history is kept. {}", cure.advice),
        config: cure.keys.and_then(rule),
        saving: 0,
        wire_saving: 0,
        assumes: String::new(),
    }
}

pub fn for_all(feeds: &[UnsharedFeed], config: &Config) -> Vec<Advice> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for feed in feeds {
        by_cause.entry(feed.cause).or_default().push(feed);
    }
    let mut advice = Vec::new();
    for (cause, mut alike) in by_cause {
        alike.sort_by_key(|feed| feed.key.as_str());
        let (named, rest) = alike.split_at(alike.len().min(NAMED));
        advice.extend(named.iter().map(|feed| for_feed(feed, config)));
        advice.extend(rest.first().map(|first| Advice {
            feed: None,
            address: None,
            finding: format!("{} more in the table of feeds: not shared, because {cause}", rest.len()),
            config: None,
            ..for_feed(first, config)
        }));
    }
    advice
}
