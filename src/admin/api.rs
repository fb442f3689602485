//! The routes that show figures.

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
use crate::runtime::task::TaskError;
use crate::stats::report::Feeds;
use crate::stats::{self, Stats};

const CSV: &str = "text/csv; charset=utf-8";
const PAGE: usize = 50;
const MAX_PAGE: usize = 1000;
const MAX_CSV_ROWS: usize = 100_000;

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
        Content::json(&self.find_feeds(query, PAGE, MAX_PAGE).await?)
    }

    pub async fn feeds_csv(self, query: Query<'_>) -> Result<Content, Refusal> {
        let found = self.find_feeds(query, MAX_CSV_ROWS, MAX_CSV_ROWS).await?;
        let csv = tokio::task::spawn_blocking(move || stats::feeds_csv(&found.feeds)).await;
        Ok(Content::new(CSV, csv.map_err(|error| Refusal::Failed(TaskError::from(error).to_string()))?))
    }

    async fn find_feeds(self, query: Query<'_>, usually: usize, at_most: usize) -> Result<Feeds, Refusal> {
        let search = query.text("search").unwrap_or_default();
        let offset = query.number("offset", 0..=1_000_000_000)?.unwrap_or(0);
        let limit = query.number("limit", 1..=at_most)?.unwrap_or(usually);
        Ok(self.stats.feeds(&search, offset, limit, self.now).await?)
    }

    pub async fn feed(self, id: &str) -> Result<Content, Refusal> {
        let inspected = self.inspected(id).await?.ok_or(Refusal::NoFeed)?;
        Content::json(&FeedDetail {
            hint: inspected.inspection.hint().map(|hint| hint.as_secs()),
            versions: inspected.inspection.versions.iter().map(VersionRow::from).collect(),
            advice: self.advice_on(&inspected).await?,
            readers_get: ReadersGet::of(&inspected.inspection, inspected.row.suspended.as_deref(), self.now),
            feed: inspected.row,
        })
    }

    pub async fn readers(self) -> Result<Content, Refusal> {
        Content::json(&json!({ "readers": self.stats.readers(self.now).await? }))
    }

    pub async fn readers_csv(self) -> Result<Content, Refusal> {
        Ok(Content::new(CSV, stats::readers_csv(&self.stats.readers(self.now).await?)))
    }

    pub async fn advice(self) -> Result<Content, Refusal> {
        Content::json(&json!({ "advice": self.all_advice().await? }))
    }
}
