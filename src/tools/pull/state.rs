//! What a folder remembers between polls.

use std::collections::{BTreeMap, BTreeSet};

use http::header::{ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};

use super::Via;
use super::schedule::PollHints;
use crate::core::digest::Digest;
use crate::core::feed::{DetachedItem, Format, ItemId};
use crate::core::http::media::MediaType;
use crate::core::time::Time;

pub const VERSION: u64 = 1;

/// A hash in hexadecimal. Files are named by these, so a feed cannot choose a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ItemKey(String);

impl ItemKey {
    pub fn of(bytes: &[u8]) -> Self {
        ItemId(Digest::of(bytes)).into()
    }

    /// The keys of the first, second and further items that share this id.
    pub fn duplicates(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |key| Some(Self::of(format!("\0{}", key.0).as_bytes())))
    }

    pub fn id(&self) -> ItemId {
        ItemId(Digest(u128::from_str_radix(&self.0, 16).unwrap_or_default()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<ItemId> for ItemKey {
    fn from(id: ItemId) -> Self {
        Self(format!("{:032x}", id.0.0))
    }
}

impl TryFrom<String> for ItemKey {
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
    #[serde(rename = "version")]
    pub version: u64,
    /// The URL as the user first gave it.
    #[serde(rename = "url")]
    pub url: String,
    /// Where the feed is, if it has moved or `url` is a page that names it.
    #[serde(rename = "location")]
    pub location: Option<String>,
    #[serde(rename = "gone")]
    pub gone: bool,
    /// A JSON Feed has said that it will not change again.
    #[serde(rename = "expired")]
    pub expired: bool,
    /// The last poll that succeeded.
    #[serde(rename = "polled")]
    pub last_poll: Option<Time>,
    /// When a new post was last found.
    #[serde(rename = "news")]
    pub last_new_item: Option<Time>,
    #[serde(rename = "retry_at")]
    pub retry_at: Option<Time>,
    #[serde(rename = "hints")]
    pub hints: PollHints,
    #[serde(rename = "frame")]
    pub frame: Option<Frame>,
    /// The visible files may lag behind this state.
    #[serde(rename = "unpublished")]
    pub unpublished: bool,
    #[serde(rename = "progress")]
    pub progress: Progress,
    #[serde(rename = "items")]
    pub items: BTreeMap<ItemKey, Entry>,
}

/// The latest document, whose frame the merged feed uses.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    #[serde(rename = "content")]
    pub content: ItemKey,
    #[serde(rename = "media")]
    pub media: MediaType,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    #[serde(rename = "name")]
    pub name: Option<String>,
    #[serde(rename = "title")]
    pub title: String,
    #[serde(rename = "date")]
    pub date: Option<Time>,
    /// Orders items without dates: the higher, the newer.
    #[serde(rename = "rank")]
    pub rank: i64,
    #[serde(rename = "format")]
    pub format: Format,
    #[serde(rename = "content")]
    pub content: ItemKey,
    #[serde(rename = "loose")]
    pub detached: DetachedItem,
    /// FeedSync's id and count of updates.
    #[serde(rename = "sync")]
    pub sync: Option<(String, u64)>,
}

impl Entry {
    pub fn file(&self, key: &ItemKey) -> String {
        format!("{}.{}", key.as_str(), extension(self.format))
    }
}

/// How far we have read. Forgetting it costs bytes, and nothing else.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    #[serde(rename = "via")]
    pub via: Via,
    #[serde(rename = "validators")]
    pub validators: Validators,
    /// The whole document that `validators` name, if we hold it.
    #[serde(rename = "base")]
    pub base: Option<ItemKey>,
    /// Whether the server has deltafeed's views; `None` until we have asked.
    #[serde(rename = "views")]
    pub views: Option<bool>,
    /// The copy has every change before this Unix time, by the server's clock.
    #[serde(rename = "since")]
    pub since: i64,
    /// The page at which a walk through a view was cut short.
    #[serde(rename = "resume")]
    pub resume: Option<String>,
    /// The last page of a view, which an idle feed is asked for again.
    #[serde(rename = "last_view")]
    pub last_view: Option<(String, Validators)>,
    /// The page at which a walk through a paged feed was cut short.
    #[serde(rename = "older")]
    pub older: Option<String>,
    /// Whether the pages before `older` are all in the copy. It is false until the first walk, and while a gap awaits one.
    #[serde(rename = "paged")]
    pub paged: bool,
    /// FeedSync's `until`, once we have had the complete feed.
    #[serde(rename = "synced_until")]
    pub synced_until: Option<String>,
    #[serde(rename = "archives")]
    pub archives: BTreeMap<String, Archive>,
    /// Items that the archives no longer keep, but that were not withdrawn.
    #[serde(rename = "outlived")]
    pub past_retention: BTreeSet<ItemKey>,
    #[serde(rename = "listed")]
    pub listed: BTreeMap<String, IndexEntry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Archive {
    /// Validators are kept only for a page that can change, as deltafeed's do.
    #[serde(rename = "validators")]
    pub validators: Option<Validators>,
    #[serde(rename = "previous")]
    pub previous: Option<String>,
    #[serde(rename = "items")]
    pub items: Vec<ItemKey>,
}

/// What a reference in an index led to.
#[derive(Clone, Serialize, Deserialize)]
pub struct IndexEntry {
    #[serde(rename = "checksum")]
    pub checksum: String,
    #[serde(rename = "items")]
    pub items: Vec<ItemKey>,
    /// The copy did not have these items before the index listed them.
    #[serde(rename = "brought")]
    pub added_by_index: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Validators {
    #[serde(rename = "tag")]
    tag: Option<String>,
    #[serde(rename = "date")]
    date: Option<String>,
}

impl Validators {
    pub fn of(answer: &HeaderMap) -> Self {
        let [tag, date] = [ETAG, LAST_MODIFIED].map(|name| crate::core::http::text(answer, &name).map(str::to_owned));
        Self { tag, date }
    }

    pub fn conditions(&self) -> HeaderMap {
        // An ETag overrules a date (RFC 9110 §13.1.3), and deltafeed omits `Last-Modified` for a reader that has it.
        let condition = self.tag.as_ref().map(|tag| (IF_NONE_MATCH, tag));
        let condition = condition.or(self.date.as_ref().map(|date| (IF_MODIFIED_SINCE, date)));
        condition.and_then(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?))).into_iter().collect()
    }
}
