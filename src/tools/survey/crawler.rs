//! Crawling. Each site's robots.txt and the pauses that hosts ask for are stored, so that they outlast a run.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::CONNECTION;
use http::{HeaderMap, HeaderValue};
use indicatif::ProgressBar;
use robotxt::{BYTE_LIMIT, Robots};
use rusqlite::{OptionalExtension, params};
use tokio::sync::Mutex;
use url::Url;

use super::{Database, Error};
use crate::core::feed::markup::date;
use crate::core::time::{DAY, MINUTE, Time};
use crate::runtime::clock::Clock;
use crate::tools::client::{AddressGuard, Answer, Client, RateLimit, SIZE_LIMIT, WebError};

/// More hosts are in progress than `--hosts` says, since most are pausing and so hold no connection.
const QUEUES_PER_CONNECTION: usize = 32;

pub struct Network {
    pub rate_limit: RateLimit,
    pub allow_private: bool,
}

/// An HTTP client that obeys robots.txt and `Retry-After`.
pub struct Crawler<'a> {
    database: &'a Database,
    client: Client,
    rate_limit: RateLimit,
    /// A lock for each robots.txt, held while it is fetched. It keeps the cause of a failure, for this run only.
    robots: RefCell<HashMap<Url, Rc<Mutex<Option<String>>>>>,
}

impl<'a> Crawler<'a> {
    pub async fn start(database: &'a Database, guard: AddressGuard, rate_limit: RateLimit) -> Result<Self, Error> {
        let client = Client::new(guard, rate_limit, Clock::System)?;
        // The previous run may have asked any host a moment ago, and been killed before it could record that.
        Clock::System.sleep(rate_limit.pause).await;
        Ok(Self { database, client, rate_limit, robots: RefCell::default() })
    }

