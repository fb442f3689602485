//! `deltafeed demo`: a sample blog, the real proxy in front of it, and readers that poll through it.

mod blog;
mod reader;
mod report;
mod week;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use tokio::time::MissedTickBehavior;
use tracing::level_filters::LevelFilter;

use super::failure::Failure;
use super::signals::Signals;
use crate::config::{Config, listen_address};
use crate::core::time::SECOND;
use crate::logging;
use crate::runtime::clock::Clock;
use crate::server::{self, Running};
use blog::Blog;
use reader::{KINDS, Reader};
use report::Totals;
use week::Sites;

const SECONDS_PER_POST: u64 = 3;
const SECONDS_PER_REMINDER: u64 = 30;

#[derive(clap::Args)]
pub struct Args {
    /// Stop after this many seconds [default: run until Ctrl-C]
    #[arg(long, value_name = "N")]
    seconds: Option<u64>,
    /// The proxy's address [default: 127.0.0.1:8080, or a free port if that is taken]
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    listen: Option<SocketAddr>,
    /// The dashboard's address, on loopback [default: a free port]
    #[arg(long, value_name = "ADDR", value_parser = admin_address)]
    admin: Option<SocketAddr>,
}

fn admin_address(text: &str) -> Result<SocketAddr, String> {
    let address = listen_address(text).map_err(|invalid| invalid.to_string())?;
    let is_loopback = address.ip().to_canonical().is_loopback();
    is_loopback.then_some(address).ok_or_else(|| "the demo has no token, so its dashboard stays on loopback".to_owned())
}

pub fn run(args: &Args) -> Result<(), Failure> {
    // One sample origin fails on purpose, and the warnings about it belong on the dashboard.
    logging::start_log(LevelFilter::ERROR);
    let folder = tempfile::tempdir().map_err(Failure::because("cannot make a temporary folder for the store"))?;
    super::block_on(async {
        let mut signals = Signals::catch()?;
        let blog = Blog::start().await.map_err(Failure::because("cannot start the sample blog"))?;
        let sites = Sites::open().await.map_err(Failure::because("cannot start the sample blogs"))?;
        let config = config(&blog, &sites, args, folder.path())?;
        report::simulating()?;
        let polls = tokio::select! {
            polls = week::replay(&sites, config.clone()) => polls.map_err(Failure::because("cannot simulate a week"))?,
            () = signals.next() => return Ok(()),
        };
        report::simulated(polls)?;
        let proxy = start_proxy(config, args.listen.is_none()).await?;
        let mut totals = Totals::default();
        let outcome = tokio::select! {
            outcome = play(&blog, &proxy, args.seconds, &mut totals) => outcome,
            () = signals.next() => Ok(()),
        };
        signals.stop(proxy).await;
        outcome.and_then(|()| totals.summary())
    })
}

fn config(blog: &Blog, sites: &Sites, args: &Args, folder: &Path) -> Result<Config, Failure> {
    // With no time of freshness, a new post shows at the very next poll.
    let text = format!("[[upstream]]\nurl = \"http://{}\"\nrefresh = \"0s\"\n{}", blog.address(), sites.upstreams());
    let mut config = Config::parse(text.as_bytes(), &folder.join("proxy.toml")).map_err(Failure::work)?;
    config.listen = args.listen.unwrap_or(config.listen);
    config.admin.listen = Some(args.admin.unwrap_or((Ipv4Addr::LOCALHOST, 0).into()));
    Ok(config)
}

async fn start_proxy(mut config: Config, may_move: bool) -> Result<Running, Failure> {
    let mut started = server::start(config.clone(), Clock::System).await;
    if started.is_err() && may_move {
        config.listen = (Ipv4Addr::LOCALHOST, 0).into();
        started = server::start(config, Clock::System).await;
    }
    started.map_err(Failure::work)
}

/// One loop publishes and polls, so the same lines come in the same order on any machine.
async fn play(blog: &Blog, running: &Running, seconds: Option<u64>, totals: &mut Totals) -> Result<(), Failure> {
    let mut proxy = running.address();
    if proxy.ip().is_unspecified() {
        proxy.set_ip(if proxy.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { std::net::Ipv6Addr::LOCALHOST.into() });
    }
    let failed = || Failure::because("a sample reader could not poll");
    let mut readers = KINDS.each_ref().map(Reader::new);
    // The `curl` lines need a real tag.
    let mut tag = Reader::new(&KINDS[0]).poll(proxy, blog.address()).await.map_err(failed())?.tag;
    report::introduction(blog.address(), proxy)?;

    let mut ticks = tokio::time::interval(SECOND);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for second in 0..=seconds.unwrap_or(u64::MAX) {
        ticks.tick().await;
        if second.is_multiple_of(SECONDS_PER_REMINDER) {
            running.admin_address().map_or(Ok(()), report::dashboard)?;
            report::things_to_try(proxy, &tag)?;
        }
        if second % SECONDS_PER_POST == SECONDS_PER_POST - 1 {
            report::published(second, &blog.publish())?;
        }
        for reader in readers.iter_mut().filter(|reader| second.is_multiple_of(reader.kind.every)) {
            let poll = reader.poll(proxy, blog.address()).await.map_err(failed())?;
            totals.add(second, reader.kind, &poll)?;
            tag = poll.tag;
        }
    }
    Ok(())
}
