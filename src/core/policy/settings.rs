//! The settings that may differ from feed to feed, as they apply to one request.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use http::header::USER_AGENT;
use url::Url;

use super::patterns::{self, Agents, Names};
use crate::core::history::Hints;
use crate::core::time::{DAY, HOUR, MINUTE, SECOND};

/// The one declaration of each setting, as `key: type = default, notation;`. It hands the list to the macro `$then`.
///
/// `Settings` is made from the types and defaults. `config` makes its reader from the notations, which it defines.
macro_rules! with_settings {
    ($then:ident) => {
        $then! {
            /// How long a stored feed is fresh. If unset, it is 60 s, or the origin's lifetime where that is shorter.
            refresh: Option<Duration> = None, Period;
            /// How long a request for a stale feed waits for the origin before it gets the stored version.
            stale_wait: Duration = 2 * SECOND, Period;
            /// How long the last good version is served while the origin fails (RFC 5861 §4).
            stale_if_error: Duration = 7 * DAY, Period;
            /// How often a fetch is unconditional, in case the origin's validators hide a change. If unset, one is
            /// daily, and before a body is sent from a copy that is older than `DEFAULT_VERIFY`.
            verify: Option<Duration> = None, Period;
            /// How long scrolled-off items are kept for readers that have been away.
            retention: Duration = 90 * DAY, PeriodOrForever;
            /// A feed that nobody has asked for in this long loses its history, unless `retention` is longer.
            forget_after: Duration = 365 * DAY, TimeoutOrNever;
            /// A reader whose version is further back than this many gets the full feed.
            max_versions: usize = 10_000, Count<1, 10_000_000>;
            /// Whether the history is published, under the `df-` parameters.
            views: bool = false, Flag;
            /// With `views`, whether the origin's own older pages are read into the archive, once.
            fill_archive: bool = false, Flag;
            /// Whether deltas and since pages name withdrawn items (RFC 6721).
            tombstones: bool = false, Flag;
            /// The most items in one delta.
            page_items: Option<usize> = None, Count<1, 1_000_000>;
            /// The longest wait for an answer's head, between its chunks, and for a whole feed.
            origin_timeout: Duration = MINUTE, Timeout;
            /// The longest silence in an event stream or a WebSocket.
            stream_timeout: Duration = HOUR, Timeout;
            /// Whether every request passes through. It is a switch for emergencies.
            bypass: bool = false, Flag;
            /// Whether requests to the origin carry our `Via`. A stock nginx compresses no answer to one that does.
            via: bool = false, Flag;
            /// Whether a redirect that names the origin's own address, port or scheme is given the client's instead.
            rewrite_redirects: bool = true, Flag;
            /// Whether readers that ask for a delta get one.
            deltas: bool = true, Flag;
            /// Whether deltas go also to requests that show signs of a cache in front of the proxy.
            deltas_via_caches: bool = false, Flag;
            /// Which readers get the items that came and went since their last poll.
            catch_up: CatchUp = CatchUp::Deltas, CatchUpChoice;
            /// If set, a 200 holds only the items that arrived within this time of the newest.
            window: Option<Duration> = None, PeriodOrOff;
            /// With `window`, a 200 holds this many items at least.
            window_items: usize = 5, Count<1, 1_000_000>;
            /// Whether the feed is a ranking, such as a front page, where an item that leaves was not withdrawn.
            ranked: bool = false, Flag;
            /// Whether cookies are dropped from requests for feeds and from their answers.
            ignore_cookies: bool = false, Flag;
            /// Whether feeds are the same for everyone, although the origin sends `Set-Cookie`, `private` or `no-store`.
            public: bool = false, Flag;
            /// Whether every request counts as private, as it must for feeds that are restricted by address.
            private: bool = false, Flag;
            /// Whether feeds are fetched between polls, so that nothing scrolls off unseen.
            background: bool = true, Flag;
            /// Whether answers are compressed for clients that accept it.
            compress: bool = true, Flag;
            /// Whether private answers are compressed too, although their sizes can give secrets away (BREACH).
            compress_private: bool = false, Flag;
            /// The largest feed, after decompression. A larger one passes through as any other file does.
            max_feed_size: usize = 32 << 20, DocumentSize;
            /// Past this, or the feed's own size if that is larger, a delta leaves out the oldest scrolled-off items.
            max_delta_size: usize = 4 << 20, DocumentSize;
            /// How many of a feed's earlier documents are kept as bases for byte deltas.
            earlier_documents: usize = 16, Count<0, 1000>;
            /// Elements or JSON members, named as the feed writes them, whose changes alone are no news.
            ignore: Arc<[String]> = Arc::default(), ElementNames;
            /// Headers that make a request private. `Authorization` and `Cookie` always do, and are never listed.
            private_headers: Arc<[HeaderName]> = PRIVATE_HEADERS.split(' ').map(HeaderName::from_static).collect(),
                HeaderNames;
            /// Headers that stay out of a feed's cache key although the origin's `Vary` names them. If unset, it is
            /// `User-Agent`, and a reader whose variant proves to differ passes through.
            ignore_vary: Option<Arc<[HeaderName]>> = None, HeaderNames;
            /// Query parameters that make a request private.
            private_params: Names = Names(PRIVATE_PARAMS.split(' ').map(String::from).collect()), ParameterNames;
            /// Query parameters that are left out of the cache key, and of the fetch of a feed.
            ignore_params: Names = Names(IGNORE_PARAMS.split(' ').map(String::from).collect()), ParameterNames;
            /// Readers that ask for deltas and then take them for the whole feed.
            no_delta_agents: Agents = Agents(NO_DELTA_AGENTS.map(String::from).into()), AgentNames;
            /// Whether readers are told how often to poll, and what they are told.
            hints: Hints = Hints::Off, HintsChoice;
            /// The longest interval that adaptive hints state.
            max_interval: Duration = DAY, PollInterval;
            /// After this long without a new item, readers are asked to poll in only one hour of the week.
            dormant_after: Duration = Duration::MAX, TimeoutOrNever;
            /// Whether the feed has ended, so that readers get a 410.
            gone: bool = false, Flag;
            /// The feed's new address, to which readers get a 301.
            moved_to: Option<Destination> = None, MovedTo;
            /// Whether `gone` and `moved_to` are said in HTTP or in a `<redirect>` document.
            redirect_form: RedirectForm = RedirectForm::Http, RedirectChoice;
            /// Whether the origin's `<redirect>` documents are turned into 301s and 410s.
            xml_redirects: bool = false, Flag;
            /// How long the origin's 404 for a feed is cached.
            not_found_for: Duration = 30 * SECOND, Period;
            /// Whether clients are refused that download an unchanged feed in full again and again.
            throttle: Throttle = Throttle::Off, ThrottleChoice;
            /// How many such downloads are allowed before the first refusal.
            throttle_burst: usize = 20, Count<1, 1_000_000>;
            /// After the burst, one download is allowed in each such interval.
            throttle_interval: Duration = 6 * HOUR, PollInterval;
            /// The WebSub hub to advertise and to ping.
            hub: Option<Url> = None, OptionalUrl;
        }
    };
}
pub(crate) use with_settings;

