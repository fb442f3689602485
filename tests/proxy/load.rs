//! What keeps the proxy cheap under load must change no answer.

use deltafeed::internals::runtime::clock::Clock;
use deltafeed::internals::server;
use futures_util::future::join_all;

use crate::passthrough::raw::RawSocket;
use crate::rig::*;

#[tokio::test]
async fn in_a_rush_of_cold_feeds_they_go_as_stored_and_a_popular_one_is_compressed_later() {
    let blogs = [("/a", Blog::rss().with_posts(10)), ("/b", Blog::rss().with_posts(11))];
    let mut rig = Rig::setup().start().await;
    for (path, blog) in &blogs {
        rig.origin.serve(path, blog);
        rig.get(path).await;
    }
    rig.restart().await;
    let ask = |path| rig.get(path).header("accept-encoding", "gzip, br");
    let (first, second) = (ask("/a").await, ask("/b").await);
    assert_eq!([first.header("content-encoding"), second.header("content-encoding")], [Some("br"), Some("gzip")]);
    assert_eq!(second.text(), blogs[1].1.render());

    let improved = with_timeout("strong compression", async {
        loop {
            match ask("/b").await {
                same if same.tag() == second.tag() => assert_eq!(same.wire, second.wire),
                other => break other,
            }
        }
    })
    .await;
    assert!(improved.body == second.body && improved.wire.len() < second.wire.len());
    assert_eq!(ask("/b").having(second.tag()).await.status, 304);
}

/// `reader_timeout` runs in real time. The end of a connection with a short one shows that the others have idled.
#[tokio::test]
async fn a_connection_that_has_idled_goes_on_even_in_the_middle_of_a_head() {
    let mut rig = Rig::serving(&Blog::rss().with_posts(1)).await;
    let (mut between, mut within) = (RawSocket::ask(&rig, "HEAD /feed", "").await, RawSocket::connect(&rig).await);
    between.head().await;
    within.send("HEAD /feed HTTP/1.1\r\nhost: blog.example\r\n\r\nHEAD /fe").await;
    within.head().await;
    rig.setup = Rig::setup().top("reader_timeout = \"500ms\"");
    rig.reload().await;
    assert_eq!(RawSocket::connect(&rig).await.rest().await.unwrap_or_default(), "");

    between.send("HEAD /fe").await;
    for mut client in [between, within] {
        client.send("ed HTTP/1.1\r\nhost: blog.example\r\nconnection: close\r\n\r\n").await;
        assert!(client.rest().await.unwrap().starts_with("HTTP/1.1 200"));
    }
}

#[tokio::test]
async fn several_threads_share_one_fetch_and_give_one_answer() {
    let blog = Blog::rss().with_posts(3);
    let mut rig = Rig::setup().top("threads = 3").on_a_file().serving(&blog).await;
    rig.stop().await;
    // No other scenario serves on the system's clock.
    let proxy = server::start(rig.config(), Clock::System).await.unwrap();
    let ask = |path| RequestBuilder::new(proxy.address(), "GET", path);
    let answers = join_all((0..12).map(|_| ask(FEED).spawn())).await;
    assert_eq!(rig.origin.take_requests().len(), 1);
    let tag = ask(FEED).await.tag().to_owned();
    for answer in answers.into_iter().map(Result::unwrap) {
        assert_eq!((answer.tag(), answer.text()), (tag.as_str(), blog.render().as_str()));
        assert_eq!(ask("/none").await.status, 404);
    }
    with_timeout("the proxy to stop", proxy.stop()).await;
}
