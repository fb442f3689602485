//! The settings that may differ from path to path. Each is declared once: type, default and how it is read.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use http::header::{AUTHORIZATION, COOKIE, USER_AGENT};
use url::Url;

use super::error::{Invalid, Problem};
use super::remedies::{self, Destination, Hints, RedirectForm, Throttle};
use super::table::{Table, Value};
use super::{Agents, Names, units};
use crate::core::time::{DAY, HOUR, MINUTE, SECOND};

macro_rules! settings {
    ($($(#[$doc:meta])* $key:ident: $type:ty = $default:expr, $read:expr, $merge:ident;)*) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Settings {
            $($(#[$doc])* pub $key: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }

        pub(super) const KEYS: &[&str] = &[$(stringify!($key)),*];

        /// What one table of the file sets.
        #[derive(Clone, Debug)]
        pub(super) struct Layer {
            $($key: Option<$type>,)*
        }

        impl Layer {
            pub fn read(table: &Table<'_>) -> Result<Self, Problem> {
                Self { $($key: table.get(stringify!($key)).map($read).transpose()?,)* }.settled(table)
            }

            pub fn over(&self, mut settings: Settings) -> Settings {
                $(if let Some(value) = &self.$key {
                    $merge(&mut settings.$key, value);
                })*
                settings
            }
        }
    };
}

settings! {
    /// How long a stored feed is served without asking the origin. Unset: 60 s, or the origin's shorter lifetime.
    refresh: Option<Duration> = None, |value| value.duration().map(Some), replace;
    /// How long a request for a stale feed waits for the origin before it gets the stored version.
    stale_wait: Duration = 2 * SECOND, Value::duration, replace;
    /// How long the last good version stands in for a failing origin.
    stale_if_error: Duration = 7 * DAY, Value::duration, replace;
    /// How often a fetch is unconditional, in case the origin's validators lie.
    verify: Duration = 10 * MINUTE, Value::duration, replace;
    /// How long scrolled-off items are kept for readers that have been away.
    retention: Duration = 90 * DAY, Value::duration_or_forever, replace;
    /// A feed that nobody has asked for in this long loses its history, unless `retention` is longer.
    forget_after: Duration = 365 * DAY, Value::timeout_or_never, replace;
    /// A reader whose version is further back than this many gets the full feed.
    max_versions: usize = 10_000, |value| value.count(1..=10_000_000), replace;
    /// Publish the history, under the `df-` parameters.
    views: bool = false, Value::flag, replace;
    /// With `views`: read the origin's own older pages into the archive, once.
    fill_archive: bool = false, Value::flag, replace;
    /// Tell delta readers and since pages of withdrawn items.
    tombstones: bool = false, Value::flag, replace;
    /// The most items in one delta.
    page_items: Option<usize> = None, |value| value.count(1..=1_000_000).map(Some), replace;
    /// The wait for an answer's head, between its chunks, and for a whole feed.
    origin_timeout: Duration = MINUTE, Value::timeout, replace;
    /// The longest silence in an event stream or a WebSocket.
    stream_timeout: Duration = HOUR, Value::timeout, replace;
    /// Pass everything through: a switch for emergencies.
    bypass: bool = false, Value::flag, replace;
    deltas: bool = true, Value::flag, replace;
    /// Send deltas also to requests that show signs of a cache in front of us.
    deltas_via_caches: bool = false, Value::flag, replace;
    /// Put scrolled-off items into deltas.
    catch_up: bool = true, Value::flag, replace;
    /// An item that leaves is never taken as withdrawn.
    ranked: bool = false, Value::flag, replace;
    /// Drop cookies, both ways, from feeds.
    ignore_cookies: bool = false, Value::flag, replace;
    /// Treat every request as private, as feeds restricted by address need.
    private: bool = false, Value::flag, replace;
    /// Fetch feeds between polls, so that nothing scrolls off unseen.
    background: bool = true, Value::flag, replace;
    compress: bool = true, Value::flag, replace;
    /// Compress private answers too, whose sizes can then give secrets away (BREACH).
    compress_private: bool = false, Value::flag, replace;
    /// Counted after decompression. A larger feed streams through as any other file does.
    max_feed_size: usize = 32 << 20, Value::document_size, replace;
    /// Past this, or the feed's own size if that is larger, a delta leaves out the oldest scrolled-off items.
    max_delta_size: usize = 4 << 20, Value::document_size, replace;
    /// How many of a feed's earlier documents are kept as bases for byte deltas.
    earlier_documents: usize = 16, |value| value.count(0..=1000), replace;
    /// More stamps: element names as the feed writes them, or JSON members.
    ignore: Arc<[String]> = Arc::default(), |value| value.list(units::element_name).map(Arc::from), replace;
    /// Besides `Authorization` and `Cookie`, which always count and are never in this list.
    private_headers: Arc<[HeaderName]> = PRIVATE_HEADERS.map(HeaderName::from_static).into(), headers, add_headers;
    /// Headers that stay out of a feed's key although the origin's `Vary` names them.
    ignore_vary: Arc<[HeaderName]> = [USER_AGENT].into(), headers, replace;
    private_params: Names = Names::from_iter(PRIVATE_PARAMS.split(' ')), names, add_names;
    /// Neither keyed nor forwarded when a feed is fetched.
    ignore_params: Names = Names::from_iter(IGNORE_PARAMS.split(' ')), names, replace;
    /// Readers that ask for deltas and then take them for the whole feed.
    no_delta_agents: Agents = Agents::from_iter(NO_DELTA_AGENTS), names, replace;
    /// Tell readers how often to poll.
    hints: Hints = Hints::Off, |value| value.parsed(Hints::parse), replace;
    /// The longest interval that adaptive hints say.
    max_interval: Duration = DAY, |value| value.parsed(remedies::interval), replace;
    /// After this long without a new item, ask readers to poll in one hour of the week only.
    dormant_after: Duration = Duration::MAX, Value::timeout_or_never, replace;
    gone: bool = false, Value::flag, replace;
    moved_to: Option<Destination> = None, |value| value.parsed(Destination::parse), replace;
    /// How `gone` and `moved_to` are said.
    redirect_form: RedirectForm = RedirectForm::Http, |value| value.parsed(RedirectForm::parse), replace;
    /// Turn the origin's `<redirect>` documents into 301s and 410s.
    xml_redirects: bool = false, Value::flag, replace;
    /// How long the origin's 404 for a feed is repeated without asking it again.
    not_found_for: Duration = 30 * SECOND, Value::duration, replace;
    /// Refuse clients that download an unchanged feed in full again and again.
    throttle: Throttle = Throttle::Off, |value| value.parsed(Throttle::parse), replace;
    /// How many such downloads go unrefused.
    throttle_burst: usize = 20, |value| value.count(1..=1_000_000), replace;
    /// After the burst, one is allowed in each such time.
    throttle_interval: Duration = 6 * HOUR, |value| value.parsed(remedies::interval), replace;
    /// The WebSub hub to advertise and to ping.
    hub: Option<Url> = None, |value| value.parsed(remedies::optional_url), replace;
}

impl Layer {
    pub fn for_pattern(mut self, path: &[u8]) -> Self {
        if let Some(Some(destination)) = &mut self.moved_to {
            destination.pattern = Some(path.into());
        }
        self
    }

    /// A feed has either ended or moved, so a rule that says one undoes a wider rule's other.
    fn settled(mut self, table: &Table<'_>) -> Result<Self, Problem> {
        match (self.gone, &self.moved_to, table.get("gone")) {
            (Some(true), Some(Some(_)), Some(gone)) => {
                return Err(
                    gone.refuse(Invalid::new("a feed cannot be both gone and moved").help("keep one of the two"))
                );
            }
            (Some(true), ..) => self.moved_to = Some(None),
            (_, Some(Some(_)), _) => self.gone = Some(false),
            _ => {}
        }
        Ok(self)
    }
}

impl Settings {
    /// Whether feeds here are fetched and stored at all.
    pub fn is_kept(&self) -> bool {
        !self.bypass && !self.private && !self.has_left()
    }

    /// Whether the configuration answers for the origin, with a 410 or a 301.
    pub fn has_left(&self) -> bool {
        !self.bypass && (self.gone || self.moved_to.is_some())
    }
}

const PRIVATE_HEADERS: [&str; 8] = [
    "x-api-key",
    "x-auth-token",
    "x-access-token",
    "remote-user",
    "x-remote-user",
    "x-forwarded-user",
    "x-auth-request-user",
    "cf-access-jwt-assertion",
];
const PRIVATE_PARAMS: &str = "*token* key *_key *-key apikey feedkey authkey passkey auth auth_* authorization \
    *secret* pass passwd password pwd sig *signature jwt session* sid phpsessid jsessionid";
const IGNORE_PARAMS: &str = "utm_* fbclid gclid msclkid mc_cid mc_eid _ nocache cachebust cachebuster";
const NO_DELTA_AGENTS: [&str; 5] = ["Planet/", "planetplanet.org", "gPodder", "Rome Client", "ROME/"];

fn headers(value: Value<'_>) -> Result<Arc<[HeaderName]>, Problem> {
    value.list(units::header_name).map(Arc::from)
}

fn names<T: FromIterator<String>>(value: Value<'_>) -> Result<T, Problem> {
    value.list(units::name).map(T::from_iter)
}

fn replace<T: Clone>(setting: &mut T, value: &T) {
    setting.clone_from(value);
}

// The lists that keep content private only grow: naming one more entry must not switch off the others.
fn add_headers(setting: &mut Arc<[HeaderName]>, more: &[HeaderName]) {
    let is_new = |name: &&HeaderName| !setting.contains(name) && **name != AUTHORIZATION && **name != COOKIE;
    *setting = setting.iter().chain(more.iter().filter(is_new)).cloned().collect();
}

fn add_names(setting: &mut Names, more: &Names) {
    let known = setting.patterns();
    *setting = known.iter().chain(more.patterns().iter().filter(|name| !known.contains(name))).collect();
}
