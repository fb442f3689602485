//! What was added to an OPML list and removed from it. The journal is stored with each version of the list.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Commit, Contents};
use crate::core::digest::Digest;
use crate::core::feed::Document;
use crate::core::opml::{List, Listed, web_link};

use crate::core::time::Time;

const MOST_EVENTS: usize = 500;
/// In characters; the rest is cut off.
const LONGEST_TEXT: usize = 300;
/// In bytes; a longer one is not linked.
const LONGEST_LINK: usize = 2048;

/// A subscription, as much of it as is shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mention {
    pub title: String,
    pub address: String,
    pub folder: String,
    /// These two are http or https.
    pub feed: Option<String>,
    pub site: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// The date of the version that brought it.
    pub when: Time,
    pub is_addition: bool,
    /// A hash of the subscription's identity.
    pub subject: u64,
    pub mention: Mention,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Journal {
    pub title: String,
    /// When the title or the events last changed.
    pub changed: Time,
    /// Newest first.
    pub events: Vec<Event>,
    /// As of the last version that could be read.
    listed: BTreeMap<u64, Mention>,
}

fn shortened(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect()
}

impl Mention {
    fn of(listed: &Listed) -> Self {
        let link = |written: &str| web_link(written).map(String::from).filter(|link| link.len() <= LONGEST_LINK);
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
    pub fn carry_on(commit: &mut Commit, earlier: Option<&Contents>, document: &Document, keep_from: Time) {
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
        let index = Listed::index(&list.subscriptions);
        let listed: BTreeMap<u64, Mention> =
            index.iter().map(|(id, each)| (Digest::of(id.as_bytes()).short(), Mention::of(each))).collect();
        let title = shortened(&list.title);
        let Some(earlier) = earlier else { return Self { title, changed: when, events: Vec::new(), listed } };
        let mut events = Vec::new();
        for (is_addition, here, there) in [(true, &listed, &earlier.listed), (false, &earlier.listed, &listed)] {
            let lacking = here.iter().filter(|(subject, _)| !there.contains_key(subject));
            events.extend(lacking.map(|(&subject, mention)| Event {
                when,
                is_addition,
                subject,
                mention: mention.clone(),
            }));
        }
        events.sort_by_cached_key(|event| (!event.is_addition, event.mention.title.to_lowercase()));
        let changed = if events.is_empty() && title == earlier.title { earlier.changed } else { when };
        events.extend(earlier.events);
        events.truncate(MOST_EVENTS);
        Self { title, changed, events, listed }
    }
}
