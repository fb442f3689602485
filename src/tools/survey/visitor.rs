//! The polite client, with what must outlast a run: each site's robots.txt, and the pauses that hosts ask for.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::CONNECTION;
use http::{HeaderMap, HeaderValue, StatusCode};
use indicatif::ProgressBar;
use robotxt::{BYTE_LIMIT, Robots};
use rusqlite::{OptionalExtension, params};
use tokio::sync::Mutex;
use url::Url;

use super::{Database, Error};
use crate::core::feed::markup::date;
use crate::core::time::{DAY, MINUTE, Time};
use crate::runtime::clock::Clock;
use crate::tools::client::{Answer, Client, Manners, Reach, SIZE_LIMIT, WebError};

/// Most hosts that are under way are in their pause, which takes up none of `--hosts`.
const UNDER_WAY_PER_HOST: usize = 32;

pub struct Network {
    pub manners: Manners,
    pub allow_private: bool,
}

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
pub enum Miss {
    #[error("{1}")]
    Failed(Option<StatusCode>, String),
    /// Nothing is stored, so the next run tries again.
    #[error("its host wants a pause until {}", date(*.0))]
    Later(Time),
}

/// The outer error is ours, and ends the run.
pub type Visit<T = Answer> = Result<Result<T, Miss>, Error>;

pub struct Visitor<'a> {
    database: &'a Database,
    client: Client,
    manners: Manners,
    /// Held while a robots.txt is fetched. It keeps a failure, for this run only.
    robots: RefCell<HashMap<Url, Rc<Mutex<Option<String>>>>>,
}

impl<'a> Visitor<'a> {
    pub async fn arrive(database: &'a Database, reach: Reach, manners: Manners) -> Result<Self, Error> {
        let client = Client::new(reach, manners, Clock::System)?;
        // The run before may have been at any host a moment ago, and been killed before it could say so.
        Clock::System.sleep(manners.pause).await;
        Ok(Self { database, client, manners, robots: RefCell::default() })
    }

    /// Does each host's jobs in order, and the hosts side by side. Returns a warning if some must wait.
    pub async fn tour<J>(
        database: &'a Database,
        network: &Network,
        jobs: Vec<(Url, J)>,
        progress: &ProgressBar,
        work: impl AsyncFn(&Self, &Url, &J) -> Result<Option<Time>, Error>,
    ) -> Result<Option<String>, Error> {
        if jobs.is_empty() {
            return Ok(None);
        }
        progress.set_length(progress.position() + jobs.len() as u64);
        let visitor = Self::arrive(database, Reach::new([], network.allow_private), network.manners).await?;
        let mut by_host = BTreeMap::<_, Vec<_>>::new();
        for job in &jobs {
            by_host.entry(host(&job.0)).or_default().push(job);
        }
        let mut queues: Vec<_> = by_host.into_values().collect();
        // The longest queue decides how long the run takes.
        queues.sort_by_key(|queue| std::cmp::Reverse(queue.len()));
        let (left, latest) = (Cell::new(0), Cell::new(None));
        let drain = async |queue: Vec<&(Url, J)>| {
            for (url, job) in queue {
                if let Some(until) = work(&visitor, url, job).await? {
                    left.set(left.get() + 1);
                    latest.set(latest.get().max(Some(until)));
                }
                progress.inc(1);
            }
            Ok::<_, Error>(())
        };
        let under_way = network.manners.hosts.saturating_mul(UNDER_WAY_PER_HOST);
        stream::iter(queues).map(Ok).try_for_each_concurrent(under_way, drain).await?;
        Ok(latest.get().map(|until| {
            format!("{} left for the next run: hosts asked for pauses, the last until {}", left.get(), date(until))
        }))
    }

    /// The start of a body, if robots.txt allows each URL on the way.
    pub async fn get(&self, url: &Url, headers: HeaderMap, limit: usize) -> Visit {
        self.request(url, headers, limit, async |hop| self.consult_robots(hop).await).await
    }

    /// The whole of something that the user named.
    pub async fn get_list(&self, url: &Url) -> Visit {
        let answer = self.request(url, HeaderMap::new(), SIZE_LIMIT, async |hop| self.wait_for(hop).await).await?;
        let too_large = || Miss::Failed(None, format!("it is over {} MiB", SIZE_LIMIT >> 20));
        Ok(answer.and_then(|answer| if answer.is_cut { Err(too_large()) } else { Ok(answer) }))
    }

