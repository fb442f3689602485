//! A since page through the running proxy, with 1,000 and with 100,000 stored items. Each request is
//! for a page that hasn't been made yet, in the middle of the history.

#![allow(clippy::unwrap_used)]

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use criterion::{Criterion, criterion_group, criterion_main};
use deltafeed::internals::config::Config;
use deltafeed::internals::core::time::{HOUR, Time};
use deltafeed::internals::runtime::clock::{Clock, ManualClock};
use deltafeed::internals::server;

const WINDOW: usize = 100;
const START: Time = Time::from_seconds(1_800_000_000);

fn origin(newest: Arc<AtomicUsize>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (newest, text) = (newest.load(Ordering::Relaxed), "The tide was out. ".repeat(50));
            let item = |n| format!("<item><guid>{n:06}</guid><description>{text}</description></item>");
            let items: String = (newest - WINDOW..newest).rev().map(item).collect();
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            let answer =
                format!("HTTP/1.0 200 OK\r\nContent-Type: text/xml\r\n\r\n<rss><channel>{items}</channel></rss>");
            stream.write_all(answer.as_bytes()).unwrap();
        }
    });
    address
}

fn items_at(proxy: SocketAddr, target: &str) -> usize {
    let mut stream = TcpStream::connect(proxy).unwrap();
    stream.write_all(format!("GET {target} HTTP/1.0\r\nHost: blog.example\r\n\r\n").as_bytes()).unwrap();
    std::io::read_to_string(stream).unwrap().matches("<item>").count()
}

fn since(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for stored in [1_000, 100_000] {
        let (folder, newest, clock) =
            (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)), ManualClock::new(START));
        let config = format!(
            "listen = '127.0.0.1:0'\n[[upstream]]\nurl = 'http://{}'\nviews = true\nretention = 'forever'",
            origin(newest.clone())
        );
        let config = Config::parse(config.as_bytes(), &folder.path().join("proxy.toml")).unwrap();
        let proxy = runtime.block_on(server::start(config, Clock::Manual(clock.clone()))).unwrap();
        let mut middle = START;
        for count in (WINDOW..=stored).step_by(WINDOW) {
            newest.store(count, Ordering::Relaxed);
            clock.advance(HOUR);
            assert_eq!(items_at(proxy.address(), "/feed"), WINDOW);
            middle = if count <= stored / 2 { clock.now() } else { middle };
        }

        // These cursors all give the same items, but each is new to the cache.
        let mut round = 0;
        criterion.bench_function(&format!("since-page/{stored}"), |run| {
            run.iter(|| {
                round += 1;
                let target =
                    format!("/feed?df-since={}&df-after={}.0.{round:x}", middle.seconds(), stored / WINDOW / 2);
                assert_eq!(items_at(proxy.address(), &target), 100);
            });
        });
        runtime.block_on(proxy.stop());
    }
}

criterion_group!(benches, since);
criterion_main!(benches);
