//! `deltafeed opml`: compares subscription lists, and follows one.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Value, json};
use url::Url;

use super::failure::{CommandError, say};
use crate::core::opml::{self, Changed, Diff, ListedFeed};
use crate::runtime::clock::Clock;
use crate::tools::client::{AddressGuard, Client, RateLimit, inert_json, printable, web_address};
use crate::tools::opml::{Source, Synced, sync};

pub const EXAMPLES: &str = "\
Examples:
  deltafeed opml diff old.opml new.opml
  deltafeed opml sync https://blog.example/blogroll.opml feeds.opml";

const DIFF_EXAMPLES: &str = "\
Examples:
  deltafeed opml diff old.opml new.opml
  deltafeed opml diff --opml feeds.opml https://blog.example/blogroll.opml > to-import.opml";

const SYNC_EXAMPLES: &str = "\
Examples:
  deltafeed opml sync https://blog.example/blogroll.opml feeds.opml

The list as it was last seen is kept beside FILE, in .FILE.deltafeed.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the subscriptions that were added, removed, renamed, moved or given a new URL
    #[command(after_help = DIFF_EXAMPLES)]
    Diff(DiffArgs),
    /// Merge a list's changes since the last time into your own file
    #[command(after_help = SYNC_EXAMPLES)]
    Sync(SyncArgs),
}

#[derive(clap::Args)]
pub struct DiffArgs {
    /// The earlier list: a file or a URL
    #[arg(value_parser = source)]
    old: Source,
    /// The later list: a file or a URL
    #[arg(value_parser = source)]
    new: Source,
    /// Print the additions as an OPML list
    #[arg(long, conflicts_with = "json")]
    opml: bool,
    /// Exit with 1 if the lists differ, 0 if they don't, and 2 if one cannot be read
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct SyncArgs {
    /// The list to follow
    #[arg(value_parser = |text: &str| web_address(text, None))]
    url: Url,
    /// Your own list; it is made if it doesn't exist
    file: PathBuf,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// Print the changes as JSON
    #[arg(long)]
    json: bool,
    /// Follow redirects to private, loopback and link-local addresses
    #[arg(long)]
    allow_private: bool,
}

impl Common {
    fn client<'a>(&self, typed: impl IntoIterator<Item = &'a Url>) -> Result<Client, CommandError> {
        Client::new(AddressGuard::new(typed, self.allow_private), RateLimit::POLITE, Clock::System).map_err(failure)
    }
}

fn source(text: &str) -> Result<Source, String> {
    if text.contains("://") { web_address(text, None).map(Source::Web) } else { Ok(Source::File(text.into())) }
}

/// A message may quote a server or a file, so its control characters are escaped.
fn failure(error: impl ToString) -> CommandError {
    CommandError::Work(printable(&error.to_string()))
}

pub fn run(command: &Command) -> ExitCode {
    let mut differs = false;
    let outcome = super::block_on(async {
        match command {
            Command::Diff(args) => diff(args, &mut differs).await,
            Command::Sync(args) => follow(args).await,
        }
    });
    let one_means_differs = matches!(command, Command::Diff(args) if args.exit_code);
    match outcome {
        Ok(()) | Err(CommandError::OutputClosed) => ExitCode::from(u8::from(differs && one_means_differs)),
        Err(CommandError::Work(message)) if one_means_differs => CommandError::Usage(message).report(),
        Err(failure) => failure.report(),
    }
}

async fn diff(args: &DiffArgs, differs: &mut bool) -> Result<(), CommandError> {
    let typed = [&args.old, &args.new].into_iter();
    let client =
        args.common.client(typed.filter_map(|each| if let Source::Web(url) = each { Some(url) } else { None }))?;
    let old = args.old.read(&client).await.map_err(failure)?;
    let new = args.new.read(&client).await.map_err(failure)?;
    let diff = Diff::between(&old.subscriptions, &new.subscriptions);
    *differs = !diff.is_empty();
    if args.common.json {
        say(inert_json(&json!(diff)))
    } else if args.opml {
        say(opml::write("Added subscriptions", &diff.added).trim_end())
    } else {
        print(&diff)
    }
}

async fn follow(args: &SyncArgs) -> Result<(), CommandError> {
    let client = args.common.client([&args.url])?;
    let Synced { not_modified, diff, skipped, moved } = sync(&client, &args.url, &args.file).await.map_err(failure)?;
    let skipped = skipped.iter().map(|address| format!("left out, as it is not an http or https URL: {address}"));
    let notes: Vec<String> = skipped.chain(moved.map(|url| format!("the list has moved to {url}"))).collect();
    if args.common.json {
        let mut report = json!(diff);
        report["not_modified"] = Value::from(not_modified);
        report["notes"] = Value::from(notes);
        return say(inert_json(&report));
    }
    notes.iter().try_for_each(|note| say(format_args!("note: {}", printable(note))))?;
    if not_modified { say("not modified") } else { print(&diff) }
}

fn folders(listed: &ListedFeed) -> String {
    let shown = |path: &Vec<String>| if path.is_empty() { "(top level)".to_owned() } else { path.join(" / ") };
    listed.folders.iter().map(shown).collect::<Vec<_>>().join(", ")
}

fn print(diff: &Diff) -> Result<(), CommandError> {
    if diff.is_empty() {
        return say("no changes");
    }
    let whole = |feeds: &[ListedFeed]| feeds.iter().map(|feed| format!("{}  {}", feed.name(), feed.url)).collect();
    let each = |changes: &[Changed], line: fn(&ListedFeed, &ListedFeed) -> String| {
        changes.iter().map(|Changed { old, new }| line(old, new)).collect()
    };
    let kinds: [(&str, Vec<String>); 5] = [
        ("added", whole(&diff.added)),
        ("removed", whole(&diff.removed)),
        ("renamed", each(&diff.renamed, |old, new| format!("{} -> {}  {}", old.name(), new.name(), new.url))),
        ("moved", each(&diff.moved, |old, new| format!("{}  {} -> {}", new.name(), folders(old), folders(new)))),
        ("readdressed", each(&diff.readdressed, |old, new| format!("{}  {} -> {}", new.name(), old.url, new.url))),
    ];
    for (label, lines) in &kinds {
        lines.iter().try_for_each(|line| say(format_args!("{label:<11} {}", printable(line))))?;
    }
    say(kinds.map(|(label, lines)| format!("{} {label}", lines.len())).join(", "))
}
