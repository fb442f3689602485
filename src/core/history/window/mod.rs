//! The short window: which of the origin's items a 200 holds under the `window` setting.
//!
//! The log still describes the origin's whole document. This module adds when each item arrived and when it left the
//! window, from which `catch_up` makes the document that is sent.

mod advance;

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use advance::first_window;
pub(super) use advance::{advance, describe};

use super::{LogHead, Seq};
use crate::core::feed::{ItemId, ParsedFeed};
use crate::core::http::tag::Tag;
use crate::core::time::Time;

/// The settings `window` and `window_items`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowSize {
    #[serde(rename = "span")]
    pub span: Duration,
    #[serde(rename = "items")]
    pub items: usize,
}

/// Why the window does less for a feed than the operator may expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum WindowLimit {
    #[error("it cuts nothing from a podcast, since directories drop absent episodes")]
    #[serde(rename = "Podcast")]
    Podcast,
    #[error("it cuts nothing from a feed that is marked fh:complete")]
    #[serde(rename = "Complete")]
    Complete,
    #[error("no item stays in the feed that long, so readers without validators get none that has scrolled off")]
    #[serde(rename = "Busy")]
    Busy,
    #[error("it holds items that have scrolled off, so for a while readers get more than the origin sends")]
    #[serde(rename = "Burst")]
    Burst,
}

/// What a version's head says of the window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    #[serde(rename = "size")]
    pub(super) size: WindowSize,
    /// The date of the oldest item that the feed had when the window began.
    #[serde(rename = "oldest")]
    oldest: Option<Time>,
    /// The newest arrival in the last version in which an item had outlasted the window.
    #[serde(rename = "outlasted")]
    outlasted: Option<Time>,
    #[serde(rename = "limit")]
    pub limit: Option<WindowLimit>,
    /// It is `None` if the window holds just the origin's document.
    #[serde(rename = "short")]
    pub short: Option<ShortFeed>,
}

/// The document that the window makes of a version. Several versions in a row may have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShortFeed {
    /// A hash of its content. It is the upper half of each such version's tag, so that a 304 needs no look-up.
    #[serde(rename = "fingerprint")]
    fingerprint: u32,
    /// The date of the first such version.
    #[serde(rename = "date")]
    pub date: Time,
    #[serde(rename = "burst")]
    burst: Option<Burst>,
}

/// The items that have scrolled off the origin's feed, but not yet left the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Burst {
    /// The last version that had none of them.
    #[serde(rename = "after")]
    after: Seq,
    /// By then every reader that polls once per window has them, so a feed that falls silent doesn't stay long.
    #[serde(rename = "until")]
    until: Time,
}

impl ShortFeed {
    /// While the window holds items that have scrolled off, gives the last version that had none of them.
    pub fn before_burst(&self, now: Time) -> Option<Seq> {
        self.burst.filter(|burst| now <= burst.until).map(|burst| burst.after)
    }

    /// Whether the tag is that of a version with this very window.
    pub fn is_named_by(&self, tag: Tag) -> bool {
        self.tag(tag) == tag
    }

    fn tag(&self, of_version: Tag) -> Tag {
        Tag(u64::from(self.fingerprint) << 32 | u64::from(of_version.0 as u32))
    }
}

/// What the window knows of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowEntry {
    /// The item's `ItemId::short`.
    pub id: u64,
    pub arrival: Time,
    /// The last version that changed it while it was in the window. Readers with an earlier one lack it.
    pub changed: Seq,
    /// The version in which it left the window.
    pub left: Option<Seq>,
    /// It had scrolled off a busy feed, and arrived anew with its return. It stays only while the origin has it.
    pub has_returned: bool,
}

/// A version's entries, by item.
pub struct WindowIndex(HashMap<u64, WindowEntry>);

impl WindowIndex {
    pub fn of(entries: &[WindowEntry]) -> Self {
        Self(entries.iter().map(|entry| (entry.id, *entry)).collect())
    }

    pub fn holds(&self, id: ItemId) -> bool {
        self.0.get(&id.short()).is_some_and(|entry| entry.left.is_none())
    }

    /// Gives the entry of an item that has left the window.
    pub fn outside(&self, id: ItemId) -> Option<&WindowEntry> {
        self.0.get(&id.short()).filter(|entry| entry.left.is_some())
    }

    /// Says for each of a document's items whether a 200 has it.
    pub fn keep(&self, parsed: &ParsedFeed) -> Vec<bool> {
        parsed.items.iter().map(|item| self.outside(item.id).is_none()).collect()
    }
}

impl LogHead {
    pub fn short_feed(&self) -> Option<ShortFeed> {
        self.window.as_ref()?.short
    }

    pub fn window_limit(&self) -> Option<WindowLimit> {
        self.window.as_ref()?.limit
    }

    /// Under a short feed, the tag's upper half gives way to that feed's fingerprint.
    pub(super) fn set_tag(&mut self, tag: Tag) {
        self.tag = self.short_feed().map_or(tag, |short| short.tag(tag));
    }

    pub(super) fn window_fingerprint(&self) -> Option<u32> {
        self.short_feed().map(|short| short.fingerprint)
    }
}
