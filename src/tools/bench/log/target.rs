//! What a URL's shape says about whether it is a feed's, and how it may be shown.

use std::net::{IpAddr, Ipv4Addr};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::poll::Facts;
use crate::core::http::host::bare_host;
use crate::core::policy::key::parameter_name;
use crate::core::policy::redact;
use crate::core::policy::settings::Settings;

const ASSETS: &[&str] = &[
    "css",
    "js",
    "mjs",
    "map",
    "png",
    "jpg",
    "jpeg",
    "gif",
    "webp",
    "avif",
    "svg",
    "ico",
    "woff",
    "woff2",
    "ttf",
    "otf",
    "eot",
    "mp3",
    "m4a",
    "ogg",
    "opus",
    "mp4",
    "m4v",
    "webm",
    "pdf",
    "zip",
    "gz",
    "txt",
    "xsl",
    "xslt",
    "webmanifest",
];
/// After these, a path's segment is a topic, even if that is "rss".
const TOPIC_FOLDERS: &[&str] = &["tag", "tags", "category", "categories", "topic", "topics", "label", "wiki", "search"];
/// The values of these are a topic, or say where a link stood.
const TOPIC_PARAMETERS: &[&str] = &["q", "s", "query", "ref", "source", "src", "from", "via", "origin"];
const UNPRINTED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'\'').add(b'<').add(b'>').add(b'\\').add(b'`');

fn is_among(word: &str, list: &[&str]) -> bool {
    list.iter().any(|each| each.eq_ignore_ascii_case(word))
}

/// Whether the word is a feed format's name, with or without a version, as in `rss2` and `atom_1.0`.
fn is_format(word: &str) -> bool {
    let name = word.trim_end_matches(|letter: char| letter.is_ascii_digit() || "._-".contains(letter));
    word.len() - name.len() <= 4 && is_among(name, &["rss", "atom", "rdf", "feed", "jsonfeed", "rssfeed"])
}

/// Returns what the name says, or `None` for an image, a script or another file that is never a feed.
pub fn judge(path: &str, query: Option<&str>) -> Option<Facts> {
    let last = path.rsplit('/').next().unwrap_or_default();
    let (stem, extension) = last.rsplit_once('.').unwrap_or((last, ""));
    if is_among(extension, ASSETS) {
        return None;
    }
    let (is_xml, is_html) = (is_among(extension, &["xml"]), is_among(extension, &["html", "htm"]));
    let is_feed_file = is_among(extension, &["rss", "atom", "rdf"])
        || (is_xml && (stem == "index" || stem.split(['-', '_', '.']).any(is_format)))
        || (is_format(stem) && is_among(extension, &["json", "php", "asp", "aspx", "cgi"]));
    let pairs = || query.into_iter().flat_map(|query| query.split(['&', ';']));
    let is_named = is_feed_file || (!is_html && has_feed_segment(path)) || pairs().any(chooses_feed);

    let mut facts = Facts::empty();
    facts.set(Facts::FEED_NAME, is_named);
    facts.set(Facts::XML, is_xml);
    facts.set(Facts::PAGE_NAME, is_html || pairs().any(|pair| pair.starts_with("utm_")));
    Some(facts)
}

fn has_feed_segment(path: &str) -> bool {
    let mut neighbours = path.split('/').zip(path.split('/').skip(1));
    neighbours.any(|(before, it)| (is_format(it) || is_among(it, &["feeds"])) && !is_among(before, TOPIC_FOLDERS))
}

/// As `feed=rss2`, `format=atom` and a bare `rss` do.
fn chooses_feed(pair: &str) -> bool {
    let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
    let is_topic = || name.starts_with("utm_") || is_among(name, TOPIC_PARAMETERS) || is_among(name, TOPIC_FOLDERS);
    is_format(name) || (is_format(value) && !is_topic())
}

/// Returns the host without its port. An address is left out, since in an odd format it may be a client's.
pub fn host_name(host: &str) -> &str {
    let name = bare_host(host);
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    if is_name && name.parse::<IpAddr>().is_err() { name } else { "" }
}

/// A feed's URL as the log has it. It may hold a secret, so it is not `Display`.
#[derive(Clone, Debug)]
pub struct Address {
    /// It is empty if the log has none.
    pub host: Box<str>,
    pub target: Box<str>,
}

