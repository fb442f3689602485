//! The real binary under a limit of 256 open files. That leaves room for 42 to 50 origin sockets and for at least 76
//! connections, whatever the number of cores.

use std::future::pending;
use std::net::SocketAddr;

use bytes::Bytes;
use futures_util::future::{join_all, select_all};
use http::Response;
use http_body_util::Full;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use crate::passthrough::raw::RawSocket;
use crate::rig::valkey::eventually;
use crate::rig::{Blog, FEED, HOST, Origin, Page, RequestBuilder, with_timeout};
use crate::store::program::{Program, Site};

async fn start(origin: &str) -> (Site, Program, SocketAddr) {
    let site = Site::new(origin);
    let program = site.run_after("ulimit -n 256");
    let address = program.address().await;
    (site, program, address)
}

async fn origin_with_a_hanging_page() -> Origin {
    let origin = Origin::start().await;
    origin.serve(FEED, &Blog::rss().with_posts(2));
    origin.serve("/healthy", Page::status(204));
    origin.handle("/hangs", |_| pending::<Response<Full<Bytes>>>());
    origin
}

async fn crowd(address: SocketAddr, count: usize) -> Vec<RawSocket> {
    let mut clients = Vec::new();
    for number in 0..count {
        let mut client = TcpStream::connect(address).await.unwrap();
        client.write_all(format!("GET /hangs?{number} HTTP/1.1\r\nhost: {HOST}\r\n\r\n").as_bytes()).await.unwrap();
        clients.push(RawSocket(client));
    }
    clients
}

async fn first_head(clients: &mut [RawSocket]) -> String {
    select_all(clients.iter_mut().map(|client| Box::pin(client.head()))).await.0
}

#[tokio::test]
async fn without_an_origin_socket_a_page_is_a_503_with_its_cause_logged_and_feeds_are_served() {
    let origin = origin_with_a_hanging_page().await;
    let (_site, program, address) = start(&origin.url()).await;
    let get = |target| RequestBuilder::new(address, "GET", target);
    get(FEED).await;
    let mut clients = crowd(address, 70).await;
    assert!(first_head(&mut clients).await.starts_with("HTTP/1.1 503"));
    program.logged(&["WARN", "origin sockets", "all are in use"]).await;
    assert_eq!(get(FEED).await.full(), [2, 1]);

    drop(clients);
    eventually("a healthy page", async || get("/healthy").await.status == 204).await;
}

#[tokio::test]
async fn more_clients_than_descriptors_never_cause_a_502() {
    let origin = origin_with_a_hanging_page().await;
    let (_site, program, address) = start(&origin.url()).await;
    let mut clients = crowd(address, 200).await;
    assert!(first_head(&mut clients).await.starts_with("HTTP/1.1 503"));
    program.logged(&["WARN", "refused", "the limit on open files"]).await;

    drop(clients);
    eventually("a healthy page", async || RequestBuilder::new(address, "GET", "/healthy").await.status == 204).await;
    assert!(
        !["status=502", "Too many open files"].iter().any(|sign| program.log().contains(sign)),
        "{}",
        program.log()
    );
}

#[tokio::test]
async fn at_most_half_of_the_origin_sockets_idle_in_the_pool() {
    let origin = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (_site, _program, address) = start(&format!("http://{}", origin.local_addr().unwrap())).await;
    let accept = async || RawSocket(with_timeout("a new connection", origin.accept()).await.unwrap().0);
    let mut clients = crowd(address, 40).await;
    let mut sockets = join_all((0..40).map(|_| accept())).await;
    for socket in &mut sockets {
        socket.head().await;
        socket.send("HTTP/1.1 204 No Content\r\n\r\n").await;
    }
    join_all(clients.iter_mut().map(RawSocket::head)).await;
    drop(clients);

    let _clients = crowd(address, 40).await;
    for _ in 0..15 {
        assert!(accept().await.head().await.starts_with("GET /hangs"));
    }
}
