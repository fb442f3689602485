//! The engine's parts, the jobs and the proxy, each without the layers above it.

mod fleet;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use deltafeed::internals::config::Config;
use deltafeed::internals::core::digest::Digest;
use deltafeed::internals::core::http::coding::Offer;
use deltafeed::internals::core::http::conditions::Conditions;
use deltafeed::internals::core::policy::answer::NoDelta;
use deltafeed::internals::core::policy::key::Key;
use deltafeed::internals::engine::coordinator::FetchTurn;
use deltafeed::internals::engine::{
    BaseIndex, BodyCache, CachedFeed, Coordinator, Engine, FeedCache, FeedEvent, FeedListener, NegativeEntry, Purges,
    RefreshReason, RefreshResult, RenderRequest, Renderer, Representation, Target, Upstreams,
};
use deltafeed::internals::jobs::backfill::Backfill;
use deltafeed::internals::jobs::poller::Poller;
use deltafeed::internals::jobs::sweeper::Sweeper;
use deltafeed::internals::jobs::websub::WebSub;
use deltafeed::internals::proxy::{Peer, Proxy, RequestContext, Route};
use deltafeed::internals::runtime::clock::{Clock, ManualClock};
use deltafeed::internals::runtime::single_flight::SingleFlight;
use deltafeed::internals::runtime::task::TaskError;
use deltafeed::internals::runtime::workers::Workers;
use deltafeed::internals::store::{self, Store};
use http::HeaderMap;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::rig::{Blog, DAY, FEED, HOST, Origin, Page, REFRESH, RequestBuilder, SECOND, START, items, valkey};

const MEMORY: u64 = 1 << 20;

/// An engine, by default on a SQLite file, with no proxy, job or listener.
struct Parts {
    engine: Engine,
    origin: Origin,
    time: ManualClock,
    target: Target,
    _folder: TempDir,
}

impl Parts {
    async fn new(blog: &Blog, settings: &str) -> Self {
        Self::with_store(blog, settings, None).await
    }

    async fn with_store(blog: &Blog, settings: &str, store: Option<Arc<dyn Store>>) -> Self {
        let (origin, time, folder) = (Origin::start().await, ManualClock::new(START), tempfile::tempdir().unwrap());
        origin.serve(FEED, blog.page());
        let toml = format!("[[upstream]]\nurl = \"{}\"\n{settings}", origin.url());
        let config = Config::parse(toml.as_bytes(), &Path::join(folder.path(), "proxy.toml")).unwrap();
        let store = match store {
            Some(store) => store,
            None => store::open(&config.store).await.unwrap().into(),
        };
        let clock = Clock::Manual(time.clone());
        let engine = Engine::new(Upstreams::new(config, &clock).unwrap(), store, clock);
        let target = engine.upstreams.target(Key::new("http", HOST, FEED, None, None));
        Self { engine, origin, time, target, _folder: folder }
    }

    async fn refresh(&self) -> Arc<CachedFeed> {
        match self.engine.refresher.refresh(&self.target, RefreshReason::Miss).result().await {
            Ok(RefreshResult::Feed(feed)) => feed,
            _ => panic!("the refresh brought no feed"),
        }
    }

    /// The origin gets a new post, and the cached feed goes stale.
    fn publish(&self, blog: &mut Blog) {
        self.origin.serve(FEED, blog.publish(1).page());
        self.time.advance(REFRESH);
    }

    fn coordinator(&self, store: Arc<dyn Store>) -> Coordinator {
        let bases = Arc::new(BaseIndex::new(MEMORY, store.clone()));
        Coordinator::new(store, Arc::new(BodyCache::new(MEMORY)), bases, self.engine.clock.clone())
    }
}

#[tokio::test]
async fn a_feed_cache_loads_from_the_store_and_a_purge_makes_its_feed_stale() {
    let parts = Parts::new(&Blog::rss().with_posts(3), "").await;
    let stored = parts.refresh().await;
    let (store, clock, Target { key, settings, .. }) = (&parts.engine.store, &parts.engine.clock, &parts.target);
    let (bodies, purges) = (Arc::new(BodyCache::new(MEMORY)), Purges::new(store.clone(), clock.clone()));
    let cache = FeedCache::new(MEMORY, bodies.clone(), purges, store.clone(), clock.clone());

    assert!(cache.get(key).is_none());
    let feed = cache.load_feed(&parts.target).await.unwrap();
    assert_eq!(feed.current.tag, stored.current.tag);
    assert!(cache.is_fresh(&feed, settings, START));
    assert!(cache.purges.purge(key.site()).await);
    assert!(!cache.is_fresh(&feed, settings, START));

    cache.negative.put(key, NegativeEntry::TooLarge, START);
    assert_eq!(cache.negative.get(key, START + REFRESH), Some(NegativeEntry::TooLarge));
    assert_eq!(cache.negative.get(key, START + DAY), None);

    // A body whose making began before an erasure may hold erased text.
    let epoch = bodies.epoch();
    assert_eq!(cache.evict_erased(|_| true), std::slice::from_ref(key));
    bodies.put_plain(epoch, Digest(1), Bytes::from("erased"));
    assert_eq!(bodies.get_plain(Digest(1)), None);
}

