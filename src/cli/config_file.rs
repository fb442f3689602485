//! Reading the configuration from disk.

use std::io::ErrorKind;
use std::path::Path;

use super::failure::CommandError;
use crate::config::Config;
use crate::runtime::file;

pub const DEFAULT: &str = "proxy.toml";

/// This is room for a hundred thousand upstreams.
const MAX_BYTES: usize = 32 << 20;

pub fn load(path: &Path) -> Result<Config, CommandError> {
    let bytes = file::read(path, MAX_BYTES).map_err(|error| {
        let cause = match error.kind() {
            ErrorKind::NotFound | ErrorKind::IsADirectory => format!(
                "{error}\nhelp: name the file with --config, or do without one: \
                 deltafeed serve --upstream http://127.0.0.1:9000"
            ),
            ErrorKind::FileTooLarge => "it is too large to be a configuration file".to_owned(),
            _ => error.to_string(),
        };
        CommandError::Usage(format!("cannot read {}: {cause}", path.display()))
    })?;
    Config::parse(&bytes, path).map_err(CommandError::usage)
}
