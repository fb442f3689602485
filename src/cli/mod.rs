//! The command line: a file per command, with all printing and exit codes.

mod bench;
mod check;
mod config_file;
mod demo;
mod failure;
mod pull;
mod serve;
mod signals;

use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};

use failure::Failure;

/// A reverse proxy that answers feed readers with only the items they lack
#[derive(Parser)]
#[command(name = "deltafeed", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
Examples:
  deltafeed demo
  deltafeed bench
  deltafeed serve --upstream http://127.0.0.1:9000
  deltafeed pull https://blog.example/feed.xml blog

DELTAFEED_LOG sets the log's level: off, error, warn, info, debug or trace.
Exit status: 0 success, 1 the work failed, 2 called wrongly or a bad configuration.";

#[derive(Subcommand)]
enum Command {
    /// Run the proxy in front of a site
    Serve(serve::Args),
    /// Find mistakes in a configuration file, without starting anything
    Check(check::Args),
    /// Show a sample blog behind the proxy, with readers polling it
    Demo(demo::Args),
    /// Measure the bandwidth that the proxy saves on the histories of feeds
    Bench(bench::Args),
    /// Keep a complete local copy of a feed, by the cheapest means that its server offers
    Pull(pull::Args),
}

/// Runs the command that the process's arguments name, and returns its exit status.
pub fn run() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(args) => serve::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Demo(args) => demo::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Pull(args) => pull::run(&args),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn block_on(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::because("cannot start threads"))?;
    let outcome = runtime.block_on(work);
    // Dropping the runtime would wait, without limit, for a stuck name lookup.
    runtime.shutdown_timeout(Duration::from_secs(2));
    outcome
}
