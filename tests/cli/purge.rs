//! `deltafeed purge`, beside a running server and without one.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Folder, Process, taken_port};

fn feed(posts: [u32; 2]) -> String {
    let items = posts.map(|post| format!("<item><guid>post-{post}</guid></item>")).concat();
    format!("<rss version='2.0'><channel><title>T</title>{items}</channel></rss>")
}

/// Gives its address.
fn origin(posts: Arc<Mutex<[u32; 2]>>) -> String {
    let (listener, address) = taken_port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let body = feed(*posts.lock());
            let head = "HTTP/1.1 200 OK\r\nContent-Type: application/rss+xml\r\nConnection: close";
            let _ = write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        }
    });
    address
}

fn get(address: &str, target: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {target} HTTP/1.1\r\nHost: blog.example\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_running_server_has_heeded_it_when_it_returns_and_none_is_needed() {
    let posts = Arc::new(Mutex::new([2, 1]));
    let upstream = format!("url = 'http://{}'\nrefresh = '1h'\nviews = true", origin(Arc::clone(&posts)));
    let folder = Folder::with_config(&format!("listen = '127.0.0.1:0'\n[[upstream]]\n{upstream}"));
    let mut server = Process(folder.command("serve").stderr(Stdio::piped()).spawn().unwrap());
    let mut log = BufReader::new(server.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = log.find_map(|line| Some(line.split_once("listening on http://")?.1.to_owned())).unwrap();
    let says = |args: &str| {
        let outcome = folder.run(args);
        assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
        outcome.stdout
    };
    assert!(get(&address, "/feed").contains("post-1"));

    *posts.lock() = [3, 2];
    assert_eq!(says("purge blog.example"), "purged blog.example (1 stored feed)\n");
    let everything = || get(&address, "/feed?df-since=2020-01-01");
    assert!(everything().contains("post-3") && everything().contains("post-1"));

    let erased = says("purge http://blog.example/feed --erase-item post-1");
    assert_eq!(erased, "erased the item \"post-1\" from blog.example/feed (1 stored feed)\n");
    assert!(everything().contains("post-2") && !everything().contains("post-1"));

    drop(server);
    assert_eq!(says("purge blog.example --erase-host"), "erased the history of blog.example (1 stored feed)\n");
    folder.run("purge blog.example/feed --erase-feed").assert_fails(1, "nothing is kept of blog.example/feed");
}

#[test]
fn a_wrong_call_or_a_missing_store_creates_nothing() {
    let folder = Folder::with_config("[[upstream]]\nurl = 'http://127.0.0.1:9000'");
    folder.run("purge /feed").assert_fails(2, "write it as https://");
    folder.run("purge blog.example --erase-feed --erase-host").assert_fails(2, "cannot be used with");
    folder.run("purge blog.example").assert_fails(1, "there is no store at");
    assert_eq!(folder.files(), ["proxy.toml"]);
}
