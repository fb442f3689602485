//! The command line. It has a file for each command, and owns all printing and exit codes.

mod bench;
mod check;
mod config_file;
mod demo;
mod examples;
mod failure;
mod manual;
mod opml;
mod probe;
mod pull;
mod purge;
mod serve;
mod signals;
mod store;
mod survey;

use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use tokio::runtime::Builder;

use failure::CommandError;

/// A reverse proxy that answers feed readers with only the items they lack
#[derive(Parser)]
#[command(name = "deltafeed", version, after_help = examples::MAIN)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy in front of a site
    #[command(after_help = examples::SERVE)]
    Serve(serve::Args),
    /// Find mistakes in a configuration file, without starting anything
    #[command(after_help = examples::CHECK)]
    Check(check::Args),
    /// Show a sample blog behind the proxy, with readers polling it
    #[command(after_help = examples::DEMO)]
    Demo(demo::Args),
    /// Measure the bandwidth that the proxy saves on the histories of feeds
    #[command(after_help = examples::BENCH)]
    Bench(Box<bench::Args>),
    /// Find out what a feed costs its subscribers, and what to fix first
    Probe(probe::Args),
    /// Keep a complete local copy of a feed, by the cheapest means that its server offers
    #[command(after_help = examples::PULL)]
    Pull(pull::Args),
    /// Compare OPML subscription lists, or follow one
    #[command(subcommand, after_help = opml::EXAMPLES)]
    Opml(opml::Command),
    /// Make a site's feeds stale, or erase an item, a feed or a host from the history
    Purge(purge::Args),
    /// Copy or back up the history of the feeds
    #[command(
        subcommand,
        after_help = "Examples:\n  deltafeed store backup feeds.db\n  deltafeed store copy feeds.db redis://10.0.0.5"
    )]
    Store(store::Command),
    /// Study how many sites name and serve their feeds, in one SQLite file
    #[command(subcommand, after_help = survey::EXAMPLES)]
    Survey(survey::Step),
    /// Make the man pages
    Man(manual::Man),
    /// Print the script that completes these commands in a shell
    Completions(manual::Completions),
}

/// Runs the command that the process's arguments name, and returns its exit status.
pub fn run() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(args) => serve::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Demo(args) => demo::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Probe(args) => probe::run(&args),
        Command::Pull(args) => pull::run(&args),
        Command::Opml(command) => return opml::run(&command),
        Command::Purge(args) => purge::run(&args),
        Command::Store(command) => store::run(&command),
        Command::Survey(step) => survey::run(&step),
        Command::Man(args) => manual::man(&args),
        Command::Completions(args) => manual::completions(&args),
    };
    outcome.map_or_else(CommandError::report, |()| ExitCode::SUCCESS)
}

fn block_on(work: impl Future<Output = Result<(), CommandError>>) -> Result<(), CommandError> {
    run_on(Builder::new_multi_thread(), work)
}

fn run_on(mut builder: Builder, work: impl Future<Output = Result<(), CommandError>>) -> Result<(), CommandError> {
    let runtime = builder.enable_all().build().map_err(CommandError::because("cannot start threads"))?;
    let outcome = runtime.block_on(work);
    // Dropping the runtime would wait, without limit, for a stuck name lookup.
    runtime.shutdown_timeout(Duration::from_secs(2));
    outcome
}