    /// Does each host's jobs in order, and the hosts side by side. Returns a warning if some must wait.
    pub async fn crawl<J>(
        database: &'a Database,
        network: &Network,
        jobs: Vec<(Url, J)>,
        progress: &ProgressBar,
        work: impl AsyncFn(&Self, &Url, &J) -> Result<(), Error>,
    ) -> Result<Option<String>, Error> {
        if jobs.is_empty() {
            return Ok(None);
        }
        progress.set_length(progress.position() + jobs.len() as u64);
        let crawler = Self::start(database, AddressGuard::new([], network.allow_private), network.rate_limit).await?;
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
                match work(&crawler, url, job).await {
                    Err(Error::Deferred(until)) => {
                        left.set(left.get() + 1);
                        latest.set(latest.get().max(Some(until)));
                    }
                    done => done?,
                }
                progress.inc(1);
            }
            Ok::<_, Error>(())
        };
        let under_way = network.rate_limit.hosts.saturating_mul(QUEUES_PER_CONNECTION);
        stream::iter(queues).map(Ok).try_for_each_concurrent(under_way, drain).await?;
        Ok(latest.get().map(|until| {
            format!("{} left for the next run: hosts asked for pauses, the last until {}", left.get(), date(until))
        }))
    }

    /// Fetches the start of a body, if robots.txt allows each URL on the way.
    pub async fn get(&self, url: &Url, headers: HeaderMap, limit: usize) -> Result<Answer, Error> {
        self.request(url, headers, limit, async |hop| self.check_robots(hop).await).await
    }

    /// Fetches a whole list. The user named its URL, so robots.txt is not consulted.
    pub async fn get_list(&self, url: &Url) -> Result<Answer, Error> {
        let answer = self.request(url, HeaderMap::new(), SIZE_LIMIT, async |hop| self.wait_for(hop).await).await?;
        if answer.is_cut { Err(Error::Site(None, format!("it is over {} MiB", SIZE_LIMIT >> 20))) } else { Ok(answer) }
    }

    async fn request(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        limit: usize,
        permit: impl AsyncFn(&Url) -> Result<(), Error>,
    ) -> Result<Answer, Error> {
        // An idle connection to each of a thousand hosts would use up our file descriptors.
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        let (denial, last_hop) = (Cell::new(None), RefCell::new(url.clone()));
        let ask = async |hop: Url| {
            let permitted = permit(&hop).await;
            last_hop.replace(hop);
            // The client takes only a message, so the error itself is kept here.
            permitted.map_err(|error| denial.set(Some(error))).map_err(|()| String::new())
        };
        let answer = self.client.get_start(url, &headers, limit, ask).await;
        denial.take().map_or(Ok(()), Err)?;
        answer.or_else(|error| match error {
            WebError::BackingOff { pause, .. } => Err(Error::Deferred(Clock::System.now() + pause)),
            WebError::Busy { status, pause, .. } => {
                self.record_pause(&last_hop.borrow(), pause)?;
                Err(Error::Site(Some(status), error.to_string()))
            }
            _ => Err(Error::Site(None, error.to_string())),
        })
    }

    fn record_pause(&self, url: &Url, pause: Duration) -> Result<(), Error> {
        let until = (Clock::System.now() + pause.min(30 * DAY)).seconds() + 1;
        let upsert = "INSERT INTO host_pause VALUES (?1, ?2) ON CONFLICT DO UPDATE SET until = max(until, ?2)";
        self.database.sql.execute(upsert, params![host(url), until])?;
        Ok(())
    }

    /// Waits for the end of the host's pause, or defers the request if that is over a minute away.
    async fn wait_for(&self, url: &Url) -> Result<(), Error> {
        loop {
            let query = "SELECT ifnull(max(until), 0) FROM host_pause WHERE host = ?";
            let until = Time::from_seconds(self.database.sql.query_row(query, [host(url)], |row| row.get(0))?);
            match until.since(Clock::System.now()) {
                Duration::ZERO => return Ok(()),
                wait if wait > MINUTE => return Err(Error::Deferred(until)),
                wait => Clock::System.sleep(wait).await,
            }
        }
    }

    async fn check_robots(&self, url: &Url) -> Result<(), Error> {
        let robots = self.robots_of(url).await?;
        if !robots.is_url_allowed(url) {
            return Err(Error::Site(None, format!("robots.txt forbids {url}")));
        }
        self.wait_for(url).await?;
        self.delay(url, &robots)
    }

    fn delay(&self, url: &Url, robots: &Robots) -> Result<(), Error> {
        let delay = robots.crawl_delay().filter(|&delay| delay > self.rate_limit.pause);
        delay.map_or(Ok(()), |delay| self.record_pause(url, delay))
    }

    /// A 4xx allows everything, and any other failure nothing (RFC 9309 §2.3.1). The file is cached for a day (§2.4).
    async fn robots_of(&self, site: &Url) -> Result<Robots, Error> {
        let parse = |body: &[u8]| Robots::parse(body, env!("CARGO_PKG_NAME"));
        let refusal = |cause: &str| Error::Site(None, format!("robots.txt cannot be read, so no page is: {cause}"));
        let mut url = site.clone();
        url.set_path("/robots.txt");
        url.set_query(None);
        let gate = Rc::clone(self.robots.borrow_mut().entry(url.clone()).or_default());
        let mut failure = gate.lock().await;
        if let Some(cause) = &*failure {
            return Err(refusal(cause));
        }
        let (sql, now) = (&self.database.sql, Clock::System.now().seconds());
        let query = "SELECT body FROM robots WHERE url = ? AND fetched_at > ? - 86400";
        let cached: Option<Vec<u8>> = sql.query_row(query, params![url.as_str(), now], |row| row.get(0)).optional()?;
        if let Some(body) = cached {
            return Ok(parse(&body));
        }
        // One byte more tells the parser that the last line is truncated.
        let limit = BYTE_LIMIT + 1;
        let body = match self.request(&url, HeaderMap::new(), limit, async |hop| self.wait_for(hop).await).await {
            Ok(answer) if answer.status.is_success() => answer.start(limit).map_err(|error| error.to_string()),
            Ok(answer) if answer.status.is_client_error() => Ok(Default::default()),
            Ok(answer) => Err(format!("{} answers {}", answer.url, answer.status)),
            // The host asked for a pause, after which its other sites may fare better, so this failure is not kept.
            Err(Error::Site(Some(_), cause)) => return Err(refusal(&cause)),
            Err(Error::Site(None, cause)) => Err(cause),
            Err(other) => return Err(other),
        };
        let body = body.map_err(|cause| refusal(failure.insert(cause)))?;
        sql.execute("REPLACE INTO robots VALUES (?, ?, ?)", params![url.as_str(), now, &body[..]])?;
        let robots = parse(&body);
        self.delay(site, &robots)?;
        Ok(robots)
    }
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}
