//! `deltafeed check`: reads the configuration as `serve` does, and binds and creates nothing.

use std::path::PathBuf;

use super::config_file;
use super::failure::{CommandError, say};
use crate::net::tls::{self, trust};
use crate::runtime::clock::Clock;

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    #[arg(long, short, value_name = "FILE", default_value = config_file::DEFAULT)]
    config: PathBuf,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let config = config_file::load(&args.config)?;
    let certificates = config.tls.as_ref().map(tls::check).transpose().map_err(CommandError::usage)?;
    for ca in config.upstreams.iter().map(|upstream| &upstream.ca).chain([&config.store.ca]).flatten() {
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
    say(format_args!("  store     {}", config.store))?;
    config.upstreams.iter().try_for_each(|it| say(format_args!("  upstream  {}://{}", it.scheme, it.authority)))
}
