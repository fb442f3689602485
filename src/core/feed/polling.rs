//! Polling hints and WebSub links: those that the publisher wrote, and the markup for those that we add.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Format, ParsedFeed, markup};
use crate::core::time::{DAY, HOUR};

const SYNDICATION: &str = "xmlns:sy=\"http://purl.org/rss/1.0/modules/syndication/\"";
const PERIODS: [(&str, u64); 4] = [
    ("hourly", HOUR.as_secs()),
    ("daily", DAY.as_secs()),
    ("weekly", 7 * DAY.as_secs()),
    ("monthly", 30 * DAY.as_secs()),
];
/// The values of `skipDays`.
pub const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
/// The links stay in memory for every feed, so their size and number are bounded.
const MAX_URL_LEN: usize = 1024;
const MAX_HUBS: usize = 4;

/// The discovery links of WebSub §4, from a document or from `Link` headers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PushLinks {
    /// The first `rel=self` that a hub could fetch.
    #[serde(rename = "topic")]
    pub topic: Option<String>,
    /// A hub whose URL is not http or https is an empty string here.
    #[serde(rename = "hubs")]
    pub hubs: Vec<String>,
}

impl PushLinks {
    pub fn note(&mut self, relations: &str, target: &str) {
        let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
        let url = || Url::parse(target).ok().filter(|url| is_web(url) && target.len() <= MAX_URL_LEN);
        for relation in relations.split_ascii_whitespace().filter(|_| !target.is_empty()) {
            if relation.eq_ignore_ascii_case("hub") && self.hubs.len() < MAX_HUBS {
                self.hubs.push(url().map(String::from).unwrap_or_default());
            } else if relation.eq_ignore_ascii_case("self") && self.topic.is_none() {
                // The URL is not normalised, since hubs match topics by their text.
                self.topic = url().map(|_| target.to_owned());
            }
        }
    }
}

/// The hints that the publisher's document already has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublisherHints {
    /// The feed has a `ttl` or an update period that `ignore` doesn't name.
    #[serde(rename = "states_interval")]
    pub states_interval: bool,
    #[serde(rename = "ttl")]
    pub ttl: bool,
    /// `sy:updatePeriod` or `sy:updateFrequency`.
    #[serde(rename = "period")]
    pub period: bool,
    /// `skipHours` or `skipDays`.
    #[serde(rename = "skips")]
    pub skips: bool,
    /// A JSON Feed's `hubs`, even if it is empty.
    #[serde(rename = "hub_list")]
    pub hub_list: bool,
    #[serde(rename = "push")]
    pub push: PushLinks,
}

/// One of the 168 hours of the week, from Monday 00:00 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WeekHour(u8);

impl WeekHour {
    pub fn chosen_by(hash: u64) -> Self {
        Self((hash % (7 * 24)) as u8)
    }
}

impl ParsedFeed {
    /// `ttl` and `sy:`, as far as the format has them and the publisher hasn't.
    pub fn interval(&self, interval: Duration) -> String {
        let (format, seconds) = (self.scope.format, interval.as_secs().max(60));
        let mut written = String::new();
        if format == Format::Rss && !self.own.ttl {
            written += &format!("<ttl{}>{}</ttl>", self.own_namespace(), seconds / 60);
        }
        if format != Format::Json && !self.own.period {
            let (name, length) = PERIODS.into_iter().find(|&(_, length)| length >= seconds).unwrap_or(PERIODS[3]);
            // The frequency is rounded up, so that readers never wait longer than the interval.
            let times = length.div_ceil(seconds);
            written += &format!(
                "<sy:updatePeriod {SYNDICATION}>{name}</sy:updatePeriod>\
                 <sy:updateFrequency {SYNDICATION}>{times}</sy:updateFrequency>"
            );
        }
        written
    }

    /// RSS 2.0's `skipHours` and `skipDays`.
    pub fn skip_all_but(&self, WeekHour(awake): WeekHour) -> String {
        let (own, day, hour) = (self.own_namespace(), usize::from(awake / 24), awake % 24);
        let hours: String = (0..24).filter(|&each| each != hour).map(|each| format!("<hour>{each}</hour>")).collect();
        let days: String =
            DAYS.iter().filter(|&&each| each != DAYS[day % 7]).map(|each| format!("<day>{each}</day>")).collect();
        format!("<skipHours{own}>{hours}</skipHours><skipDays{own}>{days}</skipDays>")
    }

    pub fn hub(&self, url: &str) -> String {
        match self.scope.format {
            Format::Json => markup::member("hubs", &serde_json::json!([{ "type": "WebSub", "url": url }])),
            _ => self.link("hub", url),
        }
    }
}
