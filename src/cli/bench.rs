//! `deltafeed bench`: what the proxy saves on a feed's history.

mod log;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use tracing::level_filters::LevelFilter;
use url::Url;

use super::config_file;
use super::failure::{CommandError, say};
use super::signals::StopSignals;
use crate::core::cost::{Server, Transport};
use crate::logging;
use crate::net::body::BoxError;
use crate::tools::bench::audience::{Audience, USUAL_OBEYING};
use crate::tools::bench::kind::{self, KINDS, MixShare, ReaderKind};
use crate::tools::bench::report::{self, Report};
use crate::tools::bench::scenario::{dead_feed, pause};
use crate::tools::bench::setup::{self, OperatorConfig, REMEDIES, Remedy};
use crate::tools::bench::{self, Connection, History, InputError, Plan, PollInterval, Subject, sample};
use crate::tools::client::web_address;

const REPLAY_ONLY: [&str; 14] = [
    "inputs",
    "every",
    "subscribers",
    "readers",
    "all_readers",
    "mix",
    "ranked",
    "html",
    "svg",
    "allow_private",
    "config",
    "feed_url",
    "remedies",
    "obeying",
];

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scenario {
    /// What a dead feed costs in a month
    DeadFeed,
    /// How late the first post after a pause arrives
    Pause,
}

#[derive(clap::Args)]
pub struct Args {
    /// Folders of a feed's versions, folders of those, feed files, or URLs of feeds or of pages that name one [default: built-in samples]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The time between a reader's polls, or "change" for a poll after every version
    #[arg(long, value_name = "SPAN", default_value = "1h")]
    every: PollInterval,
    /// Subscribers to each feed
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    subscribers: u64,
    /// Kinds of reader, with commas: always, conditional or feed, each alone or with -gzip, -zstd or -br; vcdiff,
    /// vcdiff-gzip, dcz, dcb
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = kind::named, default_values = kind::USUAL)]
    readers: Vec<&'static ReaderKind>,
    /// Every kind of reader
    #[arg(long, conflicts_with = "readers")]
    all_readers: bool,
    /// The audience, by its shares of polls [default: always-gzip=30,conditional-gzip=55,feed-gzip=15]
    #[arg(long, value_name = "SHARES", value_delimiter = ',', value_parser = kind::share)]
    mix: Vec<MixShare>,
    /// The percentage of the readers with validators that obey hints [default: a third]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    obeying: Option<f64>,
    /// The remedies to compare with the defaults, with commas; "defaults" alone compares none
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = setup::remedy,
        default_values = REMEDIES.each_ref().map(|remedy| remedy.name))]
    remedies: Vec<&'static Remedy>,
    /// Also replay with this configuration's feed settings, and count its certificate chain
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The feed's address, which chooses the upstream and the rules of --config [default: the input, if it is a URL]
    #[arg(long, value_name = "URL", requires = "config", value_parser = feed_url)]
    feed_url: Option<Url>,
    /// Count connections without TLS
    #[arg(long, conflicts_with = "scenario")]
    plain_http: bool,
    /// Run the proxy with `ranked = true`
    #[arg(long)]
    ranked: bool,
    /// Instead of a replay, a made-up story that compares the remedies
    #[arg(long, value_name = "NAME", conflicts_with_all = REPLAY_ONLY)]
    scenario: Option<Scenario>,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    /// Also write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the page's first chart alone
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Follow links and redirects to private, loopback and link-local addresses
    #[arg(long)]
    allow_private: bool,
    #[command(flatten)]
    log: log::Args,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim().parse::<f64>().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).map(|it| it / 100.0).ok_or("write a number from 0 to 100")
}

fn feed_url(text: &str) -> Result<Url, String> {
    web_address(text, None).map_err(|cause| cause.to_string())
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    if args.log.is_given() {
        return log::run(&args.log, if args.plain_http { Transport::Http } else { Transport::USUAL }, args.json);
    }
    // The proxy's warnings would be about the recorded origin's troubles.
    logging::start_log(LevelFilter::ERROR);
    args.html.iter().chain(&args.svg).try_for_each(|path| check_output_path(path))?;
    super::block_on(async {
        let mut signals = StopSignals::catch()?;
        tokio::select! {
            done = work(args) => done,
            () = signals.next() => Err(CommandError::work("interrupted")),
        }
    })
}

async fn work(args: &Args) -> Result<(), CommandError> {
    match args.scenario {
        None => show(args, &measure(args).await?),
        Some(Scenario::DeadFeed) => show_scenario(args, dead_feed::run().await),
        Some(Scenario::Pause) => show_scenario(args, pause::run().await),
    }
}

