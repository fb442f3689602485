//! What differs between two versions of a feed, for an operator to read.

use std::collections::HashMap;
use std::fmt;

use serde::Serialize;

use super::excerpt::around_difference;
use super::{Groups, LogHead, Renames, StoredDocument};
use crate::core::feed::{Document, Item, ItemId, encoding_of};
use crate::core::opml::{Diff, List};

/// The log reports churn at this many versions in a row, and again after each `REPORT_EVERY` more.
const FIRST_REPORT: u64 = 4;
const REPORT_EVERY: u64 = 1000;

/// The part of a feed that differs. Where several do, the first of these is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// The same posts have other ids.
    Ids,
    /// Items with the same id have other bytes.
    Items,
    /// Some items have come or gone.
    Selection,
    /// The frame around the items.
    Head,
    Order,
    /// Anything else, and anything in a document that cannot be split.
    Document,
}

/// The first difference between two documents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub part: Part,
    /// An excerpt from each document, on one line, with possible tokens masked. They are equal if only those differ.
    pub earlier: String,
    pub later: String,
}

impl Difference {
    /// Returns `None` if the documents differ only in stamps and in what is ignored, or a new subscription explains it.
    pub fn between(earlier: &Document, later: &Document) -> Option<Self> {
        if earlier.fingerprints().without_ignored == later.fingerprints().without_ignored
            || gains_subscription(earlier, later)
        {
            return None;
        }
        let quote = |part, was: &[u8], is: &[u8]| {
            let [was, is] = [(earlier, was), (later, is)].map(|(document, bytes)| {
                encoding_of(&document.bytes, document.media.charset.as_deref()).decode_with_bom_removal(bytes).0
            });
            around_difference(&was, &is).map(|[earlier, later]| Self { part, earlier, later })
        };
        let of_items = |part, (was, is): (&Item, &Item)| {
            quote(part, &earlier.compared_bytes_of(was), &later.compared_bytes_of(is))
        };
        let is_split = earlier.parsed.is_ok() && later.parsed.is_ok();
        let frame = if is_split { Part::Head } else { Part::Document };
        let media = |document: &Document| {
            format!("{} {}", document.media.essence, document.media.charset.as_deref().unwrap_or_default())
        };
        changed_item(earlier, later)
            .and_then(|(part, pair)| of_items(part, pair))
            .or_else(|| quote(frame, &earlier.compared_frame(), &later.compared_frame()))
            .or_else(|| earlier.items().iter().zip(later.items()).find_map(|pair| of_items(Part::Order, pair)))
            .or_else(|| quote(Part::Document, &earlier.bytes, &later.bytes))
            .or_else(|| quote(Part::Document, media(earlier).as_bytes(), media(later).as_bytes()))
    }
}

/// Whether a list has gained a subscription and kept another, which is as ordinary as a feed's new post.
fn gains_subscription(earlier: &Document, later: &Document) -> bool {
    let read = |document: &Document| {
        document.is_list().then(|| List::read(&document.bytes, document.media.charset.as_deref()).ok())?
    };
    read(earlier).zip(read(later)).is_some_and(|(was, is)| {
        (1..is.subscriptions.len()).contains(&Diff::between(&was.subscriptions, &is.subscriptions).added.len())
    })
}

/// An item of each document that shows how the items differ, apart from their order.
fn changed_item<'a>(earlier: &'a Document, later: &'a Document) -> Option<(Part, (&'a Item, &'a Item))> {
    let (before, after) = (Groups::of(earlier.items()), Groups::of(later.items()));
    let renames = Renames::between(earlier, later);
    let renamed = || later.items().iter().find_map(|is| Some((before.get(renames.former(is.id)?)?.first, is)));
    let edited = || {
        let same_id = after.list.iter().filter_map(|is| Some(before.get(is.first.id)?.items().zip(is.items())));
        same_id.flatten().find(|(was, is)| earlier.digest_of(was) != later.digest_of(is))
    };
    let first_not_in = |document: &'a Document, other: &HashMap<ItemId, usize>| {
        document.items().iter().find(|item| !other.contains_key(&item.id))
    };
    let exchanged = || match (first_not_in(earlier, &after.index), first_not_in(later, &before.index)) {
        (None, None) => None,
        (left, came) => left.or(earlier.items().first()).zip(came.or(later.items().first())),
    };
    let named = |part| move |pair| (part, pair);
    renamed()
        .map(named(Part::Ids))
        .or_else(|| edited().map(named(Part::Items)))
        .or_else(|| exchanged().map(named(Part::Selection)))
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Ids => "the items' ids change",
            Self::Items => "the content of items changes",
            Self::Selection => "items come and go",
            Self::Head => "the feed's head changes",
            Self::Order => "the order of the items changes",
            Self::Document => "the document changes",
        })
    }
}

/// Quotes the excerpts, between backticks.
impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { earlier, later, .. } = self;
        if earlier == later {
            write!(out, "the difference is in `{later}`, where possible tokens are masked")
        } else {
            write!(out, "`{earlier}` became `{later}`")
        }
    }
}

impl LogHead {
    /// The warning for the log, if this version is due one: the feed keeps changing, and new posts don't explain it.
    /// `earlier` is the version before, with its document as it is stored.
    pub fn churn_warning(
        &self,
        earlier: (&Self, &StoredDocument),
        later: &Document,
        ignore: &[String],
    ) -> Option<String> {
        if self.churning % REPORT_EVERY != FIRST_REPORT {
            return None;
        }
        let (head, stored) = earlier;
        let stored = StoredDocument { bytes: head.without_additions(&stored.bytes)?, media: stored.media.clone() };
        let earlier = head.split(stored, ignore).ok()?;
        let difference = Difference::between(&earlier, later)?;
        Some(format!("in {} versions in a row, {}: {difference}", self.churning, difference.part))
    }
}
