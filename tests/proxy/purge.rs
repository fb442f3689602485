//! Fresh on publish: whose purges count, and what they do.

use crate::rig::{Blog, FEED, Page, RequestBuilder, Rig, SECOND, Setup, Validators};

const TOKEN: &str = "0123456789abcdef";

fn allowing(allow: &str, top: &str) -> Setup {
    Rig::with("refresh = '1h'").top(&format!("{top}\n[purge]\nallow = [{allow}]\ntoken = '{TOKEN}'"))
}

fn from_loopback() -> Setup {
    allowing("'127.0.0.1'", "")
}

/// The purge's status, and whether a post from before it is served after it.
async fn effect(setup: Setup, purge: impl Fn(&Rig) -> RequestBuilder) -> (u16, bool) {
    let mut blog = Blog::rss().with_posts(1);
    let rig = setup.serving(&blog).await;
    rig.get(FEED).await;
    rig.serve(blog.publish(1));
    rig.advance(SECOND);
    let status = purge(&rig).await.status;
    assert!(rig.origin.take_requests().iter().all(|seen| seen.method != "PURGE"), "it was passed on");
    (status, rig.get(FEED).await.posts().contains(&2))
}

fn purge(rig: &Rig) -> RequestBuilder {
    rig.request("PURGE", "/2026/a-post/")
}

#[tokio::test]
async fn every_form_that_plugins_send_counts_for_the_whole_site() {
    let forms: [fn(&Rig) -> RequestBuilder; 5] = [
        purge,
        |rig| rig.request("PURGE", "/.*").header("x-purge-method", "regex"),
        |rig| rig.request("BAN", "/"),
        |rig| rig.get("/purge/feed/"),
        |rig| purge(rig).header("host", "BLOG.example:443"),
    ];
    for form in forms {
        assert_eq!(effect(from_loopback(), form).await, (200, true));
    }
    assert_eq!(effect(from_loopback(), |rig| purge(rig).header("host", "other.example")).await, (200, false));
}

#[tokio::test]
async fn a_stranger_is_refused_and_its_purge_path_is_only_a_page() {
    for setup in [Rig::with("refresh = '1h'"), allowing("'10.0.0.0/8'", "")] {
        assert_eq!(effect(setup.clone(), purge).await, (403, false));
        assert_eq!(effect(setup.clone(), |rig| purge(rig).header("x-forwarded-for", "10.0.0.1")).await, (403, false));
        assert_eq!(effect(setup.clone(), |rig| purge(rig).header("x-purge-token", "wrong")).await, (403, false));
        assert_eq!(effect(setup, |rig| rig.get("/purge/feed")).await, (404, false));
    }
}

#[tokio::test]
async fn the_token_counts_from_anywhere() {
    let bearer = format!("Bearer {TOKEN}");
    for (name, value) in [("x-purge-token", TOKEN), ("x-vc-purge-key", TOKEN), ("authorization", &bearer)] {
        assert_eq!(effect(allowing("", ""), |rig| purge(rig).header(name, value)).await, (200, true));
    }
}

#[tokio::test]
async fn behind_a_local_terminator_loopback_is_not_everyone() {
    for top in ["", "trusted_proxies = ['127.0.0.1']"] {
        let setup = || allowing("'127.0.0.1'", top);
        for (name, value) in [
            ("x-forwarded-for", "192.0.2.1"),
            ("x-forwarded-for", "127.0.0.1, 192.0.2.1"),
            ("x-forwarded-for", "unknown"),
            ("x-forwarded-proto", "https"),
            ("x-real-ip", "192.0.2.1"),
            ("forwarded", "for=192.0.2.1"),
        ] {
            assert_eq!(effect(setup(), |rig| purge(rig).header(name, value)).await, (403, false), "{name}: {value}");
        }
        assert_eq!(effect(setup(), |rig| purge(rig).http_1_0()).await, (403, false));
        assert_eq!(effect(setup(), purge).await, (200, true));
    }
    let setup = allowing("'10.0.0.7'", "trusted_proxies = ['127.0.0.1']");
    assert_eq!(effect(setup, |rig| purge(rig).header("x-forwarded-for", "10.0.0.7")).await, (200, true));
}

