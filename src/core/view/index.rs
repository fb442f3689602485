//! RSS Index: a checksum and a reference in place of each item.

use super::{Page, Source, View, written_item};
use crate::core::digest::Hasher;
use crate::core::feed::markup;

pub(super) fn page(source: &Source<'_>) -> Page {
    let mut entries = source.entries(|_| true);
    entries.reverse();
    let mut references = String::new();
    for entry in &entries {
        let mut hasher = Hasher::default();
        for item in source.items(entry) {
            hasher.field(&item.bytes);
        }
        let target = source.address.with(&View::Item(entry.id.short()).to_string());
        // The proposal names no namespace.
        references += &format!(
            "<rssi:item xmlns:rssi=\"urn:deltafeed:rss-index\" checksum=\"{:08x}\" ref=\"{}\"/>",
            hasher.finish().short() as u32,
            markup::text(&target)
        );
    }
    let name = source.address.with(&View::Index.to_string());
    let advice = format!("Subscribe to {} instead.", source.address.0);
    let fallback = written_item(source, &name, "This is an RSS Index", &advice, source.head.first_date);
    source.page(&entries, Vec::new(), &references, &[fallback])
}
