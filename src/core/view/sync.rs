//! FeedSync. We only publish, so each item's history is its latest change.

use super::{Entry, EntryBody, Page, Source, View, written_item};
use crate::core::feed::{FittedItem, markup};
use crate::core::history::Removal;
use crate::core::time::Time;

const NAMESPACE: &str = "xmlns:sx=\"http://feedsync.org/2007/feedsync\"";

pub(super) fn page(entries: &[Entry<'_>], links: Vec<(&'static str, String)>, source: &Source<'_>) -> Page {
    let dates = || entries.iter().map(|entry| entry.change.changed_on);
    let bounds = dates().min().zip(dates().max());
    let bounds =
        bounds.map(|(since, until)| format!(" since=\"{}\" until=\"{}\"", markup::date(since), markup::date(until)));
    let everything = source.address.with(&View::Since { date: Time(0), after: None, sync: true }.to_string());
    let sharing = format!(
        "<sx:sharing {NAMESPACE}{}><sx:related link=\"{}\" type=\"complete\"/></sx:sharing>",
        bounds.unwrap_or_default(),
        markup::text(&everything)
    );
    let items: Vec<FittedItem> = entries.iter().flat_map(|entry| synced(entry, source)).collect();
    source.page(entries, links, &sharing, &items)
}

fn synced(entry: &Entry<'_>, source: &Source<'_>) -> Vec<FittedItem> {
    let (id, change) = (format!("{:016x}", entry.id.short()), entry.change);
    let (items, deleted) = match &entry.body {
        EntryBody::Departed(Removal::Withdrawn(name)) => {
            let name = name.as_deref().map_or_else(|| format!("urn:deltafeed:{id}"), str::to_owned);
            (vec![written_item(source, &name, "Deleted", "", change.changed_on)], " deleted=\"true\"")
        }
        _ => (source.items(entry), ""),
    };
    let add = |(at, item): (usize, FittedItem)| {
        // FeedSync data of the origin's own is never replaced.
        if deleted.is_empty() && item.has_element("sx:sync", source.parsed) {
            return item;
        }
        // Items that share an id need a sync id each.
        let twin = if at == 0 { String::new() } else { format!(".{at}") };
        let (updates, when) = (change.updates, markup::date(change.changed_on));
        let sync = format!(
            "<sx:sync {NAMESPACE} id=\"{id}{twin}\" updates=\"{updates}\"{deleted}>\
             <sx:history sequence=\"{updates}\" when=\"{when}\" by=\"deltafeed\"/></sx:sync>"
        );
        item.with_child(&sync, source.parsed)
    };
    items.into_iter().enumerate().map(add).collect()
}
