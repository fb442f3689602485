//! Recognising a feed by its first kilobytes.

use super::byte_view::ByteView;
use super::xml::prolog::{self, RootSearch};
use crate::core::http::media::MediaType;

/// The root element, or a JSON Feed's first characteristic member, must start within this many bytes.
pub const SNIFF_LIMIT: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sniff {
    /// The body is worth reading whole. Splitting it decides whether it is a feed.
    Likely,
    No,
    /// More bytes would tell.
    Undecided,
}

pub fn sniff(start: &[u8], media: &MediaType) -> Sniff {
    // Fewer bytes don't show whether it is UTF-16.
    if start.len() < 4 {
        return Sniff::Undecided;
    }
    let start = start.get(..SNIFF_LIMIT).unwrap_or(start);
    let text = ByteView::of(start, media.charset.as_deref());
    let view = text.view.trim_start();
    let verdict = match view.bytes().next() {
        // Generators that sort their keys put `version` last.
        Some(b'{')
            if media.suggests_feed()
                || ["jsonfeed.org", "\"feed_url\"", "\"home_page_url\""].iter().any(|sign| view.contains(sign)) =>
        {
            Sniff::Likely
        }
        Some(b'{') => Sniff::Undecided,
        Some(b'[') if media.essence == "application/json" => Sniff::No,
        _ => match prolog::find_root(view) {
            RootSearch::Found(_) => Sniff::Likely,
            RootSearch::Absent => Sniff::No,
            RootSearch::Undecided => Sniff::Undecided,
        },
    };
    if verdict == Sniff::Undecided && start.len() == SNIFF_LIMIT { Sniff::No } else { verdict }
}
