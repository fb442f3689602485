//! The successive versions of one feed.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use bytes::Bytes;
use serde::Serialize;

use crate::core::digest::Digest;
use crate::core::feed::{self, Document, ItemId};
use crate::core::http::media::MediaType;
use crate::core::time::Time;

/// The times allowed: 1970 to 2200, which leaves room for any wait within what an HTTP date can say.
pub const SECONDS: Range<i64> = 0..7_258_118_400;
/// A simulated history has at most this many versions: each costs a compression of the whole feed.
const RELEASES: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Recorded,
    /// Real versions, whose times are assumed.
    Untimed,
    Simulated,
    Sample,
}

impl Source {
    pub fn caveat(self) -> Option<&'static str> {
        match self {
            Self::Recorded => None,
            Self::Untimed => Some("no times.tsv, so versions are taken to be a day apart"),
            Self::Simulated => Some("simulated from one document, by releasing its items at their dates"),
            Self::Sample => Some("made up, from the demo's blog"),
        }
    }
}

pub struct History {
    pub name: String,
    pub source: Source,
    /// There are at least two, in order of time.
    pub versions: Vec<Version>,
}

impl History {
    pub fn size(&self) -> u64 {
        self.versions.iter().map(|version| version.body.len() as u64).sum()
    }

    pub fn simulate(name: String, body: Bytes) -> Result<Self, String> {
        let document = split(body).map_err(|why| why.to_string())?;
        let parsed = document.parsed.as_ref().map_err(|why| format!("its items cannot be told apart: {why}"))?;
        let date = |item: &feed::Item| item.date().map(Time::whole_second).filter(|it| SECONDS.contains(&it.seconds()));
        let dates: BTreeSet<_> = parsed.items.iter().filter_map(date).collect();
        if dates.len() < 2 {
            return Err("a history can be simulated only from items with at least two different dates".to_owned());
        }
        let release = |(index, &time): (usize, &Time)| {
            let keep: Vec<_> = parsed.items.iter().map(|item| date(item) <= Some(time)).collect();
            Version::new(format!("release {}", index + 1), time, feed::assemble(&document, parsed, &keep, &[]).into())
        };
        let versions = dates.iter().enumerate().skip(dates.len().saturating_sub(RELEASES)).map(release).collect();
        Ok(Self { name, source: Source::Simulated, versions })
    }
}

/// The digests of a feed's items. Items that share an id count as one.
pub type Items = HashMap<ItemId, Vec<Digest>>;

pub enum Content {
    Items(Items),
    /// A feed that cannot be split into items, so a reader needs all of it.
    Unparsed,
    /// Any other document, such as an error page.
    NoFeed,
}

impl Content {
    pub fn of(body: Bytes) -> Self {
        let Ok(document) = split(body) else { return Self::NoFeed };
        if document.parsed.is_err() {
            return Self::Unparsed;
        }
        let mut items = Items::new();
        for item in document.items() {
            items.entry(item.id).or_default().push(Digest::of(document.bytes_of(item)));
        }
        Self::Items(items)
    }

    pub fn items(&self) -> impl Iterator<Item = (&ItemId, &Vec<Digest>)> {
        if let Self::Items(items) = self { Some(items) } else { None }.into_iter().flatten()
    }
}

pub struct Version {
    pub name: String,
    pub time: Time,
    pub body: Bytes,
    pub content: Content,
}

impl Version {
    pub fn new(name: String, time: Time, body: Bytes) -> Self {
        Self { name, time, content: Content::of(body.clone()), body }
    }

    pub fn media(&self) -> &'static str {
        media(&self.body)
    }

    pub fn is_feed(&self) -> bool {
        !matches!(self.content, Content::NoFeed)
    }
}

fn media(body: &[u8]) -> &'static str {
    let first = body.iter().find(|byte| b"<{".contains(byte));
    match first {
        Some(b'{') if memchr::memmem::find(body, b"jsonfeed.org").is_some() => "application/json",
        // With a bare version, only this type shows that it is a feed.
        Some(b'{') => "application/feed+json",
        _ => "application/xml",
    }
}

fn split(body: Bytes) -> Result<Document, feed::Unusable> {
    let media = MediaType::parse(media(&body));
    Document::split(body, media, &[])
}
