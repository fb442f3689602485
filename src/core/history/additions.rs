//! What the proxy adds to a feed: an archive link, polling hints and a hub. A change in these makes a new version.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Commit, LogHead, Rules};
use crate::core::digest::Hasher;
use crate::core::feed::{Document, Format, Link, ParsedFeed, PushLinks, WeekHour, with_preface};
use crate::core::http::tag::Tag;
use crate::core::time::Time;

/// What readers are told about how often to poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hints {
    Off,
    /// The interval follows from how often the feed has posted.
    Adaptive,
    Every(Duration),
}

/// The settings about polling, with what the origin's headers say on the matter.
#[derive(Clone, Debug)]
pub struct Polling {
    /// It is off where the origin gives a lifetime of its own.
    pub hints: Hints,
    pub max_interval: Duration,
    pub dormant_after: Duration,
    /// The one hour of the week in which readers are to poll once the feed is dormant.
    pub awake: WeekHour,
    pub hub: Option<String>,
    /// The hubs and the topic in the origin's `Link` headers.
    pub linked: PushLinks,
    /// The origin said `no-transform`, so the document must not be changed (RFC 9110 §7.7).
    pub headers_only: bool,
}

/// The configured WebSub hub, and the topic under which it knows a feed.
pub struct Push<'a> {
    pub hub: &'a str,
    pub topic: &'a str,
    /// The proxy advertises the hub. It does not where the publisher names this hub itself.
    pub is_added: bool,
}

/// What one version adds to the origin's document.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Additions {
    /// The archive page that the feed should link to.
    #[serde(rename = "archive_link")]
    archive_link: Option<String>,
    #[serde(rename = "interval")]
    interval: Option<Duration>,
    /// The one hour of the week in which a dormant feed is to be polled.
    #[serde(rename = "awake")]
    awake: Option<WeekHour>,
    #[serde(rename = "hub")]
    hub: Option<String>,
}

impl Polling {
    /// The interval to tell readers, given that nothing was posted up to `now`.
    pub fn interval(&self, head: &LogHead, now: Time) -> Option<Duration> {
        match self.hints {
            _ if head.own.states_interval || head.is_list => None,
            Hints::Off => None,
            Hints::Every(interval) => Some(interval),
            Hints::Adaptive => Some(head.rhythm.interval(now.since(head.last_post()), self.max_interval)),
        }
    }

    /// The hub to ping, if any. An opaque feed has none, since we could not tell when an item changes.
    pub fn push<'a>(&'a self, head: &'a LogHead) -> Option<Push<'a>> {
        let hub = self.hub.as_deref().filter(|_| head.opaque.is_none() && !head.is_list)?;
        // WebSub §4: headers come before the document.
        let topic = self.linked.topic.as_deref().or(head.own.push.topic.as_deref())?;
        let mut own = self.linked.hubs.iter().chain(&head.own.push.hubs).peekable();
        let is_added = own.peek().is_none();
        (is_added || own.any(|own| own == hub)).then_some(Push { hub, topic, is_added })
    }
}

impl Additions {
    fn due(head: &LogHead, rules: &Rules, now: Time) -> Self {
        let newest = head.open_page - 1;
        let archive = rules.archive.as_ref().filter(|_| newest > 0 || rules.filled == Some(true));
        let mut due = Self { archive_link: archive.map(|url| format!("{url}{newest}")), ..Self::default() };
        let polling = rules.polling.as_ref().filter(|polling| !polling.headers_only);
        let Some((polling, format)) = polling.zip(head.format) else { return due };
        due.interval = polling.interval(head, now).filter(|_| format != Format::Json).map(|interval| {
            if polling.hints == Hints::Adaptive { head.rhythm.step(interval, polling.max_interval) } else { interval }
        });
        let is_dormant = now.since(head.last_post()) >= polling.dormant_after;
        due.awake = (is_dormant && format == Format::Rss && !head.own.skips).then_some(polling.awake);
        due.hub = polling.push(head).filter(|push| push.is_added && !head.own.hub_list).map(|push| push.hub.to_owned());
        due
    }

    fn markup(&self, parsed: &ParsedFeed) -> String {
        // A feed that has paging of its own, or says that it is complete (RFC 5005 §2), gets no archive link.
        let archive =
            self.archive_link.as_ref().filter(|_| !parsed.complete && !parsed.links.iter().any(Link::is_paging));
        let parts = [
            archive.map(|target| parsed.link("prev-archive", target)),
            self.hub.as_ref().map(|hub| parsed.hub(hub)),
            self.interval.map(|interval| parsed.interval(interval)),
            self.awake.map(|awake| parsed.skip_all_but(awake)),
        ];
        parts.into_iter().flatten().collect()
    }
}

impl LogHead {
    /// Whether the settings, the end of a fill or a silence call for another version of the same document.
    pub fn is_outdated_by(&self, rules: &Rules, now: Time) -> bool {
        self.additions != Additions::due(self, rules, now) || self.filled != rules.filled
    }

    /// When the feed last posted. Any change in an opaque feed may have been a post.
    pub fn last_post(&self) -> Time {
        if self.opaque.is_some() { self.rhythm.last_post.max(self.date) } else { self.rhythm.last_post }
    }

    /// The origin's document, from the one that this version serves.
    pub fn without_additions(&self, served: &Bytes) -> Option<Bytes> {
        if self.added.is_empty() {
            return Some(served.clone());
        }
        Some([served.get(..self.added.start)?, served.get(self.added.end..)?].concat().into())
    }
}

pub(super) fn add(commit: &mut Commit, document: &Document, rules: &Rules) {
    let head = &mut commit.head;
    (head.additions, head.filled) = (Additions::due(head, rules, commit.at), rules.filled);
    let Ok(parsed) = &document.parsed else { return };
    let markup = head.additions.markup(parsed);
    if markup.is_empty() {
        return;
    }
    if let Some((bytes, added)) = with_preface(document, parsed, &markup) {
        head.body = Hasher::default().digest(head.fingerprints.exact).field(markup).finish();
        (head.tag, head.added) = (Tag(head.body.short()), added);
        commit.contents.document.bytes = bytes.into();
    }
}
