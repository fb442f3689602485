//! The change log of one feed: what a fetched document changes in it, and what a reader lacks.
//!
//! `advance` turns a fetched document into a `Commit`, which a store applies, and `delta` makes a reader's document
//! from the log. An item is live while the feed has it. After that it has departed: either it scrolled off, pushed out
//! by newer items, or the publisher withdrew it.

mod additions;
mod advance;
mod catch_up;
mod compare;
mod delta;
mod departure;
mod difference;
mod excerpt;
mod item;
mod journal;
mod pins;
mod renames;
mod retraction;
mod returns;
mod rhythm;
mod window;
mod withdrawals;

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use additions::{Hints, Polling, Push};
pub use advance::{Previous, Rules, advance, needs_commit};
pub use catch_up::{CatchUpRange, catch_up};
pub use compare::{Tombstones, older_page};
pub use delta::{Delta, DeltaRange, delta, page_stop, subset};
pub use difference::{Difference, Part};
pub use item::{ChangePosition, ChangeRecord, Departed, DepartedRecord, Live, Removal};
pub use journal::{Event, Journal};
pub use renames::Renames;
pub use retraction::Retraction;
pub use returns::Return;
pub use rhythm::PostingHistory;
pub use window::{ShortFeed, WindowEntry, WindowIndex, WindowSize, first_window};

use crate::core::digest::Digest;
use crate::core::feed::{Document, Fingerprints, Flaw, Format, Item, ItemId, Opaque, PublisherHints, Span, Unusable};
use crate::core::http::media::MediaType;
use crate::core::http::tag::Tag;
use crate::core::time::Time;

/// A version's place in its feed's log, from 1.
pub type Seq = u64;

/// Identifies a version to a store. The number alone is not enough, since a store that has lost its latest versions
/// gives their numbers to others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VersionId {
    pub seq: Seq,
    pub date: Time,
}

impl LogHead {
    pub fn version_id(&self) -> VersionId {
        VersionId { seq: self.seq, date: self.date }
    }

    /// Splits this version's document, unless it was found opaque: it may have had too many items for the memory.
    pub fn split(
        &self,
        StoredDocument { bytes, media }: StoredDocument,
        ignore: &[String],
    ) -> Result<Document, Unusable> {
        match self.opaque {
            Some(why) => Ok(Document { bytes, media, parsed: Err(why) }),
            None => Document::split(bytes, media, ignore),
        }
    }
}

/// How long a change in an ignored element is held back: a day, less time for a fetch to find it.
pub const HOLD_BACK: Duration = Duration::from_secs(23 * 3600);

/// How a reader names the version that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Validator {
    Tag(Tag),
    Date(Time),
}

/// A fault of a version, because of which a reader may have kept its tag but not its items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Defect {
    #[serde(rename = "Flaw")]
    Flaw(Flaw),
    #[serde(rename = "Opaque")]
    Opaque,
    #[serde(rename = "Empty")]
    Empty,
}

/// The current version: enough for a 304, and to tell whether a fetched document is news.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogHead {
    #[serde(rename = "seq")]
    pub seq: Seq,
    #[serde(rename = "tag")]
    pub tag: Tag,
    #[serde(rename = "date")]
    pub date: Time,
    #[serde(rename = "media")]
    pub media: MediaType,
    /// The hashes of the origin's document.
    #[serde(rename = "marks")]
    pub fingerprints: Fingerprints,
    /// The hash of the served document, which is the origin's with the additions put in.
    #[serde(rename = "body")]
    pub body: Digest,
    /// Where the additions stand in the served document.
    #[serde(rename = "added")]
    pub added: Span,
    #[serde(rename = "additions")]
    additions: additions::Additions,
    #[serde(rename = "rhythm")]
    rhythm: rhythm::PostingHistory,
    /// The polling hints and hubs that the origin's document has itself.
    #[serde(rename = "own")]
    own: PublisherHints,
    /// It is `None` for an opaque document, which cannot be split into items.
    #[serde(rename = "format")]
    format: Option<Format>,
    /// An item arrived, was edited or was withdrawn in this version, which is not the first.
    #[serde(rename = "changes_items")]
    pub changes_items: bool,
    /// The value that `Rules::filled` had when this version was made.
    #[serde(rename = "filled")]
    pub filled: Option<bool>,
    /// The archive page on which new items go. Those before it are finished.
    #[serde(rename = "open_page")]
    pub open_page: i64,
    /// The date of the log's first version.
    #[serde(rename = "born")]
    pub first_date: Time,
    #[serde(rename = "opaque")]
    pub opaque: Option<Opaque>,
    /// The document is only ever sent whole, as it is marked `fh:complete` or is an OPML list.
    #[serde(rename = "complete")]
    pub complete: bool,
    /// The document is an OPML list, and not a feed.
    #[serde(rename = "is_list", default)]
    pub is_list: bool,
    /// Each fault comes with the version in which it began.
    #[serde(rename = "blemishes")]
    defects: Vec<(Defect, Seq)>,
    /// The feed has no items, but those it had are not yet taken as withdrawn.
    #[serde(rename = "empty_since")]
    empty_since: Option<Time>,
    /// When changes in ignored elements were last passed on to readers.
    #[serde(rename = "renewed")]
    renewed: Time,
    /// Some item has a change in an ignored element that readers have not been sent.
    #[serde(rename = "holds_back")]
    holds_back: bool,
    /// The origin changes the order of its items, so their places in the stored document say nothing.
    #[serde(rename = "shuffles", default)]
    shuffles: bool,
    /// How many versions in a row, up to this one, [look like churn](ChangeSummary::looks_like_churn).
    #[serde(rename = "churning", default)]
    churning: u64,
    /// The pinned posts of the last document that had items.
    #[serde(rename = "pins", default)]
    pins: pins::Pins,
    /// It is `None` without the `window` setting.
    #[serde(rename = "window", default)]
    window: Option<window::Window>,
}

