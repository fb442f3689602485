//! Refreshes and leases on a shared store, with their steps in a fixed order.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use deltafeed::internals::core::policy::status::Demand;
use deltafeed::internals::engine::coordinator::FetchTurn;
use deltafeed::internals::engine::{CachedFeed, RefreshReason, Revalidation};
use deltafeed::internals::store::{Lease, Leases};
use futures_util::FutureExt;

use super::Parts;
use crate::rig::valkey::{Server, eventually};
use crate::rig::{Blog, HOUR, SECOND, START, with_timeout};

async fn node(server: &Server, blog: &Blog) -> (Parts, Arc<CachedFeed>) {
    let parts = Parts::with_store(blog, "", Some(Arc::new(server.store().await))).await;
    let feed = parts.refresh().await;
    (parts, feed)
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_reader_that_joins_a_reload_from_the_store_still_has_its_stale_feed_fetched() {
    let (server, mut blog) = (Server::start().await, Blog::rss().with_posts(3));
    let (parts, stale) = node(&server, &blog).await;
    parts.publish(&mut blog);
    let refresher = &parts.engine.refresher;

    server.freeze();
    assert!(refresher.refresh(&parts.target, RefreshReason::Resync).is_leader);
    let mut revalidation = pin!(refresher.revalidate(&parts.target, stale, Demand::Validation));
    assert!((&mut revalidation).now_or_never().is_none());
    server.thaw();

    let Revalidation::Done(feed) = with_timeout("the revalidation", revalidation).await else { panic!("no feed") };
    assert_eq!(feed.version.id().unwrap().seq, 2);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_node_for_which_anothers_fetch_will_not_do_has_the_next_turn() {
    let server = Server::start().await;
    let (busy, feed) = node(&server, &Blog::rss().with_posts(3)).await;
    let (store, lease) = (&busy.engine.store, Lease::Fetch(&busy.target.key));
    assert_eq!(store.acquire(lease, HOUR).await, Ok(true));
    let nodes_in_lease = || server.ask::<String>(&["GET", &server.keys("*:lease")[0]]).split(' ').count();

    let (waiter, reloads) = (busy.coordinator(Arc::new(server.store().await)), AtomicUsize::new(0));
    let never_suffices = |_: &CachedFeed| {
        reloads.fetch_add(1, Ordering::Relaxed);
        false
    };
    let turn = waiter.await_turn(&busy.target, Some(feed.clone()), never_suffices, || true);
    let fetch_twice = async {
        eventually("a round of polls", async || reloads.load(Ordering::Relaxed) > 1).await;
        assert_eq!(nodes_in_lease(), 1, "the first fetch might have done");
        let mut state = feed.fetch_state();
        state.status.tried = START + SECOND;
        busy.engine.refresher.reschedule(&feed, busy.target.state_update(state, START)).await;
        eventually("the other node to queue", async || nodes_in_lease() == 2).await;
        store.release(lease).await;
        assert_eq!(store.acquire(lease, HOUR).await, Ok(false));
    };
    let (turn, ()) = with_timeout("the turn", async { tokio::join!(turn, fetch_twice) }).await;
    assert!(matches!(turn, FetchTurn::Fetch { has_lease: true, .. }));
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_lease_is_handed_on_in_order_and_still_runs_out() {
    let server = Server::start().await;
    let (mut nodes, lease) = (Vec::new(), Lease::Sweep);
    for place in 0..4 {
        nodes.push(server.store().await);
        assert_eq!(nodes[place].acquire_or_queue(lease, HOUR).await, Ok(place == 0));
    }
    // Neither another poll nor a renewal changes the order.
    assert_eq!(nodes[1].acquire_or_queue(lease, HOUR).await, Ok(false));
    assert_eq!(nodes[0].acquire(lease, HOUR).await, Ok(true));
    nodes[2].release(lease).await;

    for (holder, next) in [(0, 1), (1, 3)] {
        nodes[holder].release(lease).await;
        assert!(server.ask::<i64>(&["PTTL", &server.keys("*:lease")[0]]) > 0);
        for (place, node) in nodes.iter().enumerate() {
            assert_eq!(node.acquire(lease, HOUR).await, Ok(place == next));
        }
    }
    nodes[3].release(lease).await;
    assert_eq!(server.keys("*:lease").len(), 0);
}