#[derive(Default)]
struct Versions(Mutex<Vec<u64>>);

impl FeedListener for Versions {
    fn on_event(self: Arc<Self>, event: FeedEvent<'_>) {
        if let FeedEvent::Fetched { after, .. } = event {
            self.0.lock().push(after.version.id().unwrap().seq);
        }
    }
}

#[tokio::test]
async fn a_refresher_fetches_once_for_all_who_wait_and_emits_one_event() {
    let mut blog = Blog::rss().with_posts(3);
    let (parts, versions) = (Parts::new(&blog, "").await, Arc::new(Versions::default()));
    parts.engine.listeners.add(&versions);

    let (first, second) = tokio::join!(parts.refresh(), parts.refresh());
    assert!(Arc::ptr_eq(&first, &second));
    assert_eq!(parts.origin.take_requests().len(), 1);
    parts.publish(&mut blog);
    parts.refresh().await;
    assert_eq!(*versions.0.lock(), [1, 2]);
}

#[tokio::test]
async fn a_renderer_needs_only_the_log_to_make_a_delta() {
    let mut blog = Blog::rss().with_posts(3);
    let parts = Parts::new(&blog, "").await;
    let old_tag = parts.refresh().await.current.tag;
    parts.publish(&mut blog);
    let feed = parts.refresh().await;
    let Engine { store, memory, work, workers, clock, .. } = &parts.engine;
    let (bodies, bases) = (Arc::new(BodyCache::new(MEMORY)), Arc::new(BaseIndex::new(MEMORY, store.clone())));
    let renderer = Renderer::new(memory, store.clone(), bodies, bases, work.clone(), workers.clone(), clock.clone());
    let render = async |tag: String| {
        let headers = HeaderMap::from_iter([(http::header::IF_NONE_MATCH, tag.parse().unwrap())]);
        let request = RenderRequest {
            short_feed: None,
            catches_up: false,
            needs_mark: false,
            conditions: &Conditions::of(&headers),
            settings: &parts.target.settings,
            no_delta: None,
            codings: Offer::IDENTITY,
            codings_for_whole: Offer::IDENTITY,
            byte_offers: None,
            now: clock.now(),
        };
        renderer.render(&feed, &request).await.unwrap()
    };

    let Representation::Items(delta) = render(format!("\"{old_tag}\"")).await else { panic!("no delta") };
    assert_eq!(items(&delta.body.bytes).unwrap().iter().map(|item| item.number()).collect::<Vec<_>>(), [4]);
    let Representation::Whole(whole, why) = render("\"unknown\"".to_owned()).await else { panic!("no whole feed") };
    assert_eq!((whole.bytes, why), (blog.render().into(), NoDelta::UnknownBase));
}