/// A document as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredDocument {
    pub bytes: bytes::Bytes,
    pub media: MediaType,
}

impl From<&Document> for StoredDocument {
    fn from(document: &Document) -> Self {
        Self { bytes: document.bytes.clone(), media: document.media.clone() }
    }
}

/// The large parts of the current version. Live items' bytes are kept only inside their document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    pub document: StoredDocument,
    /// The last document that had items. It is kept only while the current one is opaque or empty.
    pub anchor: Option<StoredDocument>,
    /// What has changed in an OPML list. It is `None` for a feed, and until a version of the list could be read.
    pub journal: Option<Journal>,
    pub live: Vec<Live>,
    /// Under `window`, an entry for each live item in their order, and then for some that have departed.
    pub window: Vec<WindowEntry>,
    pub returns: Vec<Return>,
}

/// One atomic step of a log.
#[derive(Debug)]
pub struct Commit {
    /// The version that this one follows. The commit fails if that is no longer the current one.
    pub follows: Option<VersionId>,
    /// Another feed has taken the URL: earlier versions and items are forgotten.
    pub starts_over: bool,
    pub at: Time,
    pub head: LogHead,
    pub contents: Contents,
    /// The items that left or were withdrawn in this version, newest first.
    pub departed: Vec<Departed>,
    /// Ids that had departed, and are live again.
    pub returned: Vec<ItemId>,
    /// The earlier withdrawals that the return of those items puts in doubt.
    pub retractions: Vec<Retraction>,
    /// Readers whose base is this version or a later one get again what has scrolled off since.
    pub resend_from: Option<Seq>,
    pub summary: ChangeSummary,
}

/// How many items a version has, and what became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChangeSummary {
    pub items: usize,
    pub arrived: usize,
    /// A post that has a new id counts here, and neither as arrived nor as withdrawn.
    pub edited: usize,
    pub scrolled_off: usize,
    pub withdrawn: usize,
    /// No item is shared with the version before, so some may have passed unseen.
    pub gap: bool,
    /// The date of the oldest item.
    pub oldest: Option<Time>,
}

impl ChangeSummary {
    /// Whether a new post doesn't explain the version: none arrived, or most items were edited too, or none stayed.
    pub fn looks_like_churn(&self) -> bool {
        self.arrived == 0 || self.edited * 2 > self.items || self.gap
    }
}

/// A document's items by id, in order of first appearance. Items that share an id move as one.
struct Groups<'a> {
    list: Vec<Group<'a>>,
    index: HashMap<ItemId, usize>,
}

struct Group<'a> {
    first: &'a Item,
    others: Vec<&'a Item>,
}

impl<'a> Group<'a> {
    fn items(&self) -> impl Iterator<Item = &'a Item> {
        std::iter::once(self.first).chain(self.others.iter().copied())
    }

    fn digests(&self, document: &Document) -> impl Iterator<Item = Digest> {
        self.items().map(|item| document.digest_of(item))
    }
}

impl<'a> Groups<'a> {
    fn of(items: &'a [Item]) -> Self {
        let mut groups = Self { list: Vec::with_capacity(items.len()), index: HashMap::with_capacity(items.len()) };
        for item in items {
            let at = *groups.index.entry(item.id).or_insert(groups.list.len());
            match groups.list.get_mut(at) {
                Some(group) => group.others.push(item),
                None => groups.list.push(Group { first: item, others: Vec::new() }),
            }
        }
        groups
    }

    fn get(&self, id: ItemId) -> Option<&Group<'a>> {
        self.index.get(&id).map(|&at| &self.list[at])
    }

    fn firsts(&self) -> Vec<&'a Item> {
        self.list.iter().map(|group| group.first).collect()
    }
}

fn by_id(live: &[Live]) -> HashMap<ItemId, Live> {
    live.iter().map(|entry| (entry.id, *entry)).collect()
}
