//! `deltafeed store`: copying and backing up the history.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use indicatif::ProgressBar;

use super::config_file;
use super::failure::{CommandError, say};
use crate::config::{ServerUrl, Storage};
use crate::store::copy::{self, Progress};

const COPY_HELP: &str = "\
Examples:
  deltafeed store copy deltafeed.db redis://10.0.0.5
  deltafeed store copy rediss://:password@store.example deltafeed.db --ca ca.pem

A feed of which TO has a later version is left as it is, and the exit status is then 1.";

const BACKUP_HELP: &str = "Example:\n  deltafeed store backup /var/backups/feeds.db --config /etc/deltafeed/proxy.toml";

#[derive(Subcommand)]
pub enum Command {
    /// Copy every feed's history from one store to another
    #[command(after_help = COPY_HELP)]
    Copy {
        /// An SQLite file, or the URL of a Valkey or Redis server
        from: String,
        /// The same; a file is made if it isn't there
        to: String,
        /// The only authority whose certificates the servers may show
        #[arg(long, value_name = "FILE")]
        ca: Option<PathBuf>,
    },
    /// Copy the store, even while it is in use, into a new SQLite file
    #[command(after_help = BACKUP_HELP)]
    Backup {
        /// The file to make
        file: PathBuf,
        /// The configuration that names the store
        #[arg(long, value_name = "FILE", default_value = config_file::DEFAULT)]
        config: PathBuf,
    },
}

pub fn run(command: &Command) -> Result<(), CommandError> {
    let bar = ProgressBar::no_length();
    let progress = |counts: Progress| {
        let done = counts.copied + counts.same + counts.later;
        bar.set_length(counts.expected.max(done));
        bar.set_position(done);
    };
    super::block_on(async {
        match command {
            Command::Copy { from, to, ca } => {
                let (from, to) = (storage("FROM", from, ca.as_deref())?, storage("TO", to, ca.as_deref())?);
                let counts = copy::copy(&from, &to, progress).await;
                bar.finish_and_clear();
                let Progress { copied, same, later, .. } = counts.map_err(CommandError::work)?;
                say(format_args!("Feeds copied: {copied}. Already there: {same}."))?;
                if later > 0 {
                    return Err(CommandError::Work(format!(
                        "feeds not copied, since {to} has a later version: {later}"
                    )));
                }
                Ok(())
            }
            Command::Backup { file, config } => {
                let storage = config_file::load(config)?.store;
                let done = copy::backup(&storage, file, progress).await;
                bar.finish_and_clear();
                done.map_err(CommandError::work)?;
                say(format_args!("{storage} is backed up in {}.", file.display()))
            }
        }
    })
}

/// An error doesn't repeat `text`, which may hold a password.
fn storage(argument: &str, text: &str, ca: Option<&Path>) -> Result<Storage, CommandError> {
    if !text.contains("://") {
        return Ok(Storage { path: text.into(), ..Storage::default() });
    }
    let server = ServerUrl::parse(text).map_err(|_| {
        CommandError::Usage(format!(
            "{argument} is not the URL of a Valkey or Redis server, such as redis://10.0.0.5:6379"
        ))
    })?;
    Ok(Storage { servers: vec![server], ca: ca.map(Path::to_owned), ..Storage::default() })
}