#[tokio::test]
async fn a_local_coordinator_lets_every_fetch_and_sweep_go_ahead() {
    let parts = Parts::new(&Blog::rss(), "").await;
    let coordinator = parts.coordinator(parts.engine.store.clone());
    let turn = coordinator.await_turn(&parts.target, None, |_| true, || true).await;
    assert!(matches!(turn, FetchTurn::Fetch { is_in_doubt: false, has_lease: false, .. }));
    assert_eq!(coordinator.may_sweep().await, Ok(true));
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn the_coordinators_of_a_fleet_take_turns() {
    let (parts, server) = (Parts::new(&Blog::rss(), "").await, valkey::Server::start().await);
    let (one, other) =
        (parts.coordinator(Arc::new(server.store().await)), parts.coordinator(Arc::new(server.store().await)));
    assert_eq!((one.may_sweep().await, other.may_sweep().await), (Ok(true), Ok(false)));

    let (order, key) = (Mutex::new(Vec::new()), &parts.target.key);
    assert!(matches!(
        one.await_turn(&parts.target, None, |_| false, || true).await,
        FetchTurn::Fetch { has_lease: true, .. }
    ));
    let fetch = async {
        // These round trips give the other node time to jump the queue, if it could.
        for _ in 0..20 {
            other.may_sweep().await.unwrap();
        }
        order.lock().push("one");
    };
    let first = one.take_turn(key, true, fetch, || true);
    let second = async {
        other.await_turn(&parts.target, None, |_| false, || true).await;
        order.lock().push("other");
    };
    tokio::join!(first, second);
    assert_eq!(*order.lock(), ["one", "other"]);
}

#[tokio::test]
async fn a_poller_fetches_what_is_due_and_nothing_else() {
    let mut blog = Blog::rss().with_posts(3);
    let parts = Parts::new(&blog, "").await;
    parts.refresh().await;
    parts.engine.cache.load_feed(&parts.target).await.unwrap().mark_requested(parts.time.now());
    let poller = Arc::new(Poller::new(&parts.engine));
    assert!(poller.start_due().await.is_empty());

    parts.publish(&mut blog);
    parts.time.advance(DAY);
    poller.start_due().await.join_all().await;
    assert_eq!(parts.engine.cache.load_feed(&parts.target).await.unwrap().version.id().unwrap().seq, 2);
}

#[tokio::test]
async fn a_sweeper_forgets_a_feed_that_was_asked_for_only_once() {
    let parts = Parts::new(&Blog::rss().with_posts(3), "").await;
    parts.refresh().await;
    let mut sweeper = Sweeper::new(&parts.engine);
    let mut days = 0;
    while !parts.engine.cache.is_gone(&parts.target).await && days < 100 {
        parts.time.advance(DAY);
        sweeper.tick().await;
        days += 1;
    }
    assert_eq!(days, 31);
}

#[tokio::test]
async fn websub_pings_the_hub_when_it_hears_of_a_new_version() {
    let (mut blog, hub) = (Blog::rss().with_posts(3), Origin::start().await);
    hub.serve("/", Page::status(204));
    let parts = Parts::new(&blog, &format!("hub = \"{}/\"", hub.url())).await;
    let websub = Arc::new(WebSub::new(parts.engine.clock.clone()));
    parts.engine.listeners.add(&websub);
    for _ in 0..2 {
        // A hub is pinged for the address that the feed gives as its own.
        let own = r#"<link xmlns="http://www.w3.org/2005/Atom" rel="self" href="http://blog.example/feed"/><title>"#;
        parts
            .origin
            .serve(FEED, Page::new("application/rss+xml", blog.publish(1).render().replacen("<title>", own, 1)));
        parts.time.advance(REFRESH);
        parts.refresh().await;
    }
    websub.settle().await;
    assert_eq!(hub.take_requests().iter().map(|request| &request.method).collect::<Vec<_>>(), ["POST"]);
}

#[tokio::test]
async fn the_proxy_returns_what_became_of_each_request() {
    let parts = Parts::new(&Blog::rss().with_posts(3), "").await;
    parts.origin.serve("/page", Page::new("text/html", "<!doctype html><p>Hello"));
    let proxy = Arc::new(Proxy::new(&parts.engine, Arc::new(Backfill::new(&parts.engine))));
    let listener = Origin::start().await;
    for path in [FEED, "/page"] {
        let (proxy, upstreams) = (proxy.clone(), parts.engine.upstreams.clone());
        listener.handle(path, move |request| {
            let ((request, body), current, proxy) = (request.into_parts(), upstreams.current(), proxy.clone());
            let (route, peer) =
                (Route::of(&request, &current.config).unwrap(), Peer { address: [127, 0, 0, 1].into(), secure: false });
            let mut context = RequestContext::new(request, peer, route, &current);
            async move { http::Response::new(proxy.handle(&mut context, body).await.outcome.cache.to_string()) }
        });
    }
    let address = listener.url().trim_start_matches("http://").parse().unwrap();
    let status = async |request: RequestBuilder| request.await.text().to_owned();
    let get = |path| RequestBuilder::new(address, "GET", path);

    assert_eq!(status(get(FEED)).await, "miss");
    assert_eq!(status(get(FEED)).await, "hit");
    parts.time.advance(REFRESH);
    assert_eq!(status(get(FEED)).await, "revalidated");
    assert_eq!(status(get("/page")).await, "pass (the response is not a feed)");
    assert_eq!(status(get(FEED).header("authorization", "Basic eDp5")).await, "pass (the request is private)");
    assert_eq!(status(RequestBuilder::new(address, "POST", FEED)).await, "pass (the request is no plain GET or HEAD)");
    assert_eq!(status(RequestBuilder::new(address, "PURGE", FEED)).await, "synthetic");

    parts.time.advance(REFRESH);
    parts.origin.take_requests();
    parts.origin.hang();
    let waiting = get(FEED).spawn();
    parts.origin.received(1).await;
    parts.time.advance(parts.target.settings.stale_wait + SECOND);
    assert_eq!(waiting.await.unwrap().text(), "stale (the origin took longer than stale_wait)");
    parts.origin.release();
    parts.engine.refresher.settle().await;

    parts.origin.serve(FEED, Page::status(500));
    parts.time.advance(REFRESH);
    assert_eq!(status(get(FEED)).await, "stale (the last fetch failed)");
}

#[tokio::test]
async fn a_panic_in_a_worker_or_a_flight_is_an_error_and_frees_its_place() {
    fn fail() -> u8 {
        panic!("on purpose")
    }
    let (workers, panicked) = (Workers::for_this_machine(), Err(TaskError::Panicked("on purpose".to_owned())));
    assert_eq!(workers.spawn(fail).await, panicked);
    assert_eq!(workers.spawn_low_priority(fail).await, panicked);
    assert_eq!(workers.spawn_low_priority(|| 1).await, Ok(1));

    let flights = SingleFlight::default();
    assert_eq!(flights.join(&"key", |_| async { fail() }).result().await, panicked);
    assert_eq!(flights.join(&"key", |_| async { 1 }).result().await, Ok(1));
}
