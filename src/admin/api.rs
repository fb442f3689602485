//! The routes that show figures.

use serde_json::json;

use super::query::Query;
use super::reply::{Content, Refusal};
use super::report::{FeedDetail, VersionRow};
use crate::config::Config;
use crate::core::time::{DAY, Time};
use crate::proxy::Proxy;
use crate::stats::report::Feeds;
use crate::stats::{self, Stats};

const CSV: &str = "text/csv; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";
const PAGE: usize = 50;
const LONGEST_PAGE: usize = 1000;
const LONGEST_CSV: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub proxy: &'a Proxy,
    pub config: &'a Config,
    pub ledger: &'a Stats,
    pub now: Time,
}

impl<'a> Api<'a> {
    pub fn of(proxy: &'a Proxy, config: &'a Config) -> Result<Self, Refusal> {
        let ledger = proxy.ledger.as_ref().ok_or_else(|| Refusal::Failed("no statistics are kept".to_owned()))?;
        Ok(Self { proxy, config, ledger, now: proxy.now() })
    }

    pub async fn metrics(self) -> Result<Content, Refusal> {
        Ok(Content::new(PROMETHEUS, self.ledger.metrics(self.now).await?))
    }

    pub async fn summary(self, query: Query<'_>) -> Result<Content, Refusal> {
        Content::json(&self.ledger.summary(query.duration("period")?.unwrap_or(DAY), self.now).await?)
    }

    pub async fn feeds(self, query: Query<'_>) -> Result<Content, Refusal> {
        Content::json(&self.find_feeds(query, PAGE, LONGEST_PAGE).await?)
    }

    pub async fn feeds_csv(self, query: Query<'_>) -> Result<Content, Refusal> {
        let found = self.find_feeds(query, LONGEST_CSV, LONGEST_CSV).await?;
        let csv = tokio::task::spawn_blocking(move || stats::feeds_csv(&found.feeds)).await;
        Ok(Content::new(CSV, csv.map_err(|error| Refusal::Failed(error.to_string()))?))
    }

    async fn find_feeds(self, query: Query<'_>, usually: usize, at_most: usize) -> Result<Feeds, Refusal> {
        let search = query.text("search").unwrap_or_default();
        let offset = query.number("offset", 0..=1_000_000_000)?.unwrap_or(0);
        let limit = query.number("limit", 1..=at_most)?.unwrap_or(usually);
        Ok(self.ledger.feeds(&search, offset, limit, self.now).await?)
    }

    pub async fn feed(self, id: &str) -> Result<Content, Refusal> {
        let subject = self.subject(id).await?.ok_or(Refusal::NoFeed)?;
        Content::json(&FeedDetail {
            hint: subject.inspection.hint().map(|hint| hint.as_secs()),
            versions: subject.inspection.versions.iter().map(VersionRow::from).collect(),
            advice: self.advice_on(&subject).await?,
            feed: subject.row,
        })
    }

    pub async fn readers(self) -> Result<Content, Refusal> {
        Content::json(&json!({ "readers": self.ledger.readers(self.now).await? }))
    }

    pub async fn readers_csv(self) -> Result<Content, Refusal> {
        Ok(Content::new(CSV, stats::readers_csv(&self.ledger.readers(self.now).await?)))
    }

    pub async fn origins(self) -> Result<Content, Refusal> {
        Content::json(&json!({ "origins": self.ledger.origins_in_trouble(self.now).await? }))
    }

    pub async fn advice(self) -> Result<Content, Refusal> {
        Content::json(&json!({ "advice": self.all_advice().await? }))
    }
}
