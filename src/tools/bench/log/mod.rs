//! `bench --log`: predicts from a site's access logs what the proxy would save. `docs/tools.md` has the method.
//!
//! `read` turns lines into requests, and `Collector` keeps those that may be for feeds. `Feed` works out what one
//! URL's requests show. `predict` then answers them again as the proxy would, and `report` says what came of it.

mod collect;
mod coverage;
mod feed;
mod fetch;
mod poll;
mod predict;
mod program;
mod read;
mod report;
mod target;
mod traffic;

use std::path::PathBuf;

use indicatif::ProgressBar;

pub use collect::Log;
pub use fetch::{Fetched, fetch};
pub use read::ReadError;
pub use report::Report;
pub use traffic::Traffic;

/// Reads the files, of which `-` is standard input. `progress` counts their bytes as they are stored.
pub fn read(files: &[PathBuf], progress: &ProgressBar) -> Result<Log, ReadError> {
    let mut collector = collect::Collector::new(collect::MAX_POLLS);
    let lines = read::all(files, progress, &mut collector)?;
    Ok(collector.finish(lines))
}
