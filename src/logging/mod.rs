//! Logging: the diagnostic log on standard error, and the access log.

pub mod access;
mod writer;

use std::env;
use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

const VARIABLE: &str = "DELTAFEED_LOG";

/// Starts the diagnostic log. `DELTAFEED_LOG` overrides `level`, and takes filters like `warn,deltafeed::store=debug`.
pub fn start_log(level: LevelFilter) {
    let wanted = env::var(VARIABLE).unwrap_or_default();
    let filter = filter(level, &wanted);
    let is_understood = filter.is_some();
    let colour = stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    // This fails only where a log is set up already.
    let _ = tracing_subscriber::fmt()
        .with_env_filter(filter.unwrap_or_else(|| EnvFilter::default().add_directive(level.into())))
        .with_writer(stderr)
        .with_ansi(colour)
        .with_target(false)
        // A failed write would be reported on standard error too, which panics when that is closed.
        .log_internal_errors(false)
        .try_init();
    if !is_understood {
        tracing::warn!("{VARIABLE}={wanted:?} is ignored; the levels are off, error, warn, info, debug and trace");
    }
}

fn filter(level: LevelFilter, wanted: &str) -> Option<EnvFilter> {
    let parts: Vec<_> = wanted.split(',').map(str::trim).filter(|part| !part.is_empty()).collect();
    // `EnvFilter` takes a misspelt level for a module's name, and then logs nothing at all.
    if parts.iter().any(|part| !part.contains('=') && part.parse::<LevelFilter>().is_err()) {
        return None;
    }
    EnvFilter::try_new(parts.iter().fold(level.to_string(), |all, part| format!("{all},{part}"))).ok()
}