#[tokio::test]
async fn the_next_poll_is_a_small_delta_even_if_the_origins_validators_lie() {
    let mut blog = Blog::rss().with_posts(5);
    let lying = |blog: &Blog| blog.page().validators(Validators::Frozen);
    let rig = from_loopback().serving(lying(&blog)).await;
    let mut reader = rig.subscriber().await;
    rig.serve(lying(blog.publish(1)));
    rig.advance(SECOND);
    assert_eq!(reader.poll(&rig).await.status, 304);
    purge(&rig).await;
    assert_eq!(reader.poll(&rig).await.delta(), [6]);

    rig.origin.take_requests();
    assert_eq!(reader.poll(&rig).await.status, 304);
    assert!(rig.origin.take_requests().is_empty(), "one purge made two fetches");
}

#[tokio::test]
async fn a_fetch_that_began_before_the_purge_does_not_satisfy_it() {
    let mut blog = Blog::rss().with_posts(1);
    let rig = from_loopback().serving(&blog).await;
    rig.get(FEED).await;
    rig.advance(SECOND);
    rig.origin.take_requests();
    purge(&rig).await;
    let (old, (release, released)) = (blog.page(), tokio::sync::watch::channel(false));
    rig.origin.handle(FEED, move |request| {
        let (answer, mut released) = (old.answer(request.headers()), released.clone());
        async move {
            released.wait_for(|released| *released).await.unwrap();
            answer
        }
    });
    let early = rig.get(FEED).spawn();
    rig.origin.received(1).await;

    rig.serve(blog.publish(1));
    purge(&rig).await;
    let late = rig.get(FEED).spawn();
    rig.run_until_idle().await;
    release.send_replace(true);
    assert_eq!((early.await.unwrap().status, late.await.unwrap().full()), (200, vec![2, 1]));
}

#[tokio::test]
async fn a_purge_outlasts_a_restart_and_a_failing_origin_keeps_the_feed_in_service() {
    let mut blog = Blog::rss().with_posts(1);
    let mut rig = from_loopback().serving(&blog).await;
    rig.get(FEED).await;
    rig.serve(blog.publish(1));
    rig.advance(SECOND);
    purge(&rig).await;
    rig.restart().await;
    assert_eq!(rig.get(FEED).await.full(), [2, 1]);

    rig.serve(Page::status(500));
    purge(&rig).await;
    assert_eq!(rig.get(FEED).await.full(), [2, 1]);
}

#[tokio::test]
async fn ghost_purges_by_marking_the_answer_to_a_write() {
    let mut blog = Blog::rss().with_posts(1);
    let rig = Rig::serving(&blog).await;
    rig.origin.serve("/ghost/api", Page::new("application/json", "{}").header("x-cache-invalidate", "/*"));
    rig.get(FEED).await;
    rig.serve(blog.publish(1));
    rig.advance(SECOND);
    rig.request("PUT", "/ghost/api").body("{}").await;
    assert_eq!(rig.get(FEED).await.full(), [2, 1]);
}

#[tokio::test]
async fn a_purge_ends_a_remembered_404() {
    let rig = from_loopback().start().await;
    for _ in 0..3 {
        assert_eq!(rig.get(FEED).await.status, 404);
    }
    rig.serve(&Blog::rss().with_posts(1));
    purge(&rig).await;
    assert_eq!(rig.get(FEED).await.full(), [1]);
}

#[tokio::test]
async fn with_a_hub_a_purge_has_the_feed_fetched_without_a_reader() {
    for (hub, fetches) in [("", 0), ("hub = 'http://127.0.0.1:1/'", 1)] {
        // The feed has no `rel=self`, so the hub itself is never asked.
        let rig = from_loopback().upstream(hub).serving(&Blog::rss().with_posts(1)).await;
        rig.get(FEED).await;
        rig.origin.take_requests();
        purge(&rig).await;
        rig.tick().await;
        assert_eq!(rig.origin.take_requests().len(), fetches);
    }
}
