//! What was added to an OPML list and removed from it. The journal is stored with each version of the list.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Commit, Contents};
use crate::core::digest::Digest;
use crate::core::feed::Document;
use crate::core::opml::{List, ListedFeed, web_link};
use crate::core::time::Time;

const MAX_EVENTS: usize = 500;
/// A text is cut off after this many characters.
const MAX_TEXT: usize = 300;
/// A URL of more bytes than this is not linked.
const MAX_LINK: usize = 2048;

/// A subscription, as much of it as is shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubscriptionSummary {
    #[serde(rename = "title")]
    pub title: String,
    #[serde(rename = "address")]
    pub address: String,
    #[serde(rename = "folder")]
    pub folder: String,
    /// This and `site` are http or https URLs, and so are safe to link to.
    #[serde(rename = "feed")]
    pub feed: Option<String>,
    #[serde(rename = "site")]
    pub site: Option<String>,
}

/// The addition or removal of one subscription.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// The date of the version that brought it.
    #[serde(rename = "when")]
    pub when: Time,
    #[serde(rename = "is_addition")]
    pub is_addition: bool,
    /// A hash of the subscription's identity.
    #[serde(rename = "subject")]
    pub subject: u64,
    #[serde(rename = "mention")]
    pub subscription: SubscriptionSummary,
}

/// The recent changes of an OPML list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Journal {
    #[serde(rename = "title")]
    pub title: String,
    /// When the title or the events last changed.
    #[serde(rename = "changed")]
    pub changed: Time,
    /// The events, newest first.
    #[serde(rename = "events")]
    pub events: Vec<Event>,
    /// The subscriptions of the last version that could be read.
    #[serde(rename = "listed")]
    listed: BTreeMap<u64, SubscriptionSummary>,
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_TEXT).collect()
}

impl SubscriptionSummary {
    fn of(listed: &ListedFeed) -> Self {
        let link = |written: &str| web_link(written).map(String::from).filter(|link| link.len() <= MAX_LINK);
        Self {
            title: shortened(listed.name()),
            address: link(&listed.url).unwrap_or_else(|| shortened(&listed.url)),
            folder: shortened(&listed.folders.first().map(|path| path.join(" / ")).unwrap_or_default()),
            feed: link(&listed.url),
            site: listed.site.as_deref().and_then(link),
        }
    }
}

impl Journal {
    /// Gives a list's new version its journal. Events from before `keep_from` are dropped.
    pub fn attach(commit: &mut Commit, earlier: Option<&Contents>, document: &Document, keep_from: Time) {
        let mut journal = earlier.filter(|_| !commit.starts_over).and_then(|earlier| earlier.journal.clone());
        if let Ok(list) = List::read(&document.bytes, document.media.charset.as_deref()) {
            journal = Some(Self::after(journal, &list, commit.head.date));
        }
        if let Some(journal) = &mut journal {
            journal.events.retain(|event| event.when >= keep_from);
        }
        // A list has no items that would wait in an anchor.
        (commit.contents.anchor, commit.contents.journal) = (None, journal);
    }

    fn after(earlier: Option<Self>, list: &List, when: Time) -> Self {
        let index = ListedFeed::index(&list.subscriptions);
        let listed: BTreeMap<u64, SubscriptionSummary> =
            index.iter().map(|(id, each)| (Digest::of(id.as_bytes()).short(), SubscriptionSummary::of(each))).collect();
        let title = shortened(&list.title);
        let Some(earlier) = earlier else { return Self { title, changed: when, events: Vec::new(), listed } };
        let mut events = Vec::new();
        for (is_addition, here, there) in [(true, &listed, &earlier.listed), (false, &earlier.listed, &listed)] {
            let lacking = here.iter().filter(|(subject, _)| !there.contains_key(subject));
            events.extend(lacking.map(|(&subject, summary)| Event {
                when,
                is_addition,
                subject,
                subscription: summary.clone(),
            }));
        }
        events.sort_by_cached_key(|event| (!event.is_addition, event.subscription.title.to_lowercase()));
        let changed = if events.is_empty() && title == earlier.title { earlier.changed } else { when };
        events.extend(earlier.events);
        events.truncate(MAX_EVENTS);
        Self { title, changed, events, listed }
    }
}
