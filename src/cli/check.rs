//! `deltafeed check`: reads the configuration as `serve` does, and binds and creates nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::config_file;
use super::failure::{CommandError, say};
use crate::config::Config;
use crate::core::cost::{NOT_MODIFIED_HEAD, Server, Transport};
use crate::net::tls::{self, Chain, trust};
use crate::runtime::clock::Clock;
use crate::tools::bench::report::grouped;

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    #[arg(long, short, value_name = "FILE", default_value = config_file::DEFAULT)]
    config: PathBuf,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let config = config_file::load(&args.config)?;
    let certificates = config.tls.as_ref().map(tls::check).transpose().map_err(CommandError::usage)?;
    let authorities = config.upstreams.iter().map(|upstream| &upstream.ca).chain([&config.store.ca]);
    for ca in authorities.flatten().collect::<BTreeSet<_>>() {
        trust::client(Some(ca)).map_err(CommandError::usage)?;
    }
    say(format_args!("{} is valid", args.config.display()))?;
    say(format_args!("  listen    {}", config.listen))?;
    if let Some(tls) = &config.tls {
        say(format_args!("  https     {}", tls.listen))?;
    }
    let of_certificates = certificates.iter().flat_map(|certificates| certificates.warnings(Clock::System.now()));
    for warning in of_certificates.chain(config.warnings()) {
        say(format_args!("  warning   {warning}"))?;
    }
    let largest = certificates.and_then(|certificates| certificates.largest_chain());
    if let Some(note) = largest.and_then(|(chain, names)| about_chain(&chain, &names)) {
        say(format_args!("  note      {note}"))?;
    }
    say(format_args!("  store     {}", config.store))?;
    list_upstreams(&config, &args.config)
}

/// Included upstreams may be thousands, so those with one URL share a line.
fn list_upstreams(config: &Config, main: &Path) -> Result<(), CommandError> {
    let mut included = BTreeMap::<_, usize>::new();
    for (index, upstream) in config.upstreams.iter().enumerate() {
        let url = upstream.name();
        if config.place(index).is_some_and(|place| *place.file != *main) {
            *included.entry(url).or_default() += 1;
        } else {
            say(format_args!("  upstream  {url}"))?;
        }
    }
    included
        .iter()
        .try_for_each(|(url, count)| say(format_args!("  upstream  {url} ({} included)", grouped(*count as u64))))
}

/// Speaks up if the chain is most of a poll that finds nothing new, as nearly all polls do.
fn about_chain(chain: &Chain, names: &[String]) -> Option<String> {
    let poll = Transport::Https { chain: chain.bytes }.poll(Server::Deltafeed, NOT_MODIFIED_HEAD, 0).total();
    if chain.bytes * 2 <= poll {
        return None;
    }
    let (bytes, poll, root) = (grouped(chain.bytes), grouped(poll), &chain.root);
    let advice =
        chain.advice().unwrap_or_else(|| "It is already short, so only fewer polls save more: see `hints`.".into());
    Some(format!(
        "the chain from {names:?} to {root:?} is {bytes} of the {poll} bytes of a 304 on a new connection. {advice}"
    ))
}
