//! `deltafeed bench --log`: what the proxy would save on the traffic in a site's access logs.

use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use url::Url;

use crate::cli::block_on;
use crate::cli::failure::{CommandError, say};
use crate::core::cost::Transport;
use crate::tools::bench::log::{self, Fetched, Report, Traffic};
use crate::tools::client::web_address;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Instead of a replay, predict the saving from access logs of nginx, Apache, Caddy or deltafeed, plain or gzipped;
    /// "-" is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "scenario")]
    #[arg(conflicts_with_all = super::REPLAY_ONLY)]
    log: Vec<PathBuf>,
    /// With --log, fetch the ten costliest feeds from this site, to narrow the ranges [default: make no request]
    #[arg(long, value_name = "URL", requires = "log", value_parser = |text: &str| web_address(text, None))]
    fetch: Option<Url>,
}

impl Args {
    pub fn is_given(&self) -> bool {
        !self.log.is_empty()
    }
}

pub fn run(args: &Args, transport: Transport, json: bool) -> Result<(), CommandError> {
    let progress = bar("reading {wide_bar} {bytes} {elapsed}")?;
    let log = log::read(&args.log, &progress).map_err(CommandError::usage)?;
    drop(progress);

    let traffic = Traffic::of(&log, transport);
    let mut fetched = Fetched::default();
    if let Some(site) = &args.fetch {
        let progress = bar("fetching {wide_bar} {pos}/{len}")?;
        block_on(async {
            fetched = log::fetch(site, &log, &traffic, &progress).await.map_err(CommandError::work)?;
            Ok(())
        })?;
    }
    let progress = bar("predicting {spinner} {elapsed}")?;
    let report = Report::new(log, traffic, &fetched, transport);
    drop(progress);

    let text =
        if json { serde_json::to_string_pretty(&report).map_err(CommandError::work)? } else { report.to_string() };
    say(text.trim_end())
}

/// It is drawn only on a terminal, and cleared when it is dropped.
fn bar(template: &str) -> Result<ProgressBar, CommandError> {
    let style = ProgressStyle::with_template(template).map_err(CommandError::work)?;
    let progress = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_millis(200));
    Ok(progress)
}
