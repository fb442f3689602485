//! Three nodes on one Valkey.

use std::time::Duration;

use crate::rig::valkey::eventually;
use crate::rig::{Answer, Blog, DAY, FEED, HOST, HOUR, Mode, REFRESH, Reader, Rig, SECOND, with_timeout};
use deltafeed::internals::core::policy::key::Key;
use deltafeed::internals::store::{Lease, Leases};

/// Each node has served three posts.
async fn fleet() -> (Blog, Rig, Answer) {
    let blog = Blog::rss().with_posts(3);
    let rig = Rig::setup().top("[purge]\ntoken = \"a-token-for-purging\"").nodes(3).serving(&blog).await;
    let first = rig.get(FEED).await;
    for node in 1..3 {
        let answer = rig.on(node).get(FEED).await;
        assert_eq!((answer.tag(), answer.date(), answer.full()), (first.tag(), first.date(), vec![3, 2, 1]));
    }
    rig.origin.take_requests();
    rig.on(0);
    (blog, rig, first)
}

async fn purge(rig: &Rig) {
    assert_eq!(rig.request("PURGE", "/").header("authorization", "Bearer a-token-for-purging").await.status, 200);
}

/// The first node has a new version, while the others take theirs for fresh.
async fn get_ahead(rig: &Rig, blog: &mut Blog) -> Answer {
    rig.serve(blog.publish(1));
    rig.advance(SECOND);
    purge(rig.on(0)).await;
    rig.get(FEED).await
}

/// How often the names of a feed's versions are read while `work` runs, and how many calls concern any feed.
async fn calls_during(rig: &Rig, work: impl Future<Output = ()>) -> (usize, usize) {
    let store = rig.valkey();
    store.tell(&["CONFIG", "SET", "slowlog-log-slower-than", "0", "slowlog-max-len", "100000"]);
    store.tell(&["SLOWLOG", "RESET"]);
    work.await;
    let log: Vec<Vec<redis::Value>> = store.ask(&["SLOWLOG", "GET", "-1"]);
    let words = log.into_iter().map(|entry| redis::from_redis_value::<Vec<Vec<u8>>>(entry[3].clone()).unwrap());
    let calls = words.filter(|words| words[0] == b"EVALSHA" && !words[3].starts_with(b"deltafeed:{index}"));
    // A call's name follows its keys and the format.
    let name = |words: Vec<Vec<u8>>| words[4 + usize::from(words[2][0] - b'0')].clone();
    // The sweep reads when each feed is due, whatever readers do.
    let names: Vec<_> = calls.map(name).filter(|name| name != b"next_fetch").collect();
    (names.iter().filter(|name| *name == b"names").count(), names.len())
}

