//! `deltafeed check`: reads the configuration as `serve` does, and binds and creates nothing.

use std::path::PathBuf;

use super::config_file;
use super::failure::{Failure, say};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    #[arg(long, short, value_name = "FILE", default_value = config_file::DEFAULT)]
    config: PathBuf,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let config = config_file::load(&args.config)?;
    say(format_args!("{} is valid", args.config.display()))?;
    say(format_args!("  listen    {}", config.listen))?;
    say(format_args!("  store     {}", config.store))?;
    config.upstreams.iter().try_for_each(|it| say(format_args!("  upstream  {}://{}", it.scheme, it.authority)))
}
