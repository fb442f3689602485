//! The part of the demo that runs in real time: the blog publishes, and four readers poll it.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::time::MissedTickBehavior;

use super::blog::SECONDS_PER_POST;
use super::{Demo, FEED_PATH, Totals, report};
use crate::core::time::SECOND;
use crate::net::body::BoxError;
use crate::server::Running;
use crate::tools::bench::kind::{BROTLI, GZIP, ReaderKind, Strategy};
use crate::tools::bench::poller::{CountingClient, SimulatedReader};

const SECONDS_PER_REMINDER: u64 = 30;

/// Each reader, the seconds between its polls, and how the introduction describes it.
pub static READERS: [(ReaderKind, u64, &str); 4] = [
    (ReaderKind::new("delta", Strategy::Feed, GZIP), 2, "asks for only what is new (A-IM: feed), in gzip"),
    (
        ReaderKind::new("classic", Strategy::Date, GZIP),
        2,
        "knows no deltas, but sends If-Modified-Since and takes gzip",
    ),
    (ReaderKind::new("script", Strategy::Always, Some("br, zstd")), 7, "remembers nothing, and takes brotli or zstd"),
    (
        ReaderKind::new("laptop", Strategy::Feed, BROTLI),
        39,
        "asks for deltas, and so gets the posts that scrolled off while it slept",
    ),
];

#[derive(Debug, thiserror::Error)]
#[error("a sample reader could not poll: {0}")]
pub struct PollError(BoxError);

impl Demo {
    /// One loop publishes and polls, so that `print` gets the same lines in the same order on any machine.
    pub async fn play<E: From<PollError>>(
        &self,
        running: &Running,
        seconds: Option<u64>,
        totals: &mut Totals,
        print: impl Fn(String) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut proxy, blog) = (running.address(), self.origin.address);
        if proxy.ip().is_unspecified() {
            proxy.set_ip(if proxy.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let new_reader = |kind: &ReaderKind, server: SocketAddr| {
            SimulatedReader::new(kind, &server.to_string(), FEED_PATH)
                .with("user-agent", format!("demo-{}/1.0", kind.name))
        };
        let poll = async |reader: &SimulatedReader, server| {
            reader.poll(&mut CountingClient::new(server)).await.map_err(PollError)
        };
        let mut readers = READERS.each_ref().map(|(kind, ..)| new_reader(kind, proxy));
        // The `curl` lines need a real tag.
        let mut latest = poll(&readers[0], proxy).await?;
        print(report::introduction(blog, proxy))?;

        let mut ticks = tokio::time::interval(SECOND);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for second in 0..=seconds.unwrap_or(u64::MAX) {
            ticks.tick().await;
            if second.is_multiple_of(SECONDS_PER_REMINDER) {
                print(report::reminder(running.admin_address(), proxy, latest.header("etag").unwrap_or_default()))?;
            }
            if second % SECONDS_PER_POST == SECONDS_PER_POST - 1 {
                print(format!("{second:>4}s  * the blog publishes \"{}\"", self.blog.publish()))?;
            }
            for (reader, (kind, every, _)) in readers.iter_mut().zip(&READERS) {
                if second.is_multiple_of(*every) {
                    latest = poll(reader, proxy).await?;
                    reader.update_validator(&latest);
                    // The blog gives no validators, so its own readers have none to send.
                    let direct = poll(&new_reader(kind, blog), blog).await?;
                    print(totals.add(second, kind.name, &latest, &direct).map_err(PollError)?)?;
                }
            }
        }
        Ok(())
    }
}
