//! Reading a web page for its title, its description and its feeds, and choosing one of those feeds.

mod encoding;
mod rule;
mod scan;
#[cfg(test)]
mod tests;

use http::HeaderMap;
use url::Url;

pub use rule::{Rule, candidates};
pub use scan::attribute;

use crate::core::http::link;
use crate::core::http::media::MediaType;
use crate::core::text::decode;

/// What comes after this many bytes is not read.
const READ_LIMIT: usize = 4 << 20;
const FEED_TYPES: [&str; 6] = [
    "application/rss+xml",
    "application/atom+xml",
    "application/feed+json",
    "application/rdf+xml",
    "application/x-rss+xml",
    "application/x.atom+xml",
];
/// Feeds are offered under these too, but so are sitemaps and APIs.
const GENERIC_TYPES: [&str; 3] = ["application/xml", "text/xml", "application/json"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    pub title: Option<String>,
    pub description: Option<String>,
    /// Every `<link>`, in order.
    pub links: Vec<Link>,
    /// Each `<a>` that looks like a feed.
    pub anchors: Vec<Anchor>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub rel: Option<String>,
    pub media_type: Option<String>,
    pub title: Option<String>,
    /// The attribute as it is written.
    pub href: String,
    /// The resolved URL, if it is http or https.
    pub url: Option<Url>,
    pub in_head: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub href: String,
    pub url: Option<Url>,
    pub text: String,
}

impl Page {
    /// `url` is where the page came from, after redirects.
    pub fn read(bytes: &[u8], media: &MediaType, url: &Url) -> Self {
        let bytes = &bytes[..bytes.len().min(READ_LIMIT)];
        let text = decode(bytes, encoding::declared(bytes, media.charset.as_deref()));
        let (mut page, base) = scan::read(&text);
        // The first `<base>` also holds for the links before it.
        let base = base.and_then(|base| resolve(&base, url)).unwrap_or_else(|| url.clone());
        page.links.iter_mut().for_each(|link| link.url = resolve(&link.href, &base));
        page.anchors.iter_mut().for_each(|anchor| anchor.url = resolve(&anchor.href, &base));
        page
    }

    /// Adds the links of the response's `Link` header, after the page's own. `<base>` doesn't apply to them, and one with
    /// an `anchor` is about another resource (RFC 8288 §3.2).
    pub fn with_header_links(mut self, headers: &HeaderMap, url: &Url) -> Self {
        self.links.extend(link::values(headers).filter(|link| link.parameter("anchor").is_none()).map(|link| {
            let [rel, media_type, title] = ["rel", "type", "title"].map(|name| link.parameter(name).map(str::to_owned));
            Link { rel, media_type, title, href: link.target.to_owned(), url: resolve(link.target, url), in_head: true }
        }));
        self
    }
}

impl Link {
    pub fn is_feed(&self) -> bool {
        let has_rel = |wanted| self.rel.iter().flat_map(|rel| words(rel)).any(|rel| rel == wanted);
        let essence = MediaType::parse(self.media_type.as_deref().unwrap_or_default()).essence;
        let is_called_one =
            || names_feed(&self.href) || words(self.title.as_deref().unwrap_or_default()).any(is_feed_word);
        let has_type =
            FEED_TYPES.contains(&essence.as_str()) || (GENERIC_TYPES.contains(&essence.as_str()) && is_called_one());
        // WordPress offers each post's record in its API as an alternate.
        let is_api = self.href.contains("/wp-json/") || self.href.contains("rest_route=");
        !self.href.trim().is_empty()
            && !is_api
            && if has_rel("feed") { has_type || essence.is_empty() } else { has_rel("alternate") && has_type }
    }
}

fn resolve(href: &str, base: &Url) -> Option<Url> {
    let href = href.trim();
    let mut url = match href.strip_prefix("feed:") {
        Some(rest) if rest.starts_with("//") => Url::parse(&format!("http:{rest}")),
        Some(rest) => Url::parse(rest),
        None if href.is_empty() => return None,
        None => base.join(href),
    }
    .ok()?;
    url.set_fragment(None);
    (matches!(url.scheme(), "http" | "https") && url.as_str().len() <= 2 * scan::MAX_TEXT_LEN).then_some(url)
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|each: char| !each.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn is_feed_word(word: impl AsRef<str>) -> bool {
    matches!(word.as_ref(), "rss" | "rss2" | "atom" | "feed")
}

/// Whether an address has one of the forms that feeds usually get.
fn names_feed(href: &str) -> bool {
    let href = href.trim().to_ascii_lowercase();
    let address = href.split('#').next().unwrap_or_default();
    let (path, query) = address.split_once('?').unwrap_or((address, ""));
    let (host, path) = path.split_once("//").map_or(("", path), |(_, rest)| rest.split_once('/').unwrap_or((rest, "")));
    let file = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let by_file = match file.rsplit_once('.') {
        None => is_feed_word(file),
        Some((stem, "xml")) => stem == "index" || words(stem).any(is_feed_word),
        Some((stem, "json" | "php" | "rdf")) => is_feed_word(stem),
        Some((_, extension)) => is_feed_word(extension),
    };
    let by_query = |(name, value): (&str, &str)| matches!(name, "feed" | "format" | "alt") && is_feed_word(value);
    by_file
        || href.starts_with("feed:")
        || (host.starts_with("feeds.") && !path.is_empty())
        || path.ends_with("feeds/posts/default")
        || query.split('&').filter_map(|pair| pair.split_once('=')).any(by_query)
}
