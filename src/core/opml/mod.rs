//! OPML subscription lists: reading them as real programs write them, comparing them and merging them.

mod diff;
mod edit;
mod entities;
mod identity;
mod merge;
mod scan;
#[cfg(test)]
mod tests;
mod tree;

use serde::{Deserialize, Serialize};

pub use diff::{Changed, Diff, ListedFeed};
pub use edit::write;
pub use identity::{identity, web_link};
pub use merge::{MergeBase, Merged, merge};

use crate::core::feed::{SNIFF_LIMIT, credible_label, list_root};
use crate::core::text::decode;
use tree::Tree;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is empty, so not an OPML list")]
    Empty,
    #[error("it is not an OPML list: it does not start with an <opml> element")]
    NotOpml,
    #[error("the list is cut short: it has no </opml>")]
    CutShort,
    #[error("the list has no <body>")]
    NoBody,
    #[error("the tag on line {0} lacks a closing quote or bracket")]
    Broken(usize),
    #[error("the list goes on after </opml>, on line {0}")]
    GoesOn(usize),
    #[error("the list has too many elements, or folders that are nested too deeply")]
    TooComplex,
    #[error("it mixes character encodings, so a change could damage it; save it as UTF-8")]
    MixedEncoding,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subscription {
    /// The address is kept as it is written, so it need not be a URL that can be fetched.
    #[serde(rename = "url")]
    pub url: String,
    #[serde(rename = "site")]
    pub site: Option<String>,
    #[serde(rename = "title")]
    pub title: String,
    /// The enclosing folders, outermost first.
    #[serde(rename = "folders")]
    pub folders: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct List {
    pub title: String,
    /// The feeds in the file's order. A feed that stands in two folders is here twice.
    pub subscriptions: Vec<Subscription>,
}

impl List {
    /// `charset` is that of the `Content-Type`, if there was one.
    pub fn read(bytes: &[u8], charset: Option<&str>) -> Result<Self, Error> {
        let decoded = decode(bytes, credible_label(bytes, charset));
        let tree = Tree::read(&decoded)?;
        Ok(Self { subscriptions: tree.subscriptions().map(|(_, each)| each).collect(), title: tree.title })
    }
}

/// Whether a file that starts like this is meant as OPML.
pub fn looks_like(bytes: &[u8]) -> bool {
    let start = bytes.get(..2 * SNIFF_LIMIT).unwrap_or(bytes);
    list_root(&decode(start, credible_label(start, None))).is_some()
}
