//! A request, checked and matched with its upstream and settings.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use http::header::{HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderValue, Method, StatusCode, Uri, Version};
use hyper::body::Body as _;

use super::outcome::PassReason;
use crate::config::{Config, Settings, Upstream};
use crate::core::http::conditions::Conditions;
use crate::core::http::hops::{self, X_FORWARDED_HOST};
use crate::core::http::list;
use crate::core::policy::answer::{self, CurrentVersion, Decision};
use crate::core::policy::key::{Key, SiteId, keyed_query};
use crate::core::policy::privacy;
use crate::core::policy::unshared::Unshared;
use crate::core::time::Time;
use crate::core::view::{BadView, View, asks_for_full, is_full_parameter, is_view_parameter};
use crate::engine::{CachedFeed, Origin, Snapshot, Target};
use crate::net::body::Body;
use crate::net::upstream::PSEUDONYM;

#[derive(Debug, thiserror::Error)]
pub enum BadRequest {
    #[error("The request needs exactly one valid Host header.")]
    BadHost,
    #[error("The request's target is neither a path nor an http or https URL.")]
    BadTarget,
    #[error("This server has no site of that name.")]
    UnknownHost,
    #[error("This server does not tunnel.")]
    Connect,
    #[error("The only transfer coding that this server takes is chunked.")]
    TransferCoding,
}

impl BadRequest {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::BadHost | Self::BadTarget => StatusCode::BAD_REQUEST,
            Self::UnknownHost => StatusCode::MISDIRECTED_REQUEST,
            Self::Connect | Self::TransferCoding => StatusCode::NOT_IMPLEMENTED,
        }
    }
}

/// The other end of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub address: IpAddr,
    /// The connection is over our own TLS.
    pub secure: bool,
}

/// Where a request is to go.
pub struct Route {
    host: HeaderValue,
    keyed_host: String,
    upstream: usize,
}

/// All that is known of a request before it is looked up.
pub struct RequestContext {
    pub request: Parts,
    pub conditions: Conditions,
    pub peer: IpAddr,
    /// The peer, or whom it speaks for if it is trusted.
    pub client: IpAddr,
    /// Whether the peer is one of `trusted_proxies`.
    pub trusted: bool,
    /// Whether the connection is over our own TLS.
    pub secure: bool,
    pub scheme: &'static str,
    /// The host as the client wrote it.
    pub host: HeaderValue,
    /// The host in lower case.
    keyed_host: String,
    pub origin: Arc<Origin>,
    pub settings: Arc<Settings>,
}

impl Route {
    pub fn of(request: &Parts, config: &Config) -> Result<Self, BadRequest> {
        // RFC 9110 §9.3.6, and RFC 9112 §6.1 for a transfer coding that we don't know.
        if request.method == Method::CONNECT {
            return Err(BadRequest::Connect);
        }
        let mut codings = list::members(&request.headers, &TRANSFER_ENCODING);
        if codings.next().is_some_and(|coding| !coding.eq_ignore_ascii_case("chunked")) || codings.next().is_some() {
            return Err(BadRequest::TransferCoding);
        }
        if !has_plain_target(request) {
            return Err(BadRequest::BadTarget);
        }
        let named = named_host(request)?;
        let lower_case = |host: &HeaderValue| host.to_str().unwrap_or_default().to_ascii_lowercase();
        let mut keyed_host = named.as_ref().map(lower_case).unwrap_or_default();
        let upstream = config.route(&keyed_host).ok_or(BadRequest::UnknownHost)?;
        let site = &config.upstreams[upstream];
        let host = match named {
            Some(host) => host,
            None => {
                keyed_host = site.authority.as_str().to_ascii_lowercase();
                HeaderValue::from_str(&keyed_host).map_err(|_| BadRequest::BadHost)?
            }
        };

        Ok(Self { host, keyed_host, upstream })
    }

    /// The host in lower case, with any port.
    pub fn host(&self) -> &str {
        &self.keyed_host
    }
}

impl RequestContext {
    pub fn new(request: Parts, Peer { address: peer, secure }: Peer, route: Route, current: &Snapshot) -> Self {
        let config = &current.config;
        let Route { host, keyed_host, upstream } = route;
        let is_ours = |address: &IpAddr| config.trusted_proxies.iter().any(|network| network.contains(address));
        let trusted = is_ours(&peer);
        Self {
            conditions: Conditions::of(&request.headers),
            client: hops::client(&request.headers, peer, is_ours),
            peer,
            trusted,
            secure,
            scheme: if secure || (trusted && hops::came_by_https(&request.headers)) { "https" } else { "http" },
            host,
            origin: Arc::clone(&current.origins[upstream]),
            settings: settings_for(&config.upstreams[upstream], &keyed_host, &request.uri),
            keyed_host,
            request,
        }
    }

    /// Why the request cannot be one for a feed, if it cannot.
    pub fn pass_reason(&self, body: &Body) -> Option<PassReason> {
        let is_plain_read = matches!(self.request.method, Method::GET | Method::HEAD)
            && body.is_end_stream()
            && self.request.uri.path().starts_with('/')
            && hops::upgrade(&self.request.headers).is_none();
        if self.settings.bypass { Some(PassReason::Bypass) } else { (!is_plain_read).then_some(PassReason::Method) }
    }

    pub fn has_looped(&self) -> bool {
        PSEUDONYM.has_looped(&self.request.headers, self.host.as_bytes(), &self.request.uri)
    }

    pub fn why_private(&self) -> Option<Unshared> {
        privacy::of_request(&self.request.headers, self.request.uri.query(), &self.settings)
    }