macro_rules! define_settings {
    ($($(#[$doc:meta])* $key:ident: $type:ty = $default:expr, $notation:ty;)*) => {
        /// The settings for one path, after every rule that matches it has been applied.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Settings {
            $($(#[$doc])* pub $key: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}
with_settings!(define_settings);

impl Settings {
    /// Whether a request with a cookie gets the shared feed.
    pub fn ignores_cookies(&self) -> bool {
        self.ignore_cookies || self.public
    }

    pub fn ignores_vary(&self, name: &HeaderName) -> bool {
        self.ignore_vary.as_ref().map_or(name == USER_AGENT, |ignored| ignored.contains(name))
    }

    /// Whether feeds here are fetched and stored at all.
    pub fn is_kept(&self) -> bool {
        !self.bypass && !self.private && !self.has_left()
    }

    /// Whether the configuration answers for the origin, with a 410 or a 301.
    pub fn has_left(&self) -> bool {
        !self.bypass && (self.gone || self.moved_to.is_some())
    }
}

pub const DEFAULT_VERIFY: Duration = Duration::from_secs(10 * MINUTE.as_secs());

const PRIVATE_HEADERS: &str = "x-api-key x-auth-token x-access-token remote-user x-remote-user x-forwarded-user \
    x-auth-request-user cf-access-jwt-assertion";
const PRIVATE_PARAMS: &str = "*token* key *_key *-key apikey feedkey authkey passkey auth auth_* authorization \
    *secret* pass passwd password pwd sig *signature jwt session* sid phpsessid jsessionid";
const IGNORE_PARAMS: &str = "utm_* fbclid gclid msclkid mc_cid mc_eid _ nocache cachebust cachebuster";
const NO_DELTA_AGENTS: [&str; 5] = ["Planet/", "planetplanet.org", "gPodder", "Rome Client", "ROME/"];

/// Which readers get the items that have scrolled off the origin's feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CatchUp {
    Off,
    /// Those that ask for a delta.
    Deltas,
    /// All that name a version. Those that ask for no delta get them in a 200, after the current items.
    All,
}

/// Whether repeated full downloads are refused. A dry run only counts what it would refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Throttle {
    Off,
    On,
    DryRun,
}

/// How readers are told that a feed has moved or ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RedirectForm {
    Http,
    Xml,
}

/// Where a feed has moved to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// A `*` in it stands for what the last `*` of `pattern` matched.
    pub url: Arc<str>,
    /// The path of the rule that set it.
    pub pattern: Option<Arc<[u8]>>,
}

impl Destination {
    /// `path` and `query` are as the request has them. The query goes along only with the rest of the path.
    pub fn location(&self, path: &str, query: Option<&str>) -> String {
        let Some((before, after)) = self.url.split_once('*') else { return self.url.to_string() };
        let rest = patterns::wildcard_part(self.pattern.as_deref().unwrap_or(b"/*"), path);
        let mark = if self.url.contains('?') { "&" } else { "?" };
        [before, &rest, after, query.map_or("", |_| mark), query.unwrap_or_default()].concat()
    }
}