/// Returns when every node has found the store again.
async fn resume_store(rig: &mut Rig) {
    rig.valkey_mut().resume().await;
    let are_back = async || rig.valkey().ask::<String>(&["CLIENT", "LIST"]).matches("cmd=").count() > 3;
    eventually("the nodes to reconnect", are_back).await;
    for node in 0..3 {
        eventually("a purge to be recorded", async || {
            rig.valkey().tell(&["DEL", "deltafeed:{index}:notices"]);
            let ask = rig.on(node).request("PURGE", "/").header("host", "other.example");
            ask.header("authorization", "Bearer a-token-for-purging").await;
            rig.valkey().ask(&["EXISTS", "deltafeed:{index}:notices"])
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_reader_gets_the_same_tags_dates_and_deltas_from_any_node() {
    let (mut blog, rig, _) = fleet().await;
    let mut readers = [rig.subscriber().await, Reader::by_date().subscribed(&rig).await];
    for post in 4..20 {
        rig.update(blog.publish(1));
        let mut seen = Vec::new();
        for (place, reader) in readers.iter_mut().enumerate() {
            let answer = reader.poll(rig.on((post as usize + place) % 3)).await;
            assert_eq!(answer.delta(), [post]);
            seen.push(answer.date().to_owned());
            for node in 0..3 {
                assert_eq!(reader.poll(rig.on(node)).await.status, 304);
            }
        }
        assert_eq!(seen[0], seen[1]);
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_node_that_is_behind_never_takes_a_reader_backwards() {
    let (mut blog, rig, _) = fleet().await;
    let newer = get_ahead(&rig, &mut blog).await;
    rig.origin.take_requests();
    assert_eq!(rig.on(1).get(FEED).await.full(), [3, 2, 1], "this node is behind");

    assert_eq!(rig.on(1).get(FEED).having(newer.tag()).await.status, 304);
    assert_eq!(rig.on(2).get(FEED).a_im().since(newer.date()).await.status, 304);
    for node in 1..3 {
        assert_eq!(rig.on(node).get(FEED).await.full(), [4, 3, 2, 1]);
    }
    assert_eq!(rig.origin.take_requests().len(), 0);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn made_up_tags_cause_one_reread_a_second() {
    let (_, rig, _) = fleet().await;
    // A node's second request for a feed schedules its background fetches, which is a call of its own.
    rig.get(FEED).await;
    rig.run_until_idle().await;
    let ask = |number: u32| rig.get(FEED).a_im().having(&format!("\"{number:011}\""));
    let (rereads, calls) = calls_during(&rig, async {
        assert_eq!(ask(0).await.status, 200);
        let waiting: Vec<_> = (1..20).map(|number| ask(number).spawn()).collect();
        rig.run_until_idle().await;
        assert!(waiting.iter().all(|answer| !answer.is_finished()));
        rig.advance(SECOND);
        for answer in waiting {
            assert_eq!(with_timeout("an answer", answer).await.unwrap().full(), [3, 2, 1]);
        }
    })
    .await;
    assert_eq!((rereads, calls), (2, 2));
    assert_eq!(rig.origin.take_requests().len(), 0);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn readers_with_earlier_versions_do_not_wait_for_a_reread() {
    let (mut blog, rig, first) = fleet().await;
    let second = rig.show(blog.publish(1)).await;
    rig.show(blog.publish(1)).await;
    // The clock stands still, so a reader that waited would never be answered.
    assert_eq!(rig.get(FEED).a_im().having(first.tag()).await.delta(), [5, 4]);
    assert_eq!(rig.get(FEED).a_im().having(second.tag()).await.delta(), [5]);
    assert_eq!(rig.get(FEED).a_im().since(second.date()).await.delta(), [5]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn one_node_fetches_a_stale_feed_for_all() {
    let (mut blog, rig, first) = fleet().await;
    rig.update(&blog);
    rig.origin.hang();
    let waiting: Vec<_> = (0..9).map(|node| rig.on(node % 3).get(FEED).having(first.tag()).spawn()).collect();
    rig.origin.received(1).await;
    rig.run_until_idle().await;
    rig.origin.release();
    for answer in waiting {
        assert_eq!(answer.await.unwrap().status, 304);
    }
    assert_eq!(rig.origin.take_requests().len(), 1);

    rig.show(blog.publish(1)).await;
    rig.origin.take_requests();
    assert_eq!(rig.on(0).get(FEED).a_im().having(first.tag()).await.delta(), [4]);
    assert_eq!(rig.origin.take_requests().len(), 0);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn the_lease_of_a_dead_node_runs_out() {
    let (mut blog, rig, first) = fleet().await;
    let key = Key::new("http", HOST, FEED, None, None);
    assert!(rig.valkey().store().await.acquire(Lease::Fetch(&key), Duration::from_millis(300)).await.unwrap());
    assert_eq!(rig.valkey().keys("*:lease").len(), 1);
    rig.update(blog.publish(1));
    assert_eq!(rig.get(FEED).a_im().having(first.tag()).await.delta(), [4]);
}

/// One node has a stale feed, which another is fetching for longer than the test lasts.
async fn behind_a_hanging_fetch() -> Rig {
    // A tick would make calls of its own.
    let rig = Rig::with("stale_if_error = '1w'").nodes(1).mode(Mode::Stepped).serving(&Blog::rss().with_posts(3)).await;
    for _ in 0..2 {
        rig.get(FEED).await;
    }
    let key = Key::new("http", HOST, FEED, None, None);
    assert!(rig.valkey().store().await.acquire(Lease::Fetch(&key), HOUR).await.unwrap());
    rig.advance(DAY);
    rig.origin.take_requests();
    rig
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_node_stops_polling_for_a_lease_when_its_readers_have_left() {
    let rig = behind_a_hanging_fetch().await;
    // The first wait outlasts a lease, in case its holder is dead. The next goes on at the longest pause.
    for most_calls in [25, 2] {
        let reader = rig.get(FEED).spawn();
        rig.run_until_idle().await;
        rig.advance(2 * SECOND);
        assert_eq!(reader.await.unwrap().full(), [3, 2, 1]);
        let (_, calls) = calls_during(&rig, rig.settle()).await;
        assert!(calls <= most_calls, "{calls}");
    }
    assert_eq!(rig.origin.take_requests().len(), 0);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_background_fetch_does_not_wait_for_a_lease_and_is_due_again() {
    let rig = behind_a_hanging_fetch().await;
    rig.tick().await;
    assert_eq!(rig.origin.take_requests().len(), 0);
    rig.valkey().keys("*:lease").iter().for_each(|lease| rig.valkey().tell(&["DEL", lease]));
    rig.advance(5 * SECOND);
    rig.tick().await;
    assert_eq!(rig.origin.take_requests().len(), 1);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_fetch_that_nobody_waits_for_lets_its_lease_run_out_and_is_still_stored() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::setup().nodes(2).mode(Mode::Stepped).serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.update(blog.publish(1));
    rig.origin.take_requests();
    rig.origin.hang();
    let waiting = rig.get(FEED).spawn();
    rig.origin.received(1).await;
    rig.advance(10 * SECOND);
    assert_eq!(waiting.await.unwrap().full(), [3, 2, 1]);
    eventually("the lease to run out", async || rig.valkey().keys("*:lease").is_empty()).await;
    rig.origin.release();
    rig.settle().await;
    assert_eq!(reader.poll(rig.on(1)).await.delta(), [4]);
    assert_eq!(rig.origin.take_requests().len(), 1);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_node_that_lost_its_lease_puts_no_older_document_on_top() {
    let (mut blog, rig, first) = fleet().await;
    let (slow, gate) = (blog.publish(1).page(), std::sync::Arc::new(tokio::sync::Semaphore::new(0)));
    let held = gate.clone();
    rig.origin.handle(FEED, move |request| {
        let (answer, held) = (slow.answer(request.headers()), held.clone());
        async move {
            drop(held.acquire().await);
            answer
        }
    });
    rig.advance(REFRESH);
    let late = rig.on(0).get(FEED).spawn();
    rig.origin.received(1).await;

    rig.serve(blog.publish(1));
    rig.advance(Duration::from_millis(100));
    let overtaking = rig.on(1).get(FEED).spawn();
    eventually("the second node to take over", async || {
        rig.valkey().keys("*:lease").iter().for_each(|lease| rig.valkey().tell(&["DEL", lease]));
        overtaking.is_finished()
    })
    .await;
    let newest = overtaking.await.unwrap();
    assert_eq!(newest.full(), [5, 4, 3, 2, 1]);

    gate.add_permits(1);
    assert_eq!(with_timeout("the late node", late).await.unwrap().tag(), newest.tag());
    assert_eq!(rig.on(2).get(FEED).a_im().having(first.tag()).await.delta(), [5, 4]);
    assert_eq!(rig.origin.take_requests().len(), 2, "the late node never saw the newest document");
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_purge_reaches_every_node() {
    let (mut blog, rig, first) = fleet().await;
    rig.serve(blog.publish(1));
    rig.advance(SECOND);
    purge(&rig).await;
    rig.origin.take_requests();
    for node in [2, 1, 0] {
        rig.on(node).tick().await;
        assert_eq!(rig.get(FEED).a_im().having(first.tag()).await.delta(), [4]);
    }
    assert_eq!(rig.origin.take_requests().len(), 1);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn fresh_feeds_are_answered_without_the_store() {
    let (mut blog, rig, first) = fleet().await;
    let second = rig.show(blog.publish(1)).await;
    let polls = async || {
        for node in 0..3 {
            assert_eq!(rig.on(node).get(FEED).await.status, 200);
            assert_eq!(rig.get(FEED).having(second.tag()).await.status, 304);
            assert_eq!(rig.get(FEED).a_im().having(first.tag()).await.delta(), [4]);
        }
    };
    assert_ne!(calls_during(&rig, polls()).await.1, 0);
    assert_eq!(calls_during(&rig, polls()).await.1, 0);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn while_the_store_is_down_nodes_serve_full_feeds_with_a_tag_that_is_no_base() {
    let (mut blog, mut rig, first) = fleet().await;
    rig.valkey().tell(&["SAVE"]);
    rig.valkey_mut().kill();
    rig.update(blog.publish(1));
    let mut unstored = Vec::new();
    for node in 0..3 {
        let answer = rig.on(node).get(FEED).a_im().having(first.tag()).await;
        assert_eq!((answer.full(), answer.header("last-modified")), (vec![4, 3, 2, 1], None));
        assert_eq!(rig.get(FEED).having(answer.tag()).await.status, 304);
        unstored.push(answer.tag().to_owned());
    }
    assert!(unstored.iter().all(|tag| *tag == unstored[0]));

    resume_store(&mut rig).await;
    rig.update(blog.publish(1));
    let stored = rig.on(0).get(FEED).a_im().having(&unstored[0]).await;
    assert_eq!(stored.full(), [5, 4, 3, 2, 1]);
    // Each node that served an unstored document adds a version, whose date must be later.
    rig.advance(SECOND);
    assert!(rig.on(1).get(FEED).a_im().having(first.tag()).await.posts().starts_with(&[5, 4]));
    rig.on(2).show(&blog).await;
    let settled = rig.on(0).get(FEED).await;
    rig.update(blog.publish(1));
    assert_eq!(rig.on(2).get(FEED).a_im().having(settled.tag()).await.delta(), [6]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn while_the_store_is_down_a_node_with_a_fresh_copy_asks_the_origin_about_an_unknown_tag() {
    let (mut blog, mut rig, _) = fleet().await;
    rig.valkey_mut().kill();
    rig.serve(blog.publish(1));
    rig.advance(SECOND);
    let unstored = rig.on(0).get(FEED).having("\"00000000000\"").await;
    assert_eq!(unstored.full(), [4, 3, 2, 1]);
    assert_eq!(rig.on(1).get(FEED).having(unstored.tag()).await.status, 304);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_node_starts_while_the_store_is_down() {
    let (mut blog, mut rig, _) = fleet().await;
    rig.valkey_mut().kill();
    rig.restart().await;
    assert_eq!(rig.get(FEED).await.full(), [3, 2, 1]);
    resume_store(&mut rig).await;
    let stored = rig.on(0).show(blog.publish(1)).await;
    rig.update(blog.publish(1));
    assert_eq!(rig.get(FEED).a_im().since(stored.date()).await.delta(), [5]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_store_that_comes_back_empty_or_behind_costs_full_feeds_and_no_item() {
    for is_saved in [false, true] {
        let (mut blog, mut rig, first) = fleet().await;
        if is_saved {
            rig.valkey().tell(&["SAVE"]);
        }
        let lost = rig.show(blog.publish(1)).await;
        rig.on(1).get(FEED).await;
        rig.valkey_mut().kill();
        resume_store(&mut rig).await;

        // The new version takes a number that was in use, at a node that never saw the lost one.
        let next = rig.on(2).show(blog.publish(1)).await;
        for node in 0..3 {
            rig.advance(SECOND);
            assert_eq!(rig.on(node).get(FEED).a_im().having(lost.tag()).await.full(), [5, 4, 3, 2, 1]);
            rig.advance(SECOND);
            assert_eq!(rig.get(FEED).a_im().since(lost.date()).await.full(), [5, 4, 3, 2, 1]);
            rig.advance(SECOND);
            let earlier = rig.get(FEED).a_im().having(first.tag()).await;
            assert_eq!(earlier.posts(), if is_saved { &[5, 4][..] } else { &[5, 4, 3, 2, 1] });
            assert_eq!((earlier.tag(), earlier.date()), (next.tag(), next.date()));
        }
    }
}
