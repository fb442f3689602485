//! Which of the origin's headers go on our answers for a feed.

use http::header::{self, CACHE_CONTROL, VARY};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::privacy;
use super::settings::Settings;
use crate::core::http::fields::Fields;
use crate::core::http::{A_IM, caching, hops, list, remove_where};
use crate::core::time::{HOUR, Time};

/// Spare capacity for the headers that each answer adds.
const ROOM_ON_200: usize = 7;
const ROOM_ON_304: usize = 2;

/// Whether a header describes one transfer from the origin, or the origin's software, and not the feed.
fn is_per_transfer(name: &HeaderName) -> bool {
    hops::is_hop_by_hop(name)
        || matches!(
            name.as_str(),
            "date"
                | "age"
                | "etag"
                | "last-modified"
                | "im"
                | "delta-base"
                | "retry-after"
                | "via"
                | "trailer"
                | "content-length"
                | "content-encoding"
                | "content-range"
                | "accept-ranges"
                | "content-md5"
                | "digest"
                | "content-digest"
                | "repr-digest"
                | "use-as-dictionary"
                | "server"
                | "x-powered-by"
                | "x-pingback"
                | "alt-svc"
                | "server-timing"
                | "x-runtime"
                | "x-request-id"
                | "x-cache"
                | "x-varnish"
                | "x-served-by"
                | "x-timer"
                | "cache-status"
                | "cf-ray"
        )
}

/// The origin's headers that are stored with the feed (RFC 9111 §3.1).
pub fn stored_headers(mut origin: HeaderMap, settings: &Settings) -> HeaderMap {
    remove_where(&mut origin, |name| is_per_transfer(name) || (settings.ignore_cookies && privacy::sets_cookie(name)));
    origin
}

/// Like `stored_headers`, for the shared feed. Under `public`, whatever says that it is private goes too.
pub fn shared_headers(origin: HeaderMap, settings: &Settings) -> HeaderMap {
    let mut headers = stored_headers(origin, settings);
    if settings.public {
        remove_where(&mut headers, privacy::sets_cookie);
        remove_members(&mut headers, CACHE_CONTROL, |member| is_directive(member, &["private", "no-store"]));
        remove_members(&mut headers, VARY, privacy::names_client);
    }
    headers
}

fn remove_members(headers: &mut HeaderMap, name: HeaderName, unwanted: impl Fn(&str) -> bool) {
    let kept = list::members(headers, &name).filter(|member| !unwanted(member)).collect::<Vec<_>>().join(", ");
    headers.remove(&name);
    headers.extend(HeaderValue::try_from(kept).ok().filter(|kept| !kept.is_empty()).map(|kept| (name, kept)));
}

fn is_directive(member: &str, names: &[&str]) -> bool {
    let name = member.split('=').next().unwrap_or(member).trim();
    names.iter().any(|each| name.eq_ignore_ascii_case(each))
}

pub fn is_cors(name: &HeaderName) -> bool {
    name.as_str().starts_with("access-control-")
}

/// An origin's 304 renews the headers that it carries (RFC 9111 §3.2).
pub fn renew(kept: &mut HeaderMap, mut not_modified: HeaderMap) {
    // PHP gives its 304s `text/html`.
    not_modified.remove(header::CONTENT_TYPE);
    kept.extend(not_modified);
}

/// A 304 repeats the headers of RFC 9110 §15.4.5, and those that a browser checks on every answer.
fn belongs_on_304(name: &HeaderName) -> bool {
    matches!(name.as_str(), "cache-control" | "expires" | "vary" | "content-location" | "set-cookie" | "pragma")
        || is_cors(name)
        || is_for_cdn(name)
}

fn is_for_cdn(name: &HeaderName) -> bool {
    matches!(name.as_str(), "surrogate-control" | "x-accel-expires") || name.as_str().ends_with("cdn-cache-control")
}

/// Whether a feed's bodies may be compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compressible {
    No,
    UnlessNoTransform,
    /// The origin compresses the feed itself, so to send it plain would be the greater transformation.
    Yes,
}

impl Compressible {
    pub fn of(is_allowed: bool, origin_compresses: bool) -> Self {
        match (is_allowed, origin_compresses) {
            (false, _) => Self::No,
            (true, false) => Self::UnlessNoTransform,
            (true, true) => Self::Yes,
        }
    }
}

/// The headers that all of a feed's answers of one kind share.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ResponseHeaders {
    /// Those that belong on a 304 come first.
    fields: Fields,
    on_304: usize,
    pub no_transform: bool,
    pub compressible: bool,
    /// The origin says `Vary: User-Agent`, which is not in the key, and the operator has not said that it means nothing.
    pub may_vary_by_agent: bool,
}

