//! The routes that show figures.

use percent_encoding::percent_decode_str;
use serde_json::json;

use super::query::Query;
use super::readers_get::ReadersGet;
use super::reply::{Content, Refusal};
use super::report::{FeedDetail, VersionRow};
use crate::app::App;
use crate::config::Config;
use crate::core::policy::relay::RelaySign;
use crate::core::time::{DAY, Time};
use crate::engine::Engine;
use crate::stats::{self, Period, Search, Selection, Sort, Stats};

const CSV: &str = "text/csv; charset=utf-8";
/// The usual `limit`, and the highest.
const JSON_ROWS: (usize, usize) = (50, 1000);
const CSV_ROWS: (usize, usize) = (100_000, 100_000);
const SORTS: [(&str, Sort); 7] = [
    ("sent", Sort::Sent),
    ("requests", Sort::Requests),
    ("saved", Sort::Saved),
    ("saved_share", Sort::SavedShare),
    ("subscribers", Sort::Subscribers),
    ("last_post", Sort::LastPost),
    ("name", Sort::Name),
];

#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub engine: &'a Engine,
    pub config: &'a Config,
    pub stats: &'a Stats,
    pub relay_sign: Option<RelaySign>,
    pub now: Time,
}

impl<'a> Api<'a> {
    pub fn of(app: &'a App, config: &'a Config) -> Result<Self, Refusal> {
        let stats = app.stats().ok_or_else(|| Refusal::Failed("no statistics are kept".to_owned()))?;
        Ok(Self { engine: &app.engine, config, stats, relay_sign: app.relay_sign(), now: app.engine.clock.now() })
    }

    pub async fn summary(self, query: Query<'_>) -> Result<Content, Refusal> {
        Content::json(&self.stats.summary(query.duration("period")?.unwrap_or(DAY), self.now).await?)
    }

    pub async fn feeds(self, query: Query<'_>) -> Result<Content, Refusal> {
        Content::json(&self.stats.feeds(self.select_feeds(query, JSON_ROWS)?, self.now).await?)
    }

    pub async fn feeds_csv(self, query: Query<'_>) -> Result<Content, Refusal> {
        let feeds = self.stats.feeds(self.select_feeds(query, CSV_ROWS)?, self.now).await?;
        large_csv(move || stats::feeds_csv(&feeds)).await
    }

    pub async fn hosts(self, query: Query<'_>) -> Result<Content, Refusal> {
        Content::json(&self.stats.hosts(self.select_hosts(query, JSON_ROWS)?, self.now).await?)
    }

    pub async fn hosts_csv(self, query: Query<'_>) -> Result<Content, Refusal> {
        let hosts = self.stats.hosts(self.select_hosts(query, CSV_ROWS)?, self.now).await?;
        large_csv(move || stats::hosts_csv(&hosts)).await
    }

    pub async fn host(self, name: &str, query: Query<'_>) -> Result<Content, Refusal> {
        let host = stats::host_name(&percent_decode_str(name).decode_utf8_lossy()).ok_or(Refusal::NoHost)?;
        let selection = self.select_feeds(query, JSON_ROWS)?;
        let period = selection.period.or(Some(Period::Month));
        let selection = Selection { host: Some(host), search: Search::default(), period, ..selection };
        Content::json(&self.stats.host(selection, self.now).await?.ok_or(Refusal::NoHost)?)
    }

    fn select_feeds(self, query: Query<'_>, rows: (usize, usize)) -> Result<Selection, Refusal> {
        self.select(query, ("address", Sort::Address), rows)
    }

    fn select_hosts(self, query: Query<'_>, rows: (usize, usize)) -> Result<Selection, Refusal> {
        let selection = self.select(query, ("feed_count", Sort::FeedCount), rows)?;
        Ok(Selection { period: selection.period.or(Some(Period::Month)), ..selection })
    }

    /// `own_sort` is the column that only this table has.
    fn select(self, query: Query<'_>, own_sort: (&str, Sort), rows: (usize, usize)) -> Result<Selection, Refusal> {
        let sort = query.choice("sort", &[&SORTS[..], &[own_sort]].concat())?.unwrap_or(Sort::Sent);
        let is_ascending = query.choice("order", &[("asc", true), ("desc", false)])?;
        let (usual_limit, max_limit) = rows;
        Ok(Selection {
            period: query.period()?,
            search: query.text("search").map(|text| Search::new(&text, self.config)).unwrap_or_default(),
            host: query.host()?,
            sort,
            is_ascending: is_ascending.unwrap_or(matches!(sort, Sort::Name | Sort::Address)),
            offset: query.number("offset", 0..=1_000_000_000)?.unwrap_or(0),
            limit: query.number("limit", 1..=max_limit)?.unwrap_or(usual_limit),
        })
    }

    pub async fn feed(self, id: &str, query: Query<'_>) -> Result<Content, Refusal> {
        let inspected = self.inspected(id).await?.ok_or(Refusal::NoFeed)?;
        let row = match query.period()? {
            Some(period) => self.stats.feed_in(inspected.key.id(), period, self.now).await?.ok_or(Refusal::NoFeed)?,
            None => inspected.row.clone(),
        };
        Content::json(&FeedDetail {
            hint: inspected.inspection.hint().map(|hint| hint.as_secs()),
            versions: inspected.inspection.versions.iter().map(VersionRow::from).collect(),
            advice: self.advice_on(&inspected).await?,
            readers_get: ReadersGet::of(&inspected.inspection, inspected.row.suspended.as_deref(), self.now),
            feed: row,
        })
    }

    pub async fn readers(self, query: Query<'_>) -> Result<Content, Refusal> {
        Content::json(&self.stats.readers_in(query.period()?, self.now).await?)
    }

    pub async fn readers_csv(self, query: Query<'_>) -> Result<Content, Refusal> {
        Ok(Content::new(CSV, stats::readers_csv(&self.stats.readers_in(query.period()?, self.now).await?)))
    }

    pub async fn advice(self) -> Result<Content, Refusal> {
        Content::json(&json!({ "advice": self.all_advice().await? }))
    }
}

/// Writes a table on a thread that serves no requests.
async fn large_csv(write: impl FnOnce() -> String + Send + 'static) -> Result<Content, Refusal> {
    Ok(Content::new(CSV, tokio::task::spawn_blocking(write).await?))
}
