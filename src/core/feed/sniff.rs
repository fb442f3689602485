//! Recognising a feed by its first kilobytes.

use super::text::Text;
use super::xml::prolog::{self, Search};
use crate::core::http::media::MediaType;

/// The root element, or a JSON Feed's first telling member, must start within this many bytes.
pub const SNIFF_LIMIT: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sniff {
    /// Worth reading whole; splitting has the last word.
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
    let text = Text::of(start, media.charset.as_deref());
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
            Search::Found(_) => Sniff::Likely,
            Search::Absent => Sniff::No,
            Search::Undecided => Sniff::Undecided,
        },
    };
    if verdict == Sniff::Undecided && start.len() == SNIFF_LIMIT { Sniff::No } else { verdict }
}