    async fn request(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        limit: usize,
        permit: impl AsyncFn(&Url) -> Visit<()>,
    ) -> Visit {
        // An idle connection to each of a thousand hosts would use up our file descriptors.
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        let (objection, last_hop) = (Cell::new(None), RefCell::new(url.clone()));
        let ask = async |hop: Url| {
            let verdict = permit(&hop).await;
            last_hop.replace(hop);
            if matches!(verdict, Ok(Ok(()))) {
                return Ok(());
            }
            objection.set(Some(verdict));
            Err(String::new())
        };
        let answer = self.client.get_start(url, &headers, limit, ask).await;
        if let Some(Err(miss)) = objection.take().transpose()? {
            return Ok(Err(miss));
        }
        Ok(match answer {
            Ok(answer) => Ok(answer),
            Err(WebError::Resting { pause, .. }) => Err(Miss::Later(Clock::System.now() + pause)),
            Err(error @ WebError::Busy { status, pause, .. }) => {
                self.stay_away(&last_hop.borrow(), pause)?;
                Err(Miss::Failed(Some(status), error.to_string()))
            }
            Err(error) => Err(Miss::Failed(None, error.to_string())),
        })
    }

    fn stay_away(&self, url: &Url, pause: Duration) -> Result<(), Error> {
        let until = (Clock::System.now() + pause.min(30 * DAY)).seconds() + 1;
        let upsert = "INSERT INTO host_pause VALUES (?1, ?2) ON CONFLICT DO UPDATE SET until = max(until, ?2)";
        self.database.sql.execute(upsert, params![host(url), until])?;
        Ok(())
    }

    /// Sits out a short pause.
    async fn wait_for(&self, url: &Url) -> Visit<()> {
        loop {
            let query = "SELECT ifnull(max(until), 0) FROM host_pause WHERE host = ?";
            let until = Time::from_seconds(self.database.sql.query_row(query, [host(url)], |row| row.get(0))?);
            match until.since(Clock::System.now()) {
                Duration::ZERO => return Ok(Ok(())),
                wait if wait > MINUTE => return Ok(Err(Miss::Later(until))),
                wait => Clock::System.sleep(wait).await,
            }
        }
    }

    async fn consult_robots(&self, url: &Url) -> Visit<()> {
        let robots = match self.robots_of(url).await? {
            Ok(robots) => robots,
            Err(miss) => return Ok(Err(miss)),
        };
        if !robots.is_url_allowed(url) {
            return Ok(Err(Miss::Failed(None, format!("robots.txt forbids {url}"))));
        }
        let waited = self.wait_for(url).await?;
        if waited.is_ok() {
            self.delay(url, &robots)?;
        }
        Ok(waited)
    }

    fn delay(&self, url: &Url, robots: &Robots) -> Result<(), Error> {
        let delay = robots.crawl_delay().filter(|&delay| delay > self.manners.pause);
        delay.map_or(Ok(()), |delay| self.stay_away(url, delay))
    }

    /// RFC 9309 §2.3.1 and §2.4
    async fn robots_of(&self, site: &Url) -> Visit<Robots> {
        let parse = |body: &[u8]| Robots::parse(body, env!("CARGO_PKG_NAME"));
        let refusal = |cause: &str| Miss::Failed(None, format!("robots.txt cannot be read, so no page is: {cause}"));
        let mut url = site.clone();
        url.set_path("/robots.txt");
        url.set_query(None);
        let gate = Rc::clone(self.robots.borrow_mut().entry(url.clone()).or_default());
        let mut failure = gate.lock().await;
        if let Some(cause) = &*failure {
            return Ok(Err(refusal(cause)));
        }
        let (sql, now) = (&self.database.sql, Clock::System.now().seconds());
        let query = "SELECT body FROM robots WHERE url = ? AND fetched_at > ? - 86400";
        if let Some(body) =
            sql.query_row(query, params![url.as_str(), now], |row| row.get::<_, Vec<u8>>(0)).optional()?
        {
            return Ok(Ok(parse(&body)));
        }
        // One byte more tells the parser that the last line is cut.
        let limit = BYTE_LIMIT + 1;
        let body = match self.request(&url, HeaderMap::new(), limit, async |hop| self.wait_for(hop).await).await? {
            Ok(answer) if answer.status.is_success() => answer.start(limit).map_err(|error| error.to_string()),
            Ok(answer) if answer.status.is_client_error() => Ok(Default::default()),
            Ok(answer) => Err(format!("{} answers {}", answer.url, answer.status)),
            Err(later @ Miss::Later(_)) => return Ok(Err(later)),
            // It asked for a pause, after which its other sites may fare better.
            Err(Miss::Failed(Some(_), cause)) => return Ok(Err(refusal(&cause))),
            Err(Miss::Failed(None, cause)) => Err(cause),
        };
        let body = match body {
            Ok(body) => body,
            Err(cause) => return Ok(Err(refusal(failure.insert(cause)))),
        };
        sql.execute("REPLACE INTO robots VALUES (?, ?, ?)", params![url.as_str(), now, &body[..]])?;
        let robots = parse(&body);
        self.delay(site, &robots)?;
        Ok(Ok(robots))
    }
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}
