//! A request that comes back to us is stopped, although we send no `Via`.

use tokio::net::{TcpListener, TcpStream};

use crate::rig::{Blog, FEED, Origin, Page, Rig};
use crate::store::program::Site;

#[tokio::test]
async fn via_is_ours_only_on_request_and_a_clients_own_goes_on() {
    for (setting, ours, both) in
        [("", None, "1.1 front"), ("via = true", Some("1.1 deltafeed"), "1.1 front, 1.1 deltafeed")]
    {
        let rig = Rig::with(setting).start().await;
        rig.get("/a").await;
        rig.get("/b").header("via", "1.1 front").await;
        let seen = rig.origin.take_requests();
        assert_eq!([seen[0].header("via"), seen[1].header("via")], [ours, Some(both)]);
    }
}

#[tokio::test]
async fn a_loop_through_another_server_is_a_508_and_the_log_says_why() {
    let other = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = Site::new(&format!("http://{}", other.local_addr().unwrap()));
    let program = site.run();
    let proxy = program.address().await;
    tokio::spawn(async move {
        while let Ok((mut from, _)) = other.accept().await {
            let mut to = TcpStream::connect(proxy).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut from, &mut to).await });
        }
    });
    assert_eq!((program.asker("/page").await)().await.status, 508);
    program.logged(&["looped", "leads back here"]).await;
}

#[tokio::test]
async fn our_own_fetch_is_known_when_it_comes_back() {
    let rig = Rig::serving(&Blog::rss().with_posts(1)).await;
    rig.get(FEED).await;
    rig.origin.take_requests();
    rig.show(&Blog::rss().with_posts(2)).await;
    let fetch = rig.origin.take_requests().remove(0);
    let mark = fetch.header("cdn-loop").unwrap();
    assert_eq!(rig.get(FEED).header("cdn-loop", mark).await.status, 508);

    // An origin may itself proxy to another of our URLs.
    rig.origin.serve("/other", Page::status(204));
    assert_eq!(rig.get("/other").header("cdn-loop", mark).await.status, 204);
}

#[tokio::test]
async fn two_proxies_in_a_chain_are_no_loop() {
    let origin = Origin::start().await;
    origin.serve("/", Page::status(204));
    let inner_site = Site::new(&origin.url());
    let inner = inner_site.run();
    let outer_site = Site::new(&format!("http://{}", inner.address().await));
    let outer = outer_site.run();
    assert_eq!((outer.asker("/").await)().await.status, 204);
}
