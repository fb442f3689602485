//! Answers one client's logged polls again, as the proxy would.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use http::HeaderMap;

use super::assume::{Case, Client};
use super::{DORMANT_INTERVAL, Remedies};
use crate::core::cost::{Server, Transport, WireBytes};
use crate::core::digest::Digest;
use crate::core::policy::settings::Settings;
use crate::core::policy::throttle::DownloadLimiter;
use crate::core::time::Time;
use crate::tools::bench::log::poll::{Facts, Poll, Response};

/// The head and the line of text in the proxy's own 429 or 410.
const REFUSAL: (u64, u64) = (170, 67);
/// The line that carries a hint.
const HINT_HEADER: u64 = "cache-control: max-age=3600\r\n".len() as u64;
/// A reader's timer may fire early by one part in this many.
const TIMER_SLACK: u32 = 20;

pub struct Replay {
    transport: Transport,
    settings: Settings,
    limiter: DownloadLimiter,
    no_headers: HeaderMap,
    /// Numbers the versions of all runs, so that the limiter keeps the runs apart.
    version: u128,
}

/// What one client has and does.
#[derive(Default)]
struct State {
    has_feed: bool,
    /// How many versions have come since it last got one.
    lacks: u32,
    /// It would not poll before this time.
    waits_until: Time,
}

impl Replay {
    pub fn new(transport: Transport) -> Self {
        let (settings, limiter) = (Settings::default(), DownloadLimiter::default());
        Self { transport, settings, limiter, no_headers: HeaderMap::new(), version: 0 }
    }

    pub fn run(&mut self, client: &Client<'_>, plan: Remedies) -> WireBytes {
        let (mut state, mut total) = (State::default(), WireBytes::default());
        // The latest poll that brought the whole feed, which has the size of the current version.
        let mut document = None;
        self.version += 1;
        for (poll, &news) in client.polls.iter().zip(client.news) {
            // A new validator on a body of the same size is most often a rebuild, which the proxy sees through.
            let may_be_edit = client.got_304 && poll.response == Response::Whole && client.assumed.case == Case::Worst;
            state.lacks += u32::from(news.max(may_be_edit.into()));
            self.version += u128::from(news);
            if poll.response.has_document() {
                document = Some(poll);
            }
            let now = Time::from_seconds(poll.time.into());
            if now < state.waits_until {
                continue;
            }
            // No remedy applies to a private feed.
            let plan = if poll.is_private() { Remedies::empty() } else { plan };
            let (head, body) = self.answer(client, poll, document, plan, &mut state);
            // At worst the proxy stays behind today's server, which goes on making the handshakes.
            let is_behind = client.assumed.case == Case::Worst && !poll.has(Facts::PROXIED);
            let server = if is_behind { Server::Nginx } else { Server::Deltafeed };
            total += poll.transport(self.transport).poll(server, head.unwrap_or(poll.response.head(server)), body);
        }
        total
    }

    /// Returns the sizes of the head, unless it stays as it was, and of the body.
    fn answer(
        &mut self,
        client: &Client<'_>,
        poll: &Poll,
        document: Option<&Poll>,
        plan: Remedies,
        state: &mut State,
    ) -> (Option<u64>, u64) {
        let now = Time::from_seconds(poll.time.into());
        let refusal = (Some(REFUSAL.0), REFUSAL.1);
        if plan.contains(Remedies::GONE) && client.assumed.feed.missing_since.is_some_and(|since| poll.time >= since) {
            if client.program.stops_at_410 && !client.may_be_many {
                state.waits_until = Time(i64::MAX);
            }
            return refusal;
        }
        // With a login, a feed is not compressed, and its origin is asked every time.
        if !poll.response.is_success() || poll.has(Facts::LOGIN) {
            return (None, poll.size.into());
        }
        if plan.contains(Remedies::THROTTLE)
            && let Some(wait) = self.refusal(client, poll)
        {
            if client.program.obeys_retry_after {
                state.waits_until = now + wait;
            }
            return refusal;
        }

        let is_current = client.revalidates && state.lacks == 0;
        let is_repeat_in_own_log = poll.has(Facts::PROXIED) && poll.response.has_document();
        let (response, body) = match document.filter(|_| !is_current || is_repeat_in_own_log) {
            None => (Response::NotModified, 0),
            Some(document) => (Response::Whole, body(client, document, plan, state)),
        };
        (state.has_feed, state.lacks) = (true, 0);
        let mut head = response.head(Server::Deltafeed);
        if client.assumed.case == Case::Worst && !poll.has(Facts::PROXIED) {
            head = response.head(Server::Nginx);
        }
        if plan.contains(Remedies::HINTS) {
            head += HINT_HEADER;
            state.waits_until = now + self.pause(client, response, plan, now).unwrap_or_default();
        }
        (Some(head), body)
    }

    /// How long the throttle tells the client to wait, if it refuses this poll.
    fn refusal(&self, client: &Client<'_>, poll: &Poll) -> Option<Duration> {
        if poll.has(Facts::WOULD_THROTTLE) {
            return Some(Duration::ZERO);
        }
        if client.revalidates || client.may_be_many || client.polls.len() <= self.settings.throttle_burst {
            return None;
        }
        let (address, now) = (IpAddr::from(Ipv4Addr::UNSPECIFIED), Time::from_seconds(poll.time.into()));
        self.limiter.admit(address, &self.no_headers, Digest(self.version), &self.settings, now).err()
    }

    /// How long a hint keeps the client from polling.
    fn pause(&self, client: &Client<'_>, response: Response, plan: Remedies, now: Time) -> Option<Duration> {
        let obedience = client.program.obeys_hints.filter(|_| !client.may_be_many && client.polls.len() > 1)?;
        if obedience.only_after_body && response == Response::NotModified {
            return None;
        }
        let longest = if plan.contains(Remedies::DORMANT) { DORMANT_INTERVAL } else { self.settings.max_interval };
        let interval = client.assumed.hint(now, longest)?.min(obedience.longest);
        Some(interval - interval / TIMER_SLACK)
    }
}

/// The size of the proxy's body, where the origin's was that of `document`.
fn body(client: &Client<'_>, document: &Poll, plan: Remedies, state: &State) -> u64 {
    let (assumed, logged) = (client.assumed, f64::from(document.size));
    if document.response == Response::Delta {
        return document.size.into();
    }
    let is_proxied = document.has(Facts::PROXIED);
    let plain = if assumed.was_compressed(document) { logged / assumed.shares.origin } else { logged };
    let whole = if is_proxied { logged } else { logged.min(plain * assumed.coded_share(document, client.program)) };

    let names_version = client.revalidates && state.has_feed;
    let lacking = if names_version { (assumed.shares.delta * f64::from(state.lacks)).min(1.0) } else { 0.0 };
    let share = if names_version && client.asks_for_deltas && !is_proxied {
        lacking
    } else if plan.contains(Remedies::WINDOW) {
        let is_plain = whole == plain && !is_proxied;
        lacking.max(if is_plain { assumed.shares.plain_window } else { assumed.shares.window })
    } else {
        1.0
    };
    (whole * share).round() as u64
}
