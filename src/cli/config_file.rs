//! Reading the configuration from disk.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::failure::CommandError;
use crate::config::Config;

pub const DEFAULT: &str = "proxy.toml";

/// This is room for a hundred thousand upstreams, and stops the reading of a wrong file such as `/dev/zero`.
const MAX_BYTES: usize = 32 << 20;

pub fn load(path: &Path) -> Result<Config, CommandError> {
    let bytes = read(path).map_err(|error| {
        let help = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::IsADirectory => {
                "\nhelp: name the file with --config, or do without one: \
                 deltafeed serve --upstream http://127.0.0.1:9000"
            }
            _ => "",
        };
        CommandError::Usage(format!("cannot read {}: {error}{help}", path.display()))
    })?;
    Config::parse(&bytes, path).map_err(CommandError::usage)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BYTES {
        return Err(io::Error::other("it is too large to be a configuration file"));
    }
    Ok(bytes)
}
