//! What a folder remembers between polls.

use std::collections::{BTreeMap, BTreeSet};

use http::header::{ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};

use super::Via;
use super::pace::Hints;
use crate::core::digest::Digest;
use crate::core::feed::{DetachedItem, Format, ItemId};
use crate::core::http::media::MediaType;
use crate::core::time::Time;

pub const VERSION: u64 = 1;

/// A hash in hexadecimal. Every file that a feed causes is named by one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Key(String);

impl Key {
    pub fn of(bytes: &[u8]) -> Self {
        ItemId(Digest::of(bytes)).into()
    }

    /// The keys of the first, second and further items that share this id.
    pub fn family(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |key| Some(Self::of(format!("\0{}", key.0).as_bytes())))
    }

    pub fn id(&self) -> ItemId {
        ItemId(Digest(u128::from_str_radix(&self.0, 16).unwrap_or_default()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<ItemId> for Key {
    fn from(id: ItemId) -> Self {
        Self(format!("{:032x}", id.0.0))
    }
}

impl TryFrom<String> for Key {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_hash = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_hash { Ok(Self(text)) } else { Err("not a hash") }
    }
}

pub fn extension(format: Format) -> &'static str {
    if format == Format::Json { "json" } else { "xml" }
}

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    pub version: u64,
    /// As the user first gave it.
    pub url: String,
    /// Where the feed has moved to.
    pub location: Option<String>,
    pub gone: bool,
    /// A JSON Feed's word that it will not change again.
    pub expired: bool,
    /// The last poll that succeeded.
    pub polled: Option<Time>,
    /// When a new post was last found.
    pub news: Option<Time>,
    pub retry_at: Option<Time>,
    pub hints: Hints,
    pub frame: Option<Frame>,
    /// The visible files may lag behind this state.
    pub unpublished: bool,
    pub progress: Progress,
    pub items: BTreeMap<Key, Entry>,
}

/// The latest document, in which the merged feed is set.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub content: Key,
    pub media: MediaType,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub name: Option<String>,
    pub title: String,
    pub date: Option<Time>,
    /// Orders items without dates: the higher, the newer.
    pub rank: i64,
    pub format: Format,
    pub content: Key,
    pub loose: DetachedItem,
    /// FeedSync's id and count of updates.
    pub sync: Option<(String, u64)>,
}

impl Entry {
    pub fn file(&self, key: &Key) -> String {
        format!("{}.{}", key.as_str(), extension(self.format))
    }
}

/// How far we have read. Forgetting it costs bytes, and nothing else.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    pub via: Via,
    pub validators: Validators,
    /// The whole document that `validators` name, if we hold it.
    pub base: Option<Key>,
    /// Whether the server has deltafeed's views; `None` until we have asked.
    pub views: Option<bool>,
    /// We have every change before this second of the server's.
    pub since: i64,
    /// The page at which a walk through a view was cut short.
    pub resume: Option<String>,
    /// The last page of a view, which an idle feed is asked for again.
    pub last_view: Option<(String, Validators)>,
    /// The page at which a walk through a paged feed was cut short.
    pub older: Option<String>,
    /// Whether such a walk has ever been started.
    pub paged: bool,
    /// FeedSync's `until`, once we have had the complete feed.
    pub synced_until: Option<String>,
    pub archives: BTreeMap<String, Archive>,
    /// Items that the archives no longer keep, but that were not withdrawn.
    pub outlived: BTreeSet<Key>,
    pub listed: BTreeMap<String, Listed>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Archive {
    /// Only for a page that can change, as deltafeed's do.
    pub validators: Option<Validators>,
    pub previous: Option<String>,
    pub items: Vec<Key>,
}

/// What a reference in an index led to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Listed {
    pub checksum: String,
    pub items: Vec<Key>,
    /// The copy did not have it before.
    pub brought: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Validators {
    tag: Option<String>,
    date: Option<String>,
}

impl Validators {
    pub fn of(answer: &HeaderMap) -> Self {
        let [tag, date] = [ETAG, LAST_MODIFIED].map(|name| crate::core::http::text(answer, &name).map(str::to_owned));
        Self { tag, date }
    }

    pub fn conditions(&self) -> HeaderMap {
        // A tag overrules a date, and deltafeed leaves `Last-Modified` off for one who already has it.
        let condition = self.tag.as_ref().map(|tag| (IF_NONE_MATCH, tag));
        let condition = condition.or(self.date.as_ref().map(|date| (IF_MODIFIED_SINCE, date)));
        condition.and_then(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?))).into_iter().collect()
    }
}
