//! Reaching an origin at several addresses, and by a Unix socket.

use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener};

use crate::rig::{Blog, FEED, HOST, MINUTE, Origin, Page, Rig, SECOND};

async fn origin_saying(word: &'static str) -> Origin {
    let origin = Origin::start().await;
    origin.serve("/", Page::new("text/plain", word));
    origin
}

fn address(origin: &Origin) -> String {
    origin.url().replace("http://", "")
}

async fn in_front_of(addresses: &[String]) -> Rig {
    Rig::with(&format!("addresses = {addresses:?}")).start().await
}

#[tokio::test]
async fn a_refused_connection_moves_any_request_on_with_its_body() {
    // The socket is bound, so that nobody else gets the port, but does not listen.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let spare = Origin::start().await;
    spare.handle("/", |request| async { http::Response::new(request.into_body()) });
    let rig = in_front_of(&[closed.local_addr().unwrap().to_string(), address(&spare)]).await;
    assert_eq!(rig.request("POST", "/").body("a comment").await.text(), "a comment");
}

#[tokio::test]
async fn a_broken_connection_moves_a_get_on_but_never_repeats_a_post() {
    let closing = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let spare = origin_saying("spare").await;
    let addresses = [closing.local_addr().unwrap().to_string(), address(&spare)];
    tokio::spawn(async move {
        while let Ok((stream, _)) = closing.accept().await {
            stream.readable().await.unwrap();
        }
    });
    assert_eq!(in_front_of(&addresses).await.get("/").await.text(), "spare");
    spare.take_requests();

    let rig = in_front_of(&addresses).await;
    assert_eq!(rig.request("POST", "/").body("once").await.status, 502);
    assert!(spare.take_requests().is_empty());
    assert_eq!(rig.request("POST", "/").body("again").await.text(), "spare");
}

#[tokio::test]
async fn a_silent_address_goes_last_for_a_while() {
    let (first, mut spare) = (origin_saying("first").await, origin_saying("spare").await);
    let rig = in_front_of(&[address(&first), address(&spare)]).await;
    first.hang();
    let waiting = rig.get("/").spawn();
    first.received(1).await;
    rig.advance(MINUTE);
    assert_eq!(waiting.await.unwrap().status, 504);
    assert_eq!(rig.get("/").await.text(), "spare");

    first.release();
    spare.die().await;
    rig.advance(SECOND);
    assert_eq!(rig.get("/").await.text(), "first");
}

#[tokio::test]
async fn a_feed_behind_a_unix_socket_gets_deltas() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::with("addresses = 'unix:Blog.sock'").serving(&blog).await;
    let (socket, origin) =
        (UnixListener::bind(rig.store_path().with_file_name("Blog.sock")).unwrap(), address(&rig.origin));
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = socket.accept().await {
            let mut origin = TcpStream::connect(&origin).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut stream, &mut origin).await });
        }
    });
    let mut reader = rig.subscriber().await;
    rig.update(blog.publish(1));
    assert_eq!(reader.poll(&rig).await.delta(), [4]);
    assert!(rig.origin.take_requests().iter().all(|seen| seen.target == FEED && seen.header("host") == Some(HOST)));
}
