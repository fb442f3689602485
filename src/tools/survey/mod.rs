//! A study of how sites name and serve their feeds, in one SQLite file. A file per step, and what they share.

pub mod analyze;
mod database;
mod error;
pub mod feeds;
pub mod fetch;
mod gist;
pub mod list;
mod parrot;
mod record;
pub mod report;
pub mod sample;
mod text;
mod visitor;

pub use database::Database;
pub use error::Error;
pub use visitor::Network;

/// What a step has to tell. It may quote other people's text.
#[derive(Default)]
pub struct Outcome {
    pub summary: String,
    pub warnings: Vec<String>,
}
