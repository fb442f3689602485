//! What we add to a feed. A change in it is a version that changes no item.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Commit, LogHead, Rules};
use crate::config::Hints;
use crate::core::digest::Hasher;
use crate::core::feed::{Document, Format, Link, ParsedFeed, PushLinks, WeekHour, with_preface};
use crate::core::http::tag::Tag;
use crate::core::time::Time;

/// The operator's wishes about polling, and what the origin's headers say to them.
#[derive(Clone, Debug)]
pub struct Polling {
    /// Off where the origin gives a lifetime.
    pub hints: Hints,
    pub max_interval: Duration,
    pub dormant_after: Duration,
    pub awake: WeekHour,
    pub hub: Option<String>,
    /// From the origin's `Link` headers.
    pub linked: PushLinks,
    /// The origin said `no-transform`.
    pub headers_only: bool,
}

/// How the configured hub comes into a feed.
pub struct Push<'a> {
    pub hub: &'a str,
    pub topic: &'a str,
    /// Not where the publisher names this hub itself.
    pub is_added: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Additions {
    /// The archive page that the feed should link to.
    archive_link: Option<String>,
    interval: Option<Duration>,
    /// The one hour that a dormant feed leaves.
    awake: Option<WeekHour>,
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

    /// `None` for an opaque feed too: we could not tell its hub when an item changes.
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
        // Not for a feed that has paging of its own, or says that it is complete.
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

    /// Any change in an opaque feed may have been a post.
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
