//! One page of RSS Parrot's listing.

use html5gum::{StartTag, Token, Tokenizer};
use url::Url;

use super::list::Entry;
use super::text::tidy;
use crate::core::page::attribute;

#[derive(Default)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// The highest page number that the pager links to; `None` without a pager.
    pub last_page: Option<u32>,
}

#[derive(PartialEq)]
enum Within {
    Feed,
    Pager,
    Neither,
}

pub fn page_number(url: &Url) -> u32 {
    url.query_pairs().find(|(name, _)| name == "page").and_then(|(_, number)| number.parse().ok()).unwrap_or(0)
}

pub fn page_url(listing: &Url, number: u32) -> Url {
    let mut url = listing.clone();
    let others = listing.query_pairs().filter(|(name, _)| name != "page");
    url.query_pairs_mut().clear().extend_pairs(others).append_pair("page", &number.to_string());
    url
}

impl Listing {
    /// `None` if the page has neither feeds nor a pager.
    pub fn read(html: &str, url: &Url) -> Option<Self> {
        let (mut listing, mut within) = (Self::default(), Within::Neither);
        // The element whose text is wanted, and that text so far.
        let mut field: Option<(StartTag<()>, String)> = None;
        for token in Tokenizer::new(html).flatten() {
            match token {
                Token::StartTag(tag) => match &tag.name[..] {
                    b"article" if has_class(&tag, "feed") => {
                        within = Within::Feed;
                        listing.entries.push(Entry::default());
                    }
                    b"nav" if has_class(&tag, "pager") => within = Within::Pager,
                    b"a" if within == Within::Pager => {
                        let target = attribute(&tag, "href").and_then(|href| url.join(&href).ok());
                        listing.last_page = listing.last_page.max(target.as_ref().map(page_number));
                    }
                    b"h3" | b"a" if within == Within::Feed && field.is_none() => field = Some((tag, String::new())),
                    b"p" if within == Within::Feed && has_class(&tag, "title") => field = Some((tag, String::new())),
                    _ => {}
                },
                Token::String(more) => field.iter_mut().for_each(|(_, text)| *text += &String::from_utf8_lossy(&more)),
                Token::EndTag(end) => {
                    let ends_part = matches!(&end.name[..], b"article" | b"nav");
                    if let Some((tag, text)) = field.take_if(|(tag, _)| ends_part || tag.name == end.name)
                        && let Some(entry) = listing.entries.last_mut()
                    {
                        fill(entry, &tag, tidy(&text));
                    }
                    if ends_part {
                        within = Within::Neither;
                    }
                }
                _ => {}
            }
        }
        listing.entries.retain(|entry| entry.feed_url.is_some());
        Some(listing).filter(|listing| !listing.entries.is_empty() || listing.last_page.is_some())
    }
}

fn fill(entry: &mut Entry, tag: &StartTag<()>, text: Option<String>) {
    match (&tag.name[..], text.as_deref()) {
        (b"h3", _) => entry.feed_url = text,
        (b"p", _) => entry.title = text,
        (_, Some("visit")) => entry.site_url = attribute(tag, "href").as_deref().and_then(tidy),
        (_, Some(text)) if text.starts_with('@') => entry.handle = text.strip_prefix('@').map(str::to_owned),
        _ => {}
    }
}

fn has_class(tag: &StartTag<()>, class: &str) -> bool {
    attribute(tag, "class").is_some_and(|classes| classes.split_ascii_whitespace().any(|each| each == class))
}