fn show_scenario(args: &Args, report: Result<impl Serialize + Display, BoxError>) -> Result<(), CommandError> {
    let report = report.map_err(CommandError::because("the scenario failed"))?;
    say(if args.json { serde_json::to_string_pretty(&report).map_err(CommandError::work)? } else { report.to_string() })
}

/// A mistyped path should not cost a long run.
fn check_output_path(file: &Path) -> Result<(), CommandError> {
    let has_folder = file.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
    if has_folder && !file.is_dir() {
        return Ok(());
    }
    Err(CommandError::usage(format_args!("cannot write {file:?}: name a file in a folder that exists")))
}

/// Also returns how the first URL among the inputs is served.
async fn histories(inputs: &[PathBuf], allow_private: bool) -> Result<(Vec<History>, Option<Transport>), InputError> {
    let (mut histories, mut served) = (if inputs.is_empty() { sample::histories() } else { Vec::new() }, None);
    for input in inputs {
        if let Some(url) = input.to_str().filter(|text| text.contains("://")) {
            let (history, transport) = bench::download(url, allow_private).await?;
            histories.push(history);
            served.get_or_insert(transport);
        } else {
            histories.extend(bench::load(input).await?);
        }
    }
    Ok((histories, served))
}

fn plan(args: &Args, operator: Option<&OperatorConfig>, served: Option<Transport>) -> Result<Plan, CommandError> {
    let is_wanted = |kind: &&ReaderKind| {
        args.all_readers || args.readers.contains(kind) || args.mix.iter().any(|it| it.kind == *kind)
    };
    let kinds: Vec<_> = KINDS.iter().filter(is_wanted).collect();
    let usual = || kind::USUAL_MIX.into_iter().flat_map(kind::share).collect();
    let mix: Vec<_> = if args.mix.is_empty() { usual() } else { args.mix.clone() };
    let transport = match operator {
        _ if args.plain_http => Transport::Http,
        Some(operator) => operator.transport(served).map_err(CommandError::usage)?,
        None => served.unwrap_or(Transport::USUAL),
    };
    Ok(Plan {
        every: args.every,
        mix: if mix.iter().all(|share| kinds.contains(&share.kind)) { mix.clone() } else { Vec::new() },
        kinds,
        audience: Audience { mix, obeying: args.obeying.unwrap_or(USUAL_OBEYING) },
        subscribers: args.subscribers,
        connection: Connection { transport, server: operator.map_or(Server::Deltafeed, OperatorConfig::server) },
        ranked: args.ranked,
        remedies: REMEDIES.iter().filter(|remedy| args.remedies.contains(remedy)).collect(),
    })
}

async fn measure(args: &Args) -> Result<Report, CommandError> {
    let config = args.config.as_deref().map(config_file::load).transpose()?;
    let operator = config.map(|config| OperatorConfig { config, feed_url: args.feed_url.clone() });
    let (histories, served) = histories(&args.inputs, args.allow_private).await.map_err(|error| match error {
        InputError::Bad(_) => CommandError::usage(error),
        InputError::Unreachable(_) => CommandError::work(error),
    })?;
    let plan = plan(args, operator.as_ref(), served)?;
    let mut subjects = Vec::new();
    for history in histories {
        let configured = operator.as_ref().map(|operator| operator.setup(&history.name));
        subjects.push(Subject { configured: configured.transpose().map_err(CommandError::usage)?, history });
    }
    let style =
        ProgressStyle::with_template("replaying {wide_bar} {percent}% {elapsed}").map_err(CommandError::work)?;
    let progress = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
    let report = bench::run(subjects, plan, &progress).await;
    progress.finish_and_clear();
    report.map_err(CommandError::because("the replay failed"))
}

fn show(args: &Args, report: &Report) -> Result<(), CommandError> {
    let write = |file: &Option<PathBuf>, make: fn(&Report) -> String| {
        let Some(file) = file else { return Ok(()) };
        fs::write(file, make(report))
            .map_err(|cause| CommandError::work(format_args!("cannot write {file:?}: {cause}")))
    };
    let written = write(&args.html, report::html).and(write(&args.svg, report::svg));
    let printed = say(if args.json {
        serde_json::to_string_pretty(report).map_err(CommandError::work)?
    } else {
        report::text(report)
    });
    match report.faults().as_slice() {
        [] => written.and(printed),
        faults => Err(CommandError::work(format_args!("readers were worse off:\n  {}", faults.join("\n  ")))),
    }
}
