//! Tells a WebSub hub of a feed's new versions (WebSub §6).

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, USER_AGENT};
use http::{Request, StatusCode};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use url::{Position, Url, form_urlencoded};

use crate::core::history::LogHead;
use crate::core::http::caching;
use crate::core::policy::key::Key;
use crate::core::time::HOUR;
use crate::engine::{FeedEvent, FeedListener};
use crate::net::body::Body;
use crate::net::upstream::Client;
use crate::runtime::clock::Clock;
use crate::runtime::task::TaskError;

const MAX_WAITING: usize = 10_000;
/// Work that can wait does so from here on, which leaves room for the pings that readers' polls cause.
const CROWDED: usize = MAX_WAITING / 2;
const MAX_CONCURRENT_PINGS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(20);
const SECONDS_BEFORE_RETRIES: [u64; 5] = [10, 60, 300, 1800, 3600];

pub struct WebSub {
    /// Hubs come only from the configuration, so this stays small.
    hubs: Mutex<HashMap<Url, Arc<Hub>>>,
    /// Each ping that is not waiting for a retry holds a receiver.
    busy: watch::Sender<()>,
    abort: Arc<Notify>,
    clock: Clock,
}

struct Hub {
    url: Url,
    client: Client,
    permits: Semaphore,
    /// The topics that have a ping under way, and whether each has had a new version since its last attempt.
    waiting: Mutex<HashMap<String, bool>>,
    /// It is notified when a topic leaves `waiting`.
    ping_ended: Notify,
}

struct PingFailed {
    cause: String,
    /// The least wait before another attempt, if there is a point in one.
    retry: Option<Duration>,
}

impl WebSub {
    pub fn new(clock: Clock) -> Self {
        Self { hubs: Mutex::default(), busy: watch::Sender::default(), abort: Arc::default(), clock }
    }

    /// Returns when no ping is on the wire.
    pub async fn settle(&self) {
        self.busy.closed().await;
    }

    /// Returns when this hub's queue has room for more pings.
    pub async fn wait_for_room(&self, url: &Url) {
        let Some(hub) = self.hubs.lock().get(url).cloned() else { return };
        loop {
            let ping_ended = hub.ping_ended.notified();
            if hub.waiting.lock().len() < CROWDED {
                return;
            }
            ping_ended.await;
        }
    }

    pub fn abort(&self) {
        for hub in self.hubs.lock().values() {
            let pings = hub.waiting.lock().len();
            if pings > 0 {
                tracing::warn!(hub = hub.url.host_str(), pings, "stopping with pings that the hub has not taken");
            }
        }
        self.abort.notify_waiters();
    }

    fn hub(&self, url: &Url) -> Result<Arc<Hub>, String> {
        let mut hubs = self.hubs.lock();
        if let Some(hub) = hubs.get(url) {
            return Ok(Arc::clone(hub));
        }
        let client = Client::for_url(url, self.clock.clone()).map_err(|error| error.to_string())?;
        let (permits, waiting, ping_ended) = (Semaphore::new(MAX_CONCURRENT_PINGS), Mutex::default(), Notify::new());
        let hub = Hub { url: url.clone(), client, permits, waiting, ping_ended };
        Ok(Arc::clone(hubs.entry(url.clone()).or_insert(Arc::new(hub))))
    }

    fn ping(&self, url: &Url, topic: &str, feed: &Key) -> Result<(), String> {
        let hub = self.hub(url)?;
        let mut waiting = hub.waiting.lock();
        if waiting.len() >= MAX_WAITING && !waiting.contains_key(topic) {
            return Err(format!("{MAX_WAITING} pings are waiting for it already"));
        }
        if waiting.insert(topic.to_owned(), true).is_some() {
            return Ok(());
        }
        drop(waiting);
        let work =
            hub.deliver(topic.to_owned(), feed.clone(), self.clock.clone(), self.busy.clone(), self.busy.subscribe());
        let aborted = Arc::clone(&self.abort).notified_owned();
        tokio::spawn(async move {
            tokio::select! {
                ended = AssertUnwindSafe(work).catch_unwind() => drop(ended.map_err(TaskError::from_panic)),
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
            if let Err(PingFailed { cause, retry }) = self.attempt(&topic, &clock).await {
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
                self.ping_ended.notify_waiters();
                return;
            }
            waits = SECONDS_BEFORE_RETRIES.iter();
        }
    }

    async fn attempt(&self, topic: &str, clock: &Clock) -> Result<(), PingFailed> {
        let _permit = self.permits.acquire().await;
        self.waiting.lock().insert(topic.to_owned(), false);
        let pairs = [("hub.mode", "publish"), ("hub.url", topic)];
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let request = Request::post(&self.url[Position::BeforePath..Position::AfterQuery])
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(CONTENT_LENGTH, form.len())
            .header(USER_AGENT, concat!("deltafeed/", env!("CARGO_PKG_VERSION")))
            .body(Body::from(Bytes::from(form)))
            .map_err(|error| PingFailed { cause: error.to_string(), retry: None })?;
        let response = self.client.send_within(request, TIMEOUT).await;
        let response =
            response.map_err(|failure| PingFailed { cause: failure.to_string(), retry: Some(Duration::ZERO) })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let is_transient =
            status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        Err(PingFailed {
            cause: format!("it answered {}", status.as_u16()),
            retry: is_transient.then(|| caching::retry_after(response.headers(), clock.now()).unwrap_or_default()),
        })
    }
}

fn give_up(feed: &Key, hub: &Url, cause: &str) {
    tracing::warn!(%feed, hub = hub.host_str(), "the hub was not told of a new version: {cause}");
}

impl FeedListener for WebSub {
    /// The new version is in the cache by now, which matters because the hub fetches it at once.
    fn on_event(self: Arc<Self>, event: FeedEvent<'_>) {
        let FeedEvent::Fetched { target, before: Some(before), after, .. } = event else { return };
        let Some(url) = &target.settings.hub else { return };
        let is_new = |head: &LogHead| before.version.id().is_none_or(|earlier| earlier.seq != head.seq);
        if let Some(head) = after.version.head().filter(|head| head.changes_items && is_new(head))
            && let Some(polling) = target.polling(&after.fetch_state())
            && let Some(push) = polling.push(&head)
            && let Err(cause) = self.ping(url, push.topic, &target.key)
        {
            give_up(&target.key, url, &cause);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;
    use crate::core::time::Time;
    use crate::runtime::clock::ManualClock;

    #[tokio::test]
    async fn a_crowded_hub_has_room_again_when_a_ping_ends() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url: Url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
        let websub = WebSub::new(Clock::Manual(ManualClock::new(Time(0))));
        websub.hub(&url).unwrap().waiting.lock().extend((1..CROWDED).map(|topic| (topic.to_string(), false)));
        websub.ping(&url, "last", &Key::new("http", "blog.example", "/feed", None, None)).unwrap();
        let mut room = pin!(websub.wait_for_room(&url));
        assert!(room.as_mut().now_or_never().is_none());

        let mut socket = listener.accept().await.unwrap().0;
        socket.read_u8().await.unwrap();
        socket.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
        room.await;
    }
}
