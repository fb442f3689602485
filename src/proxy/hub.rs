//! Telling a WebSub hub of new versions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, USER_AGENT};
use http::{Request, StatusCode};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use url::{Position, Url, form_urlencoded};

use super::Proxy;
use super::kept::Feed;
use super::target::Target;
use crate::config::{Config, Settings};
use crate::core::http::caching;
use crate::core::policy::key::Key;
use crate::core::time::HOUR;
use crate::net::body::Body;
use crate::net::upstream::Client;
use crate::runtime::clock::Clock;

const MOST_WAITING: usize = 10_000;
const AT_ONCE_PER_HUB: usize = 8;
const TIME_LIMIT: Duration = Duration::from_secs(20);
const SECONDS_BEFORE_RETRIES: [u64; 5] = [10, 60, 300, 1800, 3600];

#[derive(Default)]
pub struct Hubs {
    /// Only those of the configuration.
    known: Mutex<HashMap<Url, Arc<Hub>>>,
    /// Each ping that is not waiting for a retry holds a receiver.
    busy: watch::Sender<()>,
    abort: Arc<Notify>,
}

struct Hub {
    url: Url,
    client: Client,
    room: Semaphore,
    /// By topic: whether there is a version newer than the last attempt.
    waiting: Mutex<HashMap<String, bool>>,
}

struct Setback {
    cause: String,
    /// The least wait before another attempt, if there is a point in one.
    retry: Option<Duration>,
}

impl Hubs {
    /// Returns when no ping is on the wire.
    pub async fn settle(&self) {
        self.busy.closed().await;
    }

    pub fn abort(&self) {
        self.abort.notify_waiters();
    }

    fn at(&self, url: &Url, clock: &Clock) -> Result<Arc<Hub>, String> {
        let mut known = self.known.lock();
        if let Some(hub) = known.get(url) {
            return Ok(Arc::clone(hub));
        }
        let config = Config::for_upstream(&url[..Position::BeforePath]).map_err(|invalid| invalid.to_string())?;
        let client = Client::new(&config.upstreams[0], clock.clone()).map_err(|error| error.to_string())?;
        let hub = Hub { url: url.clone(), client, room: Semaphore::new(AT_ONCE_PER_HUB), waiting: Mutex::default() };
        Ok(Arc::clone(known.entry(url.clone()).or_insert(Arc::new(hub))))
    }

    fn ping(&self, url: &Url, topic: &str, feed: &Key, clock: &Clock) -> Result<(), String> {
        let hub = self.at(url, clock)?;
        let mut waiting = hub.waiting.lock();
        if waiting.len() >= MOST_WAITING && !waiting.contains_key(topic) {
            return Err(format!("{MOST_WAITING} pings are waiting for it already"));
        }
        if waiting.insert(topic.to_owned(), true).is_some() {
            return Ok(());
        }
        drop(waiting);
        let work = hub.deliver(topic.to_owned(), feed.clone(), clock.clone(), self.busy.clone(), self.busy.subscribe());
        let aborted = Arc::clone(&self.abort).notified_owned();
        tokio::spawn(async move {
            tokio::select! {
                () = work => {}
                () = aborted => {}
            }
        });
        Ok(())
    }
}

impl Hub {
    async fn deliver(
        self: Arc<Self>,
        topic: String,
        feed: Key,
        clock: Clock,
        busy: watch::Sender<()>,
        mut active: watch::Receiver<()>,
    ) {
        let mut waits = SECONDS_BEFORE_RETRIES.iter();
        loop {
            if let Err(Setback { cause, retry }) = self.attempt(&topic, &clock).await {
                if let Some((least, &seconds)) = retry.zip(waits.next()) {
                    tracing::debug!(%feed, "the hub will be pinged again: {cause}");
                    let pause = clock.sleep(Duration::from_secs(seconds).max(least.min(HOUR)));
                    drop(active);
                    pause.await;
                    active = busy.subscribe();
                    continue;
                }
                give_up(&feed, &self.url, &cause);
            }
            let mut waiting = self.waiting.lock();
            // The hub may have fetched the feed before the version that came meanwhile.
            if waiting.get(&topic) != Some(&true) {
                waiting.remove(&topic);
                return;
            }
            waits = SECONDS_BEFORE_RETRIES.iter();
        }
    }

    async fn attempt(&self, topic: &str, clock: &Clock) -> Result<(), Setback> {
        let _room = self.room.acquire().await;
        self.waiting.lock().insert(topic.to_owned(), false);
        let pairs = [("hub.mode", "publish"), ("hub.url", topic)];
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let request = Request::post(&self.url[Position::BeforePath..Position::AfterQuery])
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(CONTENT_LENGTH, form.len())
            .header(USER_AGENT, concat!("deltafeed/", env!("CARGO_PKG_VERSION")))
            .body(Body::from(Bytes::from(form)))
            .map_err(|error| Setback { cause: error.to_string(), retry: None })?;
        let settings = Settings { origin_timeout: TIME_LIMIT, ..Settings::default() };
        let answer = self.client.send(request, &settings).await;
        let answer = answer.map_err(|failure| Setback { cause: failure.to_string(), retry: Some(Duration::ZERO) })?;
        let status = answer.status();
        if status.is_success() {
            return Ok(());
        }
        let may_pass =
            status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        Err(Setback {
            cause: format!("it answered {}", status.as_u16()),
            retry: may_pass.then(|| caching::retry_after(answer.headers(), clock.now()).unwrap_or_default()),
        })
    }
}

fn give_up(feed: &Key, hub: &Url, cause: &str) {
    tracing::warn!(%feed, hub = hub.host_str(), "the hub was not told of a new version: {cause}");
}

impl Proxy {
    /// `after` must be in the directory by now, since the hub fetches it at once.
    pub(super) fn tell_hub(&self, target: &Target, before: Option<&Feed>, after: &Feed) {
        let (Some(url), Some(before), Some(head)) = (&target.settings.hub, before, after.version.head()) else {
            return;
        };
        if !head.changes_items || before.version.version_id().is_some_and(|earlier| earlier.seq == head.seq) {
            return;
        }
        if let Some(polling) = target.polling(&after.notes())
            && let Some(push) = polling.push(&head)
            && let Err(cause) = self.hubs.ping(url, push.topic, &target.key, &self.clock)
        {
            give_up(&target.key, url, &cause);
        }
    }
}