impl Address {
    /// The URL in printable ASCII, with `*` for whatever may be a token or a client's address.
    pub fn shown(&self) -> String {
        let (path, query) = self.path_and_query();
        let private_params = Settings::default().private_params;
        let mut shown = redact::target(&self.host) + &redact::target(path);
        for (at, pair) in query.into_iter().flat_map(|query| query.split('&')).enumerate() {
            shown.push(if at == 0 { '?' } else { '&' });
            shown += &match pair.split_once('=') {
                // Often nothing else tells a site's feeds apart.
                Some((name, value)) if is_format(value) && !private_params.matches(&parameter_name(name)) => {
                    format!("{}={value}", redact::target(name))
                }
                _ => redact::target(&format!("?{pair}")).split_off(1),
            };
        }
        utf8_percent_encode(&without_addresses(&shown), UNPRINTED).to_string()
    }

    /// Whether `shown` has all of it, unchanged. A `*` in the target stands for what was masked or cut before.
    pub fn is_public(&self) -> bool {
        !self.target.contains('*') && self.shown().strip_prefix(&*self.host) == Some(&self.target)
    }

    pub fn path_and_query(&self) -> (&str, Option<&str>) {
        split(&self.target)
    }

    /// WordPress writes an update period into every feed, which keeps the proxy from giving its own.
    pub fn is_like_wordpress(&self) -> bool {
        let (path, query) = self.path_and_query();
        path.ends_with("/feed/") || path.ends_with("/feed") || query.is_some_and(|query| query.contains("feed=rss"))
    }
}

pub fn split(target: &str) -> (&str, Option<&str>) {
    target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)))
}

/// Masks IP addresses, and the parts that hold an e-mail address.
fn without_addresses(text: &str) -> String {
    let has_address = |part: &str| {
        let part = percent_encoding::percent_decode_str(part).decode_utf8_lossy();
        let numbers: Vec<_> = part.split(|letter: char| !letter.is_ascii_digit() && letter != '.').collect();
        let quads = |run: &&str| {
            let octets: Vec<_> = run.split('.').collect();
            octets.windows(4).any(|quad| quad.join(".").parse::<Ipv4Addr>().is_ok())
        };
        numbers.iter().any(quads) || part.matches(':').count() >= 2 || part.rfind('@').is_some_and(|at| at > 0)
    };
    let separators = ['/', '?', '&', '='];
    let masked = |piece: &str| {
        let part = piece.trim_end_matches(separators);
        if has_address(part) { ["*", &piece[part.len()..]].concat() } else { piece.to_owned() }
    };
    text.split_inclusive(separators).map(masked).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_named(target: &str) -> bool {
        let (path, query) = split(target);
        judge(path, query).is_some_and(|facts| facts.contains(Facts::FEED_NAME))
    }

    #[test]
    fn feeds_are_told_from_pages_about_feeds() {
        let feeds = "/feed/ /comments/feed /?feed=rss2 /index.xml /blog/atom.xml /posts.RSS /feed.json /rss.php /?rss \
            /feeds/posts/default /news?format=atom /tag/rust/feed/ /feed/podcast /blog-rss.xml /a.atom?utm_source=x";
        let pages = "/ /post?utm_medium=feed /tags/rss/ /why-rss-matters/ /?s=atom /post?ref=rss /feedback /rss.png \
            /sitemap.xml /feed/about.html /atomic /feed.xsl /anatomy.xml";
        assert_eq!(feeds.split(' ').filter(|it| !is_named(it)).collect::<Vec<_>>(), [""; 0]);
        assert_eq!(pages.split(' ').filter(|it| is_named(it)).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn what_is_shown_has_no_secret_and_no_control() {
        for (target, shown) in [
            ("/?style=rss20&tag=a", "/?style=rss20&tag=a"),
            ("/@ann/feed", "/@ann/feed"),
            ("/feed?key=atom123", "/feed?key=*"),
            ("/9f86d081884c7d65/feed", "/*/feed"),
            ("/for/192.0.2.7.rss?p=2001:db8::1", "/for/*?p=*"),
            ("/ann%40a.example/feed", "/*/feed"),
            ("/\u{1b}[2J\u{202e}\"/feed", "/%1B[2J%E2%80%AE%22/feed"),
        ] {
            let address = Address { host: "a.example".into(), target: target.into() };
            assert_eq!(address.shown(), format!("a.example{shown}"));
            assert_eq!(address.is_public(), target == shown);
        }
    }
}
