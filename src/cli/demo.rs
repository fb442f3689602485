//! `deltafeed demo`: a sample blog, the real proxy in front of it, and readers that poll through it.

use std::net::SocketAddr;

use tracing::level_filters::LevelFilter;

use super::failure::{CommandError, say};
use super::signals::StopSignals;
use crate::config::listen_address;
use crate::logging;
use crate::tools::bench::report::grouped;
use crate::tools::demo::{Demo, PollError, Totals};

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

pub fn run(args: &Args) -> Result<(), CommandError> {
    // One sample origin fails on purpose, and the warnings about it belong on the dashboard.
    logging::start_log(LevelFilter::ERROR);
    let folder = tempfile::tempdir().map_err(CommandError::because("cannot make a temporary folder for the store"))?;
    super::block_on(async {
        let mut signals = StopSignals::catch()?;
        let demo = Demo::new(folder.path(), args.admin).await.map_err(CommandError::work)?;
        say("To fill the dashboard, a simulated week of made-up blogs and readers goes through the proxy first...")?;
        let polls = tokio::select! {
            polls = demo.simulate_week() => polls.map_err(CommandError::because("cannot simulate a week"))?,
            () = signals.next() => return Ok(()),
        };
        say(format_args!("That was {} polls. From here on, time is real.\n", grouped(polls)))?;
        let proxy = demo.start_proxy(args.listen).await.map_err(CommandError::work)?;
        let mut totals = Totals::default();
        let outcome = tokio::select! {
            outcome = demo.play(&proxy, args.seconds, &mut totals, say) => outcome,
            () = signals.next() => Ok(()),
        };
        signals.stop(proxy.stop()).await;
        outcome?;
        say(totals.summary())?;
        say("For your own site: deltafeed serve --upstream http://127.0.0.1:9000")
    })
}

impl From<PollError> for CommandError {
    fn from(error: PollError) -> Self {
        Self::work(error)
    }
}
