//! `deltafeed survey`: a study of how sites name and serve their feeds, kept in one SQLite file.
//! Each public module is one step.

pub mod analyze;
mod crawler;
mod database;
mod error;
pub mod feeds;
pub mod fetch;
pub mod list;
mod parrot;
mod record;
pub mod report;
pub mod sample;
mod summary;
mod text;

pub use crawler::Network;
pub use database::Database;
pub use error::Error;

/// What a step prints when it ends. It may quote other people's text.
#[derive(Default)]
pub struct StepOutput {
    pub summary: String,
    pub warnings: Vec<String>,
}
