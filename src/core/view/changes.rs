//! An OPML list's additions and removals, as an Atom feed.

use super::{FeedUrl, View};
use crate::core::digest::Hasher;
use crate::core::feed::markup::{date, text};
use crate::core::history::{Event, Journal};
use crate::core::time::Time;

pub const CHANGES_TYPE: &str = "application/atom+xml; charset=utf-8";

/// `born` is when the list was first seen.
pub fn changes(journal: &Journal, address: &FeedUrl, first_date: Time) -> Vec<u8> {
    let (own, list) = (address.with(&View::Changes.to_string()), address.0.as_str());
    let name = text(if journal.title.is_empty() { list } else { &journal.title });
    let entries: String = journal.events.iter().map(|event| entry(event, list)).collect();
    let (own, list, updated, first_date) = (text(&own), text(list), date(journal.changed), date(first_date));
    format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<feed xmlns=\"http://www.w3.org/2005/Atom\">\n\
         <id>{own}</id>\n<title type=\"text\">Changes to {name}</title>\n\
         <subtitle type=\"text\">The latest additions and removals. This list is watched since {first_date}.</subtitle>\n\
         <updated>{updated}</updated>\n<author><name>{name}</name></author>\n\
         <link rel=\"self\" href=\"{own}\"/>\n<link rel=\"via\" type=\"text/x-opml\" href=\"{list}\"/>\n{entries}</feed>\n"
    )
    .into_bytes()
}

fn entry(event: &Event, list: &str) -> String {
    let Event { when, is_addition, subject, subscription } = event;
    // No two versions of a list share a date, so a feed that is added again gets a new entry.
    let id = Hasher::default().field(list).number(when.0.cast_unsigned()).number(*subject).finish().0;
    let (verb, term) = if *is_addition { ("Added", "added") } else { ("Removed", "removed") };
    let links = [
        ("alternate", subscription.site.as_ref().or(subscription.feed.as_ref())),
        ("related", subscription.feed.as_ref()),
    ];
    let links: String = links
        .iter()
        .filter_map(|(relation, target)| {
            Some(format!("<link rel=\"{relation}\" href=\"{}\"/>", text(target.as_ref()?)))
        })
        .collect();
    let folder =
        if subscription.folder.is_empty() { String::new() } else { format!(" (in {})", text(&subscription.folder)) };
    format!(
        "<entry><id>urn:deltafeed:change:{id:032x}</id><title type=\"text\">{verb}: {}</title><updated>{}</updated>\
         <category term=\"{term}\"/>{links}<content type=\"text\">{}{folder}</content></entry>\n",
        text(&subscription.title),
        date(*when),
        text(&subscription.address)
    )
}
