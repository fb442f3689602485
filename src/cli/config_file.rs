//! Reading the configuration from disk.

use std::io::ErrorKind;
use std::path::Path;

use super::failure::CommandError;
use crate::config::{self, Config};

pub const DEFAULT: &str = "proxy.toml";

pub fn load(path: &Path) -> Result<Config, CommandError> {
    let bytes = config::read_file(path).map_err(|error| {
        let cause = match error.kind() {
            ErrorKind::NotFound | ErrorKind::IsADirectory => format!(
                "{error}\nhelp: name the file with --config, or do without one: \
                 deltafeed serve --upstream http://127.0.0.1:9000"
            ),
            _ => error.to_string(),
        };
        CommandError::Usage(format!("cannot read {}: {cause}", path.display()))
    })?;
    Config::parse(&bytes, path).map_err(CommandError::usage)
}
