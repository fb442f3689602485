//! The successive versions of one feed.

use std::collections::HashMap;

use bytes::Bytes;
use serde::Serialize;

use crate::core::digest::Digest;
use crate::core::feed::{self, Document, ItemId};
use crate::core::http::media::MediaType;
use crate::core::time::Time;
use crate::tools::releases::Releases;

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
            Self::Simulated => Some("simulated from one document, by releasing its newest items at its present pace"),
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

    /// `now` is when the feed was fetched, if that is known.
    pub fn simulate(name: String, body: Bytes, now: Option<Time>) -> Result<Self, String> {
        let document = split(body).map_err(|why| why.to_string())?;
        let parsed = document.parsed.as_ref().map_err(|why| format!("its items cannot be told apart: {why}"))?;
        let releases = Releases::of(&parsed.items, now)
            .ok_or("a history can be simulated only from items with at least two different dates")?;
        let version = |release: usize| {
            let body = feed::assemble(&document, parsed, &releases.shown(release), &[]);
            Version::new(format!("release {}", release + 1), releases.time(release), body.into())
        };
        let versions = (0..=releases.count()).map(version).collect();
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
