//! Parses `User-Agent` (RFC 9110 §10.1.5). Only the reader's name and the subscribers that it reports are kept.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::core::digest::Digest;

const NAME_LENGTH: usize = 24;
/// Only this many bytes of the header are parsed. Real readers name themselves well before that.
const MAX_PARSED: usize = 512;
const MAX_SUBSCRIBERS: u32 = 10_000_000;

/// Services that poll once for all their users, from many addresses. Each is known by its name without spaces.
const HOSTED: &str = "Feedly,Inoreader,NewsBlur,Feedbin,The Old Reader,BazQux,Feedspot,Netvibes,Bloglovin,\
    Feed Wrangler,Superfeedr,Overcast,Pocket Casts,Feedfetcher-Google";
/// Programs come before the libraries that they may name too.
const PROGRAMS: &str = "deltafeed,FreshRSS,Miniflux,Tiny Tiny RSS,NetNewsWire,Newsboat,CommaFeed,Nextcloud,Liferea,\
    Akregator,QuiteRSS,RSS Guard,Reeder,ReadKit,Vienna,NewsFlash,Thunderbird,Selfoss,rss2email,Elfeed,AntennaPod,\
    Podcast Addict,gPodder,iTunes,Spotify,Slackbot,Googlebot,bingbot,WordPress,python-reader,SimplePie,feedparser,\
    Gofeed,python-requests,python-httpx,aiohttp,Python-urllib,Go-http-client,okhttp,node-fetch,axios,Guzzle,Wget,curl";
/// The order matters, since a browser's header may also hold the tokens of those after it.
const BROWSERS: [(&str, &str); 5] =
    [("edg/", "Edge"), ("opr/", "Opera"), ("firefox/", "Firefox"), ("chrome/", "Chrome"), ("safari/", "Safari")];

/// The known readers, hosted ones first, each with the lower-case token that identifies it.
static KNOWN: LazyLock<Vec<(String, &str)>> = LazyLock::new(|| {
    let names = HOSTED.split(',').chain(PROGRAMS.split(','));
    names.map(|name| (name.replace(' ', "").to_ascii_lowercase(), name)).collect()
});

/// The name of a reader program. It is ASCII and held inline, so that a copy doesn't allocate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct ReaderName {
    text: [u8; NAME_LENGTH],
    /// The name is on the lists above, so no flood of made-up names displaces it.
    pub is_known: bool,
}

impl ReaderName {
    /// This name stands for all readers for which the table has no room.
    pub const OTHERS: Self = Self::new("(others)", true);
    const UNNAMED: Self = Self::new("(unnamed)", true);

    const fn new(name: &str, is_known: bool) -> Self {
        let (mut text, mut at) = ([0; NAME_LENGTH], 0);
        while at < name.len() && at < NAME_LENGTH {
            text[at] = name.as_bytes()[at];
            at += 1;
        }
        Self { text, is_known }
    }
}

impl From<String> for ReaderName {
    fn from(text: String) -> Self {
        let mut listed = KNOWN.iter().map(|(_, name)| *name).chain(BROWSERS.map(|(_, name)| name));
        Self::new(&text, text.starts_with('(') || listed.any(|name| name == text))
    }
}

impl From<ReaderName> for String {
    fn from(name: ReaderName) -> Self {
        String::from_utf8_lossy(&name.text).trim_end_matches('\0').to_owned()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserAgent {
    pub name: ReaderName,
    pub hosted: Option<Hosted>,
}

/// What a hosted service, which polls once for all its users, reports about them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hosted {
    pub subscribers: u32,
    /// A hash of its `feed-id`: a service may know one feed as several, each with subscribers of its own.
    pub listing: u32,
}

impl UserAgent {
    pub fn of(header: &[u8]) -> Self {
        let text = String::from_utf8_lossy(&header[..header.len().min(MAX_PARSED)]);
        let lower = text.to_ascii_lowercase();
        let mut own = String::with_capacity(lower.len());
        own.extend(lower.split_ascii_whitespace().filter(|word| !is_address(word)));
        // Other readers describe themselves as "like FeedFetcher-Google".
        let own = own.split_once("likefeedfetcher").map_or(&*own, |(own, _)| own);
        let listed = KNOWN.iter().find(|(token, _)| own.contains(token)).map(|(_, name)| *name);
        let known = |name| ReaderName::new(name, true);
        let browser = || BROWSERS.iter().find(|(token, _)| lower.contains(token)).map(|(_, name)| known(name));
        let name = listed.map(known).or_else(|| product(&text)).or_else(browser);
        let is_hosted = listed.is_some_and(|name| HOSTED.split(',').any(|hosted| hosted == name));
        let subscribers = reported(&lower).or(is_hosted.then_some(1));
        Self {
            name: name.unwrap_or(ReaderName::UNNAMED),
            hosted: subscribers.map(|subscribers| Hosted { subscribers, listing: listing(&lower) }),
        }
    }
}

fn is_address(word: &str) -> bool {
    word.contains("://") || word.contains('@')
}

/// Returns the first product's name or, if the header imitates a browser's, the name after `compatible;`.
fn product(text: &str) -> Option<ReaderName> {
    let text = if text.starts_with("Mozilla") { text.split_once("compatible;")?.1 } else { text };
    let word = text.split_whitespace().next().filter(|word| !is_address(word))?;
    let name = word.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter)).next()?;
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && crate::core::policy::redact::target(name) == name;
    is_plain.then(|| ReaderName::from(name.to_owned()))
}