    pub fn is_private(&self) -> bool {
        self.why_private().is_some()
    }

    fn keyed_query(&self) -> Option<Cow<'_, str>> {
        let Settings { views, window, .. } = *self.settings;
        let is_ours = |name: &str| (views && is_view_parameter(name)) || (window.is_some() && is_full_parameter(name));
        keyed_query(self.request.uri.query(), &self.settings, is_ours)
    }

    /// Whether the request is for the origin's whole document, and not for the short window.
    pub fn wants_full(&self) -> bool {
        self.settings.window.is_some() && self.request.uri.query().is_some_and(asks_for_full)
    }

    /// The feed's version, as it is served to this request.
    pub fn current(&self, feed: &CachedFeed) -> CurrentVersion {
        CurrentVersion { short_feed: feed.current.short_feed.filter(|_| !self.wants_full()), ..feed.current }
    }

    /// Decides how the request is answered if `feed` is still current.
    pub fn decide(&self, feed: &CachedFeed, now: Time) -> Decision {
        answer::choose(&self.for_policy(), self.current(feed), &self.settings, now)
    }

    /// Returns `None` if the request is for the feed itself.
    pub fn view(&self) -> Option<Result<View, BadView>> {
        View::of(self.request.uri.query().filter(|_| self.settings.views)?)
    }

    pub fn key(&self) -> Key {
        let query = self.keyed_query();
        let tenant = self
            .trusted
            .then(|| self.request.headers.get(X_FORWARDED_HOST))
            .flatten()
            .filter(|tenant| **tenant != self.host);
        Key::new(self.scheme, &self.keyed_host, self.request.uri.path(), query.as_deref(), tenant)
    }

    pub fn site(&self) -> SiteId {
        SiteId::of(&self.keyed_host)
    }

    pub fn target(&self, key: Key) -> Target {
        Target { key, origin: Arc::clone(&self.origin), settings: Arc::clone(&self.settings) }
    }

    /// Whether the origin, given this request as it is, was asked just what our own fetch would ask.
    pub fn is_like_our_fetch(&self) -> bool {
        self.request.method == Method::GET
            && self.host == self.keyed_host
            && self.keyed_query().as_deref() == self.request.uri.query()
            && privacy::is_shareable(&self.request.headers, self.trusted)
    }

    pub fn for_policy(&self) -> answer::Request<'_> {
        answer::Request {
            method: &self.request.method,
            version: self.request.version,
            headers: &self.request.headers,
            from_trusted_proxy: self.trusted,
            conditions: &self.conditions,
        }
    }
}

/// Finds the settings by the keyed query, so that a rule for `/?feed=rss2` also covers it with `utm_source` added.
fn settings_for(site: &Upstream, host: &str, uri: &Uri) -> Arc<Settings> {
    let as_asked = site.settings(host, uri.path(), uri.query());
    // The origin may not mind letter case, and then `/Staff/feed` is the private `/staff/feed`.
    if !as_asked.private && uri.path().bytes().any(|byte| byte.is_ascii_uppercase()) {
        let folded = site.settings(host, &uri.path().to_ascii_lowercase(), uri.query());
        if folded.private {
            return folded;
        }
    }
    let keyed = keyed_query(uri.query(), &as_asked, |name| is_view_parameter(name) || is_full_parameter(name));
    if as_asked.private || keyed.as_deref() == uri.query() {
        as_asked
    } else {
        site.settings(host, uri.path(), keyed.as_deref())
    }
}

/// RFC 9112 §3.2
fn has_plain_target(Parts { uri, method, .. }: &Parts) -> bool {
    let is_ours = uri.scheme_str().map_or(uri.authority().is_none(), |scheme| matches!(scheme, "http" | "https"));
    is_ours && (uri.path().starts_with('/') || (uri.path() == "*" && method == Method::OPTIONS))
}

/// An absolute target overrules `Host` (RFC 9112 §3.2.2). Only HTTP/1.0 may name no host.
fn named_host(request: &Parts) -> Result<Option<HeaderValue>, BadRequest> {
    let mut lines = request.headers.get_all(HOST).into_iter();
    let host = match (request.uri.authority().map(Authority::as_str), lines.next(), lines.next()) {
        // RFC 9113 §8.3.1
        (Some(authority), Some(host), None)
            if request.version == Version::HTTP_2 && !host.as_bytes().eq_ignore_ascii_case(authority.as_bytes()) =>
        {
            return Err(BadRequest::BadHost);
        }
        (Some(authority), _, None) => HeaderValue::from_str(authority).map_err(|_| BadRequest::BadHost)?,
        (None, Some(host), None) => host.clone(),
        (None, None, _) if request.version == Version::HTTP_10 => return Ok(None),
        _ => return Err(BadRequest::BadHost),
    };
    if is_host(host.as_bytes()) { Ok(Some(host)) } else { Err(BadRequest::BadHost) }
}

/// Accepts a name or an address, and perhaps a port, but nothing that we and the origin could read differently.
fn is_host(host: &[u8]) -> bool {
    let name_length = match host.strip_prefix(b"[") {
        Some(rest) => match rest.iter().position(|byte| !(byte.is_ascii_hexdigit() || b":.".contains(byte))) {
            Some(end) if rest[end] == b']' => end + 2,
            _ => 0,
        },
        None => host.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(byte)).count(),
    };
    let is_port = |port: &[u8]| port.len() <= 5 && port.iter().all(u8::is_ascii_digit);
    (1..=255).contains(&name_length)
        && (name_length == host.len() || host[name_length..].strip_prefix(b":").is_some_and(is_port))
}
