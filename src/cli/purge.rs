//! `deltafeed purge`: makes a site's feeds stale, or erases from their history. It works on the store itself.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tracing::level_filters::LevelFilter;

use super::config_file;
use super::failure::{CommandError, say};
use crate::app::App;
use crate::jobs::erase::{EraseError, EraseScope, Erased, Eraser, FeedLocation, Takedown};
use crate::logging;
use crate::runtime::clock::Clock;

/// Running servers look for notices once a second.
const NOTICE_TIME: Duration = Duration::from_millis(1500);
/// How long to wait for a hub to be told of a version that our fetch brought.
const SETTLE_TIME: Duration = Duration::from_secs(10);

const EXAMPLES: &str = "\
Examples:
  deltafeed purge blog.example
  deltafeed purge blog.example --erase-item https://blog.example/a-post/
  deltafeed purge https://blog.example/feed/ --erase-item https://blog.example/a-post/
  deltafeed purge https://blog.example/feed/ --erase-feed
  deltafeed purge blog.example --erase-host

Erasing cannot be undone. Exit status: 0 done, 1 nothing matched, a feed still holds the item or the work failed,
2 called wrongly.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A feed's URL, or a host. With no --erase option, all of the host's feeds go stale and keep their history
    url: FeedLocation,
    /// Erase the item with this id or link from the feed's history, or from every feed of the host. Remove it at the origin first
    #[arg(long, value_name = "ID", group = "erase", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    erase_item: Option<String>,
    /// Erase the feed's history and statistics
    #[arg(long, group = "erase")]
    erase_feed: bool,
    /// Erase the history and statistics of all of the host's feeds
    #[arg(long, group = "erase")]
    erase_host: bool,
    /// The configuration file
    #[arg(long, short, value_name = "FILE", default_value = config_file::DEFAULT)]
    config: PathBuf,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let mut config = config_file::load(&args.config)?;
    if config.store.servers.is_empty() && !config.store.path.try_exists().unwrap_or(true) {
        return Err(CommandError::Work(format!("there is no store at {}", config.store)));
    }
    // The statistics and the access log belong to the running server.
    (config.admin.listen, config.log.access) = (None, None);
    logging::start_log(LevelFilter::ERROR);
    super::block_on(async {
        let app = App::new(config, Clock::System).await.map_err(CommandError::work)?;
        let outcome = carry_out(args, &app.jobs.eraser).await;
        tokio::join!(Clock::System.sleep(NOTICE_TIME), Clock::System.within(SETTLE_TIME, app.settle()));
        app.close().await;
        if let (Err(EraseError::Incomplete(takedown)), Some(item)) = (&outcome, &args.erase_item)
            && !takedown.erased.is_empty()
        {
            // Even if nobody reads this, the exit status must tell of the failure.
            say(taken_down(item, args.url.host(), takedown)).ok();
        }
        say(outcome.map_err(CommandError::work)?)
    })
}

async fn carry_out(args: &Args, eraser: &Arc<Eraser>) -> Result<String, EraseError> {
    let (url, host) = (&args.url, args.url.host());
    let (scope, what) = match &args.erase_item {
        Some(item) => (EraseScope::Item(item.clone()), format!("the item {item:?} from {url}")),
        None if args.erase_feed => (EraseScope::Feed, format!("the history of {url}")),
        None if args.erase_host => (EraseScope::Host, format!("the history of {host}")),
        None => return Ok(format!("purged {host} ({})", feeds(eraser.purge_host(url).await?))),
    };
    Ok(match (eraser.erase(url.clone(), scope).await?, &args.erase_item) {
        (Erased::Item(takedown), Some(item)) => taken_down(item, host, &takedown),
        (erased, _) => format!("erased {what} ({})", feeds(erased.feeds() as u64)),
    })
}

fn taken_down(item: &str, host: &str, Takedown { erased, .. }: &Takedown) -> String {
    format!("erased the item {item:?} from {host} ({})\n  {}", feeds(erased.len() as u64), erased.join("\n  "))
}

fn feeds(count: u64) -> String {
    format!("{count} stored feed{}", if count == 1 { "" } else { "s" })
}
