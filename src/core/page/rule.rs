//! Ways to pick one feed from a page.

use std::collections::HashSet;

use url::Url;

use super::{Link, Page, names_feed, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// The site's main feed, and failing a `<link>`, an `<a>`.
    Ours,
    /// The feed that RSS Parrot would pick.
    Parrot,
    First,
    SameHost,
}

impl Rule {
    pub const ALL: [Self; 4] = [Self::Ours, Self::Parrot, Self::First, Self::SameHost];

    pub fn pick(self, page: &Page, page_url: &Url) -> Option<Url> {
        let mut feeds = page.links.iter().filter(|link| link.is_feed()).filter_map(|link| link.url.as_ref());
        match self {
            Self::Ours => candidates(page, page_url).next().cloned(),
            Self::Parrot => parrot(page, page_url),
            Self::First => feeds.next().cloned(),
            Self::SameHost => feeds.find(|url| url.host() == page_url.host()).cloned(),
        }
    }
}

/// The page's feeds, the likeliest main feed first, and then those that could stand in for it. A `<link>` may well lead to
/// another host, but such an `<a>` is often in a blogroll.
pub fn candidates<'a>(page: &'a Page, page_url: &Url) -> impl Iterator<Item = &'a Url> + use<'a> {
    let links = page.links.iter().filter(|link| link.is_feed()).filter_map(|link| {
        let url = link.url.as_ref()?;
        Some(((is_of_comments(url, link.title.as_deref().unwrap_or_default()), false, false, false), url))
    });
    let anchors = page.anchors.iter().filter_map(|anchor| {
        let url = anchor.url.as_ref().filter(|url| *url != page_url)?;
        Some(((is_of_comments(url, &anchor.text), true, site(url) != site(page_url), !names_feed(&anchor.href)), url))
    });
    let mut ranked: Vec<_> = links.chain(anchors).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    // Comments are no stand-in for posts, and nor is another site's feed.
    let best_is_of_comments = ranked.first().is_some_and(|((of_comments, ..), _)| *of_comments);
    let mut seen = HashSet::new();
    ranked.into_iter().filter_map(move |((of_comments, _, is_elsewhere, _), url)| {
        let is_wanted = seen.is_empty() || (of_comments == best_is_of_comments && !is_elsewhere);
        (is_wanted && seen.insert(url)).then_some(url)
    })
}

fn site(url: &Url) -> Option<&str> {
    url.host_str().map(|host| host.trim_start_matches("www.").trim_start_matches("feeds."))
}

/// Whether this is a feed of comments. The word alone is not enough, as it may be in the name of the site.
fn is_of_comments(url: &Url, title: &str) -> bool {
    let title = words(title).collect::<Vec<_>>().join(" ");
    let mut parts = url.path().split(['/', '.']).chain(url.query().unwrap_or_default().split(['=', '&', '-']));
    parts.any(|part| part == "comments")
        || title.starts_with("comments")
        || ["comments feed", "comment feed", "comments rss", "comments atom"].iter().any(|end| title.ends_with(end))
}

/// RSS Parrot compares attributes exactly, and ignores `<base>`.
fn parrot(page: &Page, page_url: &Url) -> Option<Url> {
    let first = |wanted: &str| {
        let fits =
            |link: &&Link| link.rel.as_deref() == Some("alternate") && link.media_type.as_deref() == Some(wanted);
        page.links.iter().filter(fits).find(|link| !link.href.is_empty())
    };
    let mut url = page_url.join(&first("application/rss+xml").or_else(|| first("application/atom+xml"))?.href).ok()?;
    let (host, query) = (url.host_str()?, url.query().unwrap_or_default());
    let needs_query = (host.contains("youtube.com") && (query.contains("channel_id") || query.contains("playlist_id")))
        || host.contains("archive.org")
        || host.contains("languagelog.ldc.upenn.edu");
    if !needs_query {
        let squarespace = query.contains("format=rss").then_some("format=rss");
        url.set_query(squarespace);
    }
    Url::parse(url.as_str().trim_end_matches('/')).ok()
}