impl ResponseHeaders {
    pub fn new(stored: &HeaderMap, keyed: &[HeaderName], settings: &Settings, compress: Compressible) -> Self {
        let no_transform = caching::has(stored, "no-transform");
        let compressible =
            compress == Compressible::Yes || (compress == Compressible::UnlessNoTransform && !no_transform);
        let may_vary_by_agent =
            settings.ignore_vary.is_none() && !settings.public && list::contains(stored, &VARY, "user-agent");
        let is_handled = |name: &HeaderName| {
            [header::ACCEPT_ENCODING, A_IM].contains(name)
                || (settings.ignores_vary(name) && !may_vary_by_agent)
                || (name == header::COOKIE && settings.ignores_cookies())
                || keyed.contains(name)
        };
        let of_origin =
            list::members(stored, &VARY).filter_map(|name| name.parse().ok()).filter(|name| !is_handled(name));
        let names: Vec<HeaderName> = compressible
            .then_some(header::ACCEPT_ENCODING)
            .into_iter()
            .chain(keyed.iter().cloned())
            .chain(of_origin)
            .collect();

        // RFC 9110 §12.5.5: `Vary` names what selects our answer, which is not quite what selected the origin's.
        let mut whole = stored.clone();
        whole.remove(VARY);
        for name in names {
            hops::extend(&mut whole, VARY, name.as_str());
        }
        let (first, rest): (Vec<_>, Vec<_>) = whole.iter().partition(|(name, _)| belongs_on_304(name));
        Self {
            on_304: first.len(),
            fields: first.into_iter().chain(rest).collect(),
            no_transform,
            compressible,
            may_vary_by_agent,
        }
    }

    pub fn for_whole(&self) -> HeaderMap {
        self.fields.select(ROOM_ON_200, |_, _| true)
    }

    /// A delta must not be stored in place of the feed (RFC 3229 §5.5), so it lacks the headers that invite that.
    pub fn for_delta(&self) -> HeaderMap {
        let is_for_caches =
            |name: &HeaderName| is_for_cdn(name) || name == header::EXPIRES || name == header::CONTENT_LOCATION;
        self.fields.select(ROOM_ON_200, |at, name| at >= self.on_304 || !is_for_caches(name))
    }

    pub fn for_not_modified(&self) -> HeaderMap {
        self.fields.select(ROOM_ON_304, |at, _| at < self.on_304)
    }

    pub fn allowed_origin(&self) -> Option<&HeaderValue> {
        self.fields.get(&header::ACCESS_CONTROL_ALLOW_ORIGIN)
    }

    /// The memory that they take, in bytes.
    pub fn weight(&self) -> usize {
        self.fields.weight()
    }
}

/// Keeps a private feed out of shared caches, whatever the origin said (RFC 9111 §5.2.2.7).
pub fn make_private(headers: &mut HeaderMap) {
    remove_where(headers, is_for_cdn);
    let is_for_shared = |member: &str| is_directive(member, &["public", "private", "s-maxage"]);
    let kept = list::members(headers, &CACHE_CONTROL).filter(|member| !is_for_shared(member));
    let value = std::iter::once("private").chain(kept).collect::<Vec<_>>().join(", ");
    headers.insert(CACHE_CONTROL, HeaderValue::try_from(value).unwrap_or(HeaderValue::from_static("private")));
}

/// Adds `IM` to a 226 (RFC 3229 §10.5.2), and keeps it out of caches that would take it for the whole feed.
pub fn make_delta(headers: &mut HeaderMap, base_is_date: bool) {
    // RFC 3229 §5.5 and §10.8.2 prescribe `no-store, im`. But at `no-store` the reader Vienna forgets its date.
    headers.insert(CACHE_CONTROL, HeaderValue::from_static(if base_is_date { "private" } else { "no-store, im" }));
    headers.insert(crate::core::http::IM, HeaderValue::from_static("feed"));
}

pub fn link(relation: &str, target: &str) -> Option<HeaderValue> {
    HeaderValue::try_from(format!("<{target}>; rel=\"{relation}\"")).ok()
}

/// Makes the feed's headers a view's. An archive page can still change, so it is cached for an hour at most.
pub fn make_view(headers: &mut HeaderMap, is_archive: bool, now: Time) {
    let is_paging = |link: &str| {
        link.rsplit('>')
            .next()
            .is_some_and(|about| ["next", "prev", "first", "last", "current"].iter().any(|each| about.contains(each)))
    };
    let links: Vec<HeaderValue> = list::members(headers, &header::LINK)
        .filter(|link| !is_paging(link))
        .filter_map(|link| link.parse().ok())
        .collect();
    remove_where(headers, |name| name == header::LINK || name == header::CONTENT_LOCATION);
    for link in links {
        headers.append(header::LINK, link);
    }
    if is_archive {
        let seconds = caching::lifetime(headers, now).map_or(HOUR, |lifetime| lifetime.min(HOUR)).as_secs();
        let transform = if caching::has(headers, "no-transform") { ", no-transform" } else { "" };
        remove_where(headers, |name| is_for_cdn(name) || name == header::EXPIRES);
        headers.extend(
            HeaderValue::try_from(format!("max-age={seconds}{transform}")).ok().map(|value| (CACHE_CONTROL, value)),
        );
    }
}
