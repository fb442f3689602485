//! `deltafeed survey`: a study of how sites name and serve their feeds, step by step.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::runtime::Builder;

use super::failure::{CommandError, say};
use crate::config;
use crate::tools::client::{RateLimit, printable};
use crate::tools::survey::{Database, Error, Network, StepOutput, analyze, feeds, fetch, list, report, sample};

pub const EXAMPLES: &str = "Examples:
  deltafeed survey list survey.db --from blogroll.opml
  for step in sample fetch feeds analyze report; do deltafeed survey $step survey.db; done";

#[derive(clap::Subcommand)]
pub enum Step {
    /// Gather the sites to choose from
    #[command(after_help = "Examples:\n  deltafeed survey list survey.db --from sites.txt")]
    List {
        #[command(flatten)]
        file: File,
        /// A file or URL: OPML, site URLs one a line, or RSS Parrot's listing
        #[arg(long, default_value = list::PARROT, value_name = "SOURCE")]
        from: String,
        #[command(flatten)]
        requests: Requests,
    },
    /// Choose the sites whose URLs differ most, once
    #[command(after_help = "Examples:\n  deltafeed survey sample survey.db -n 200")]
    Sample {
        #[command(flatten)]
        file: File,
        /// How many [default: 1000]
        #[arg(short, value_parser = clap::value_parser!(u32).range(1..))]
        n: Option<u32>,
    },
    /// Fetch each chosen site's page
    #[command(after_help = "Examples:\n  deltafeed survey fetch survey.db --hosts 16")]
    Fetch(CrawlArgs),
    /// Fetch each page's feed, and see whether it then answers 304
    #[command(after_help = "Examples:\n  deltafeed survey feeds survey.db")]
    Feeds(CrawlArgs),
    /// Read what was fetched into tables, afresh
    #[command(after_help = "Examples:\n  deltafeed survey analyze survey.db")]
    Analyze(File),
    /// Print the findings
    #[command(after_help = "Examples:\n  deltafeed survey report survey.db --html survey.html")]
    Report {
        #[command(flatten)]
        file: File,
        /// Also draw them in this file
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct File {
    /// The survey's SQLite file
    db: PathBuf,
}

#[derive(clap::Args)]
pub struct Requests {
    /// Follow lists, links and redirects to private, loopback and link-local addresses
    #[arg(long)]
    allow_private: bool,
    /// The longest that one answer may take
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = timeout)]
    timeout: Duration,
}

#[derive(clap::Args)]
pub struct CrawlArgs {
    #[command(flatten)]
    file: File,
    /// How many hosts are asked at once
    #[arg(long, default_value_t = RateLimit::POLITE.hosts as u16, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=512))]
    hosts: u16,
    #[command(flatten)]
    requests: Requests,
}

fn timeout(text: &str) -> Result<Duration, String> {
    let limit = config::duration(text).map_err(|invalid| invalid.to_string())?;
    if limit.is_zero() { Err("it must be more than 0".to_owned()) } else { Ok(limit) }
}

impl Requests {
    fn network(&self, hosts: u16) -> Network {
        let rate_limit = RateLimit { hosts: hosts.into(), timeout: self.timeout, ..RateLimit::POLITE };
        Network { rate_limit, allow_private: self.allow_private }
    }
}

/// No signal is caught: every step can be killed at any moment.
pub fn run(step: &Step) -> Result<(), CommandError> {
    super::run_on(Builder::new_current_thread(), async {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {elapsed}").map_err(CommandError::work)?;
        let progress = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
        let outcome = run_step(step, &progress).await;
        progress.finish_and_clear();
        let StepOutput { summary, warnings } = outcome?;
        for warning in warnings {
            let _ = writeln!(io::stderr(), "warning: {}", printable(&warning));
        }
        say(summary)
    })
}

async fn run_step(step: &Step, progress: &ProgressBar) -> Result<StepOutput, CommandError> {
    Ok(match step {
        Step::List { file, from, requests } => {
            list::run(&Database::create(&file.db)?, from, &requests.network(1), progress).await?
        }
        Step::Sample { file, n } => sample::run(&Database::open(&file.db)?, *n, progress)?,
        Step::Fetch(CrawlArgs { file, hosts, requests }) => {
            fetch::run(&Database::open(&file.db)?, &requests.network(*hosts), progress).await?
        }
        Step::Feeds(CrawlArgs { file, hosts, requests }) => {
            feeds::run(&Database::open(&file.db)?, &requests.network(*hosts), progress).await?
        }
        Step::Analyze(file) => analyze::run(&Database::open(&file.db)?, progress)?,
        Step::Report { file, html } => findings(&file.db, html.as_deref())?,
    })
}

fn findings(db: &Path, html: Option<&Path>) -> Result<StepOutput, CommandError> {
    let report = report::run(&Database::read(db)?)?;
    if let Some(html) = html {
        if html.canonicalize().is_ok_and(|html| db.canonicalize().is_ok_and(|db| db == html)) {
            return Err(CommandError::usage("--html names the survey's own file"));
        }
        std::fs::write(html, report::html(&report))
            .map_err(CommandError::because(&format!("cannot write {}", html.display())))?;
    }
    Ok(StepOutput { summary: report::text(&report), warnings: report.warnings })
}

impl From<Error> for CommandError {
    /// A message may quote a server or a file, so its control characters are escaped.
    fn from(error: Error) -> Self {
        let message = printable(&error.to_string());
        if matches!(error, Error::TooEarly(..)) { Self::Usage(message) } else { Self::Work(message) }
    }
}
