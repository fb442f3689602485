//! `deltafeed pull`: keeps a copy of a feed, and says what changed.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use url::Url;

use super::failure::{CommandError, say};
use super::signals::StopSignals;
use crate::config;
use crate::core::feed::markup::date;
use crate::core::time::SECOND;
use crate::runtime::clock::Clock;
use crate::tools::client::{inert_json, printable, web_address};
use crate::tools::pull::{Error, Options, Pull, Report, Stop, Via};

#[derive(clap::Args)]
pub struct Args {
    /// The feed (RSS, Atom or JSON Feed, on any server), or a page that names one
    #[arg(value_parser = |text: &str| web_address(text, None))]
    url: Url,
    /// Where the copy is kept; new or empty the first time
    dir: PathBuf,
    /// How to get the changes
    #[arg(long, value_enum, default_value_t, value_name = "MEANS")]
    via: Via,
    /// Print one line of JSON for each poll
    #[arg(long)]
    json: bool,
    /// Poll now, whatever ttl, skipHours, skipDays, Retry-After or a 410 said
    #[arg(long)]
    force: bool,
    /// Keep polling, at a pace learned from the feed
    #[arg(long)]
    watch: bool,
    /// With --watch, a fixed pace, such as 1h
    #[arg(long, requires = "watch", value_name = "DURATION", value_parser = pace)]
    every: Option<Duration>,
    /// Follow links and redirects to private, loopback and link-local addresses
    #[arg(long)]
    allow_private: bool,
    /// The most pages to ask for in one poll; the next poll goes on from there
    #[arg(long, default_value_t = 2000, value_name = "N", value_parser = clap::value_parser!(u32).range(5..))]
    max_requests: u32,
}

fn pace(text: &str) -> Result<Duration, String> {
    let every = config::duration(text).map_err(|invalid| invalid.to_string())?;
    if every < SECOND { Err("the least is 1s".to_owned()) } else { Ok(every) }
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    super::block_on(async {
        let signals = StopSignals::catch()?;
        let Args { via, allow_private, max_requests, every, .. } = *args;
        let options = Options { via, allow_private, max_requests, every };
        let mut pull = Pull::open(&args.url, &args.dir, options, Clock::System).map_err(|error| failure(&error))?;
        // Writing the copy blocks this thread, so the signals are awaited on another.
        tokio::spawn(stop_at_signal(signals, pull.stop()));
        poll(&mut pull, args).await
    })
}

/// The first signal ends the poll, which then saves what it has. A second does not wait for that.
async fn stop_at_signal(mut signals: StopSignals, stop: Stop) {
    signals.next().await;
    stop.request();
    signals.next().await;
    std::process::exit(1);
}

async fn poll(pull: &mut Pull, args: &Args) -> Result<(), CommandError> {
    let mut force = args.force;
    loop {
        let report = pull.poll(force).await.map_err(|error| failure(&error))?;
        if args.json {
            say(as_json(&report))?
        } else {
            print(&report, args.watch && !matches!(report.error, Some(Error::Interrupted)))?
        }
        match &report.error {
            Some(Error::Interrupted) if args.watch => return Ok(()),
            Some(error) if !args.watch || report.next.is_none() || matches!(error, Error::NotOffered(_)) => {
                return Err(failure(error));
            }
            Some(error) => drop(writeln!(io::stderr(), "warning: {}", printable(&error.to_string()))),
            None => {}
        }
        if !args.watch || !pull.wait(&report).await {
            return Ok(());
        }
        force = false;
    }
}

/// A message may quote a server or a file, so its control characters are escaped.
fn failure(error: &Error) -> CommandError {
    let message = printable(&error.to_string());
    if matches!(error, Error::WrongFolder(_)) { CommandError::Usage(message) } else { CommandError::Work(message) }
}

fn print(report: &Report, watching: bool) -> Result<(), CommandError> {
    if let Some((until, why)) = report.skipped {
        return say(format_args!("skipped: {why} says to wait until {}; --force polls anyway", date(until)));
    }
    let lists = [("new", &report.new), ("changed", &report.changed), ("deleted", &report.deleted)];
    for (label, change) in lists.iter().flat_map(|(label, list)| list.iter().map(move |change| (label, change))) {
        let title = if change.title.is_empty() { "(no title)" } else { &change.title };
        say(format_args!(
            "{label:<8} {}  {}",
            printable(title),
            printable(change.id.as_ref().unwrap_or(&change.file))
        ))?;
    }
    report.moved.iter().try_for_each(|url| say(format_args!("note: the feed has moved to {url}")))?;
    report.notes.iter().try_for_each(|note| say(format_args!("note: {}", printable(note))))?;
    if report.error.is_none() || lists.iter().any(|(_, list)| !list.is_empty()) {
        let counts = lists.map(|(label, list)| format!("{} {label}", list.len())).join(", ");
        let Report { items, bytes, requests, means, .. } = report;
        let plural = if *requests == 1 { "" } else { "s" };
        let means = if means.is_empty() { "not modified".to_owned() } else { means.join(", ") };
        say(format_args!("{counts}; {items} in the copy; {bytes} bytes in {requests} request{plural} ({means})"))?;
    }
    report.next.filter(|_| watching).map_or(Ok(()), |next| say(format_args!("next poll at {}", date(next))))
}

fn as_json(report: &Report) -> String {
    inert_json(&json!({
        "new": report.new,
        "changed": report.changed,
        "deleted": report.deleted,
        "items": report.items,
        "means": report.means,
        "requests": report.requests,
        "bytes": report.bytes,
        "moved": report.moved,
        "skipped": report.skipped.map(|(until, why)| json!({ "because": why, "until": date(until) })),
        "notes": report.notes,
        "error": report.error.as_ref().map(ToString::to_string),
        "next": report.next.map(date),
    }))
}
