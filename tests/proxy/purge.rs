//! Fresh on publish: whose purges count, and what they do.

use crate::rig::{Blog, FEED, MINUTE, Origin, Page, RequestBuilder, Rig, SECOND, Setup, Validators};
use crate::store::program::Site;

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
    // The first is the request for the feed.
    assert_eq!(rig.origin.take_requests().len(), if status == 200 { 2 } else { 1 });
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
async fn a_strangers_purge_is_refused_in_any_spelling() {
    for setup in [Rig::with("refresh = '1h'"), allowing("'10.0.0.0/8'", "")] {
        assert_eq!(effect(setup.clone(), purge).await, (403, false));
        assert_eq!(effect(setup.clone(), |rig| purge(rig).header("x-forwarded-for", "10.0.0.1")).await, (403, false));
        assert_eq!(effect(setup.clone(), |rig| purge(rig).header("x-purge-token", "wrong")).await, (403, false));
        for (method, path) in
            [("GET", "/purge/feed"), ("HEAD", "/purge/"), ("GET", "//purge/a"), ("GET", "/a/../%70urge%2fb")]
        {
            assert_eq!(effect(setup.clone(), |rig| rig.request(method, path)).await, (403, false), "{path}");
        }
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
    purge(&rig).await;
    rig.origin.take_requests();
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

/// Whether a write to `admin`, which Ghost answers with this header, has the feed of `blog.example` fetched anew.
async fn ghost_purges(hosts: &str, admin: &str, header: &str, with_feeds: &[&str]) -> bool {
    let mut blog = Blog::rss().with_posts(1);
    let rig = Rig::with(hosts).serving(&blog).await;
    rig.origin.serve("/ghost/api", Page::new("application/json", "{}").header("x-cache-invalidate", header));
    for host in with_feeds.iter().chain(&["blog.example"]) {
        rig.get(FEED).header("host", host).await;
    }
    rig.serve(blog.publish(1));
    rig.advance(SECOND);
    rig.request("PUT", "/ghost/api").header("host", admin).body("{}").await;
    rig.get(FEED).await.full() == [2, 1]
}

#[tokio::test]
async fn ghost_purges_by_marking_the_answer_to_a_write_unless_it_only_saved_a_draft() {
    for (header, purges) in [
        ("/*", true),
        ("/p/0c9f3c1e-7a55-4f0e-9d1b-2f6f0a3b8c11/", false),
        ("/blog/p/0c9f3c1e/, /blog/p/0c9f3c1e/?member_status=free", false),
        ("/p/0c9f3c1e/, /*", true),
    ] {
        assert_eq!(ghost_purges("", "blog.example", header, &[]).await, purges, "{header}");
    }
}

#[tokio::test]
async fn ghosts_admin_host_purges_its_blog_but_a_tenant_purges_no_other() {
    let both = "hosts = ['blog.example', 'Admin.example']";
    for (hosts, with_feeds, purges) in [
        (both, &[][..], true),
        ("", &[], true),
        (both, &["admin.example"], false),
        ("hosts = ['*.example']", &[], false),
        ("", &["a.example", "b.example", "c.example"], false),
    ] {
        assert_eq!(ghost_purges(hosts, "admin.example", "/*", with_feeds).await, purges, "{hosts} {with_feeds:?}");
    }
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
        purge(&rig).await;
        rig.origin.take_requests();
        rig.tick().await;
        assert_eq!(rig.origin.take_requests().len(), fetches);
    }
}

#[tokio::test]
async fn the_upstream_has_the_purge_before_we_refetch_but_not_our_token() {
    let mut blog = Blog::rss().with_posts(1);
    let rig = allowing("", "").serving(&blog).await;
    rig.get(FEED).await;
    rig.advance(SECOND);
    rig.origin.take_requests();
    rig.origin.hang();
    let sent = rig.request("BAN", "/a?b").header("x-ban-url", "/.*").header("x-vc-purge-key", TOKEN);
    let sent = sent.header("x-purge-token", TOKEN).header("authorization", &format!("Bearer {TOKEN}")).spawn();
    rig.origin.received(1).await;
    // A fetch at this point would get the old feed from the upstream's cache.
    assert_eq!(rig.get(FEED).await.full(), [1]);
    rig.serve(blog.publish(1));
    rig.origin.release();
    assert_eq!(sent.await.unwrap().status, 200);
    let seen = rig.origin.take_requests();
    assert_eq!((seen.len(), &*seen[0].method, &*seen[0].target), (1, "BAN", "/a?b"));
    let headers = ["x-ban-url", "x-vc-purge-key", "x-purge-token", "authorization"].map(|name| seen[0].header(name));
    assert_eq!(headers, [Some("/.*"), Some(TOKEN), None, None]);
    assert_eq!(rig.get(FEED).await.full(), [2, 1]);
}

#[tokio::test]
async fn an_upstream_that_hangs_or_is_down_does_not_fail_a_purge() {
    let mut rig = from_loopback().start().await;
    rig.origin.hang();
    let sent = purge(&rig).spawn();
    rig.origin.received(1).await;
    rig.advance(5 * SECOND);
    assert_eq!(sent.await.unwrap().status, 200);
    rig.origin.die().await;
    assert_eq!(purge(&rig).await.status, 200);
}

#[tokio::test]
async fn a_page_under_the_purge_path_works_with_bypass() {
    let rig = Rig::with("[[upstream.feed]]\npath = '/purge/*'\nbypass = true").start().await;
    rig.origin.serve("/purge/review", Page::status(204));
    assert_eq!(rig.get("/purge/review").await.status, 204);
}

#[tokio::test]
async fn a_flood_costs_the_origin_little_and_the_last_post_still_appears() {
    let mut blog = Blog::rss().with_posts(1);
    let rig = from_loopback().serving(&blog).await;
    rig.get(FEED).await;
    rig.origin.take_requests();
    for _ in 0..100 {
        assert_eq!(purge(&rig).await.status, 200);
        rig.get(FEED).await;
    }
    let count = |method| rig.origin.take_requests().iter().filter(|seen| seen.method == method).count();
    let seen = rig.origin.take_requests();
    let purges = seen.iter().filter(|seen| seen.method == "PURGE").count();
    assert_eq!((purges, seen.len() - purges), (5, 10));

    rig.serve(blog.publish(1));
    purge(&rig).await;
    rig.advance(10 * SECOND);
    rig.run_until_idle().await;
    rig.tick().await;
    assert_eq!(count("PURGE"), 1);
    assert_eq!(rig.get(FEED).await.full(), [2, 1]);
}

#[tokio::test]
async fn every_url_of_a_plugins_burst_goes_on_and_the_next_post_is_not_delayed() {
    let mut blog = Blog::rss().with_posts(1);
    let rig = from_loopback().serving(&blog).await;
    rig.get(FEED).await;
    for post in [2, 3] {
        rig.advance(SECOND);
        rig.serve(blog.publish(1));
        rig.origin.take_requests();
        for url in 0..50 {
            rig.request("PURGE", &format!("/page/{url}")).await;
        }
        assert_eq!(rig.origin.take_requests().len(), 50);
        assert_eq!(rig.get(FEED).await.full()[0], post);
    }
}

#[tokio::test]
async fn distinct_purges_beyond_a_burst_are_queued_and_then_refused() {
    let rig = from_loopback().start().await;
    let mut accepted = 0;
    while rig.request("PURGE", &format!("/page/{accepted}")).await.status == 200 {
        accepted += 1;
    }
    assert_eq!((accepted, rig.origin.take_requests().len()), (220, 100));
    rig.advance(MINUTE);
    rig.origin.received(120).await;
}

#[tokio::test]
async fn a_refusal_is_logged_once_with_the_line_that_would_allow_it() {
    let origin = Origin::start().await;
    let site = Site::new(&origin.url());
    let program = site.run();
    let ask = program.asker("/purge/feed").await;
    for _ in 0..3 {
        ask().header("x-purge-token", "hush").await;
    }
    ask().header("x-forwarded-for", "192.0.2.1").await;
    program.logged(&["refused a purge from 127.0.0.1", "allow = [\"127.0.0.1\"]", "bypass = true"]).await;
    program.logged(&["came through another server", "token = "]).await;
    let log = program.log();
    assert!(log.matches("refused a purge").count() == 2 && !log.contains("hush"), "{log}");
}