fn reported(lower: &str) -> Option<u32> {
    let count_before = |word| {
        let (before, _) = lower.split_once(word)?;
        before.rsplit([' ', ';', '(']).next()?.parse().ok().filter(|&count| count <= MAX_SUBSCRIBERS)
    };
    count_before(" subscriber").or_else(|| count_before(" reader"))
}

fn listing(lower: &str) -> u32 {
    let after = ["feed-id", "feedid", "newsblur.com/site/"].iter().find_map(|mark| Some(lower.split_once(mark)?.1));
    let id =
        after.and_then(|after| after.split(|letter: char| !letter.is_ascii_alphanumeric()).find(|id| !id.is_empty()));
    id.map_or(0, |id| Digest::of(id.as_bytes()).short() as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(header: &str) -> (String, Option<u32>) {
        let agent = UserAgent::of(header.as_bytes());
        assert_eq!(ReaderName::from(String::from(agent.name)), agent.name);
        (agent.name.into(), agent.hosted.map(|hosted| hosted.subscribers))
    }

    #[test]
    fn hosted_readers_report_their_subscribers() {
        for (header, name, count) in [
            ("Feedly/1.0 (+http://www.feedly.com/fetcher.html; 16 subscribers; like FeedFetcher-Google)", "Feedly", 16),
            ("Feedly/1.0 (+http://www.feedly.com/fetcher.html; like FeedFetcher-Google)", "Feedly", 1),
            ("Mozilla/5.0 (compatible; inoreader.com; 7 subscribers)", "Inoreader", 7),
            ("NewsBlur Feed Fetcher - 1 subscriber - https://www.newsblur.com/site/1/a (Safari/605.1)", "NewsBlur", 1),
            ("Feedbin feed-id:1234 - 42 subscribers", "Feedbin", 42),
            ("Mozilla/5.0 (compatible; theoldreader.com; 3 subscribers; feed-id=0a1b2c)", "The Old Reader", 3),
            ("Mozilla/5.0 (compatible; BazQux/2.4; +https://bazqux.com/fetcher; 6 subscribers)", "BazQux", 6),
            ("LiveJournal.com (for http://example.com/users/a/; 9 readers)", "LiveJournal.com", 9),
        ] {
            assert_eq!(read(header), (name.to_owned(), Some(count)), "{header}");
        }
    }

    #[test]
    fn nothing_but_a_name_is_kept() {
        for (header, name) in [
            ("FreshRSS/1.24.3 (Linux; https://freshrss.org) SimplePie/1.8", "FreshRSS"),
            ("Tiny Tiny RSS/21.05 (https://tt-rss.org/)", "Tiny Tiny RSS"),
            ("Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/124.0 Safari/537.36", "Chrome"),
            ("Mozilla/5.0 (compatible; Newbot/1.0) Chrome/124.0", "Newbot"),
            ("Mine/1.0 (+https://example.com/feedly?key=secret; like FeedFetcher-Google)", "Mine"),
            ("a-very-long-name-that-goes-on-and-on/1", "a-very-long-name-that-go"),
            ("Big/1 (99999999999 subscribers)", "Big"),
            ("https://example.com/secret", "(unnamed)"),
            ("me@example.com", "(unnamed)"),
            ("f86d081884c7d659a2f", "(unnamed)"),
            ("=cmd|<b>é", "(unnamed)"),
            ("", "(unnamed)"),
        ] {
            assert_eq!(read(header), (name.to_owned(), None), "{header}");
        }
    }
}
