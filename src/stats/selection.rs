//! Which rows of the table of feeds or hosts are wanted, and in what order.

use std::cmp::Ordering;

use super::period::Period;
use super::report::Traffic;
use super::search::Search;
use crate::core::policy::key::FeedId;

/// The column to sort by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Sent,
    Requests,
    Saved,
    SavedShare,
    Subscribers,
    LastPost,
    /// A host's name, or a feed's title or else its address.
    Name,
    Address,
    FeedCount,
}

#[derive(Clone, Debug)]
pub struct Selection {
    /// `None` stands for the last 30 to 40 days.
    pub period: Option<Period>,
    pub search: Search,
    /// Only this host's rows, as `host_name` gives it.
    pub host: Option<String>,
    pub sort: Sort,
    pub is_ascending: bool,
    pub offset: usize,
    pub limit: usize,
}

/// What a feed or a host is sorted by.
#[derive(Clone, Debug)]
pub struct Ranked {
    /// For a host, that of any of its feeds.
    pub id: FeedId,
    /// The text to sort or group by, or nothing if none is needed.
    pub name: String,
    pub traffic: Traffic,
    pub subscribers: u64,
    pub top_feed_subscribers: u64,
    pub last_post: i64,
    pub feed_count: u64,
}

impl Selection {
    /// The costliest rows of the last 30 to 40 days.
    pub fn costliest(limit: usize) -> Self {
        let search = Search::default();
        Self { period: None, search, host: None, sort: Sort::Sent, is_ascending: false, offset: 0, limit }
    }

    pub(super) fn is_filtered(&self) -> bool {
        !self.search.is_empty() || self.host.is_some()
    }

    /// Sorts the rows, and returns the page that is wanted.
    pub(super) fn page(&self, mut rows: Vec<Ranked>) -> Vec<Ranked> {
        let end = self.offset.saturating_add(self.limit);
        if end < rows.len() {
            rows.select_nth_unstable_by(end, |a, b| self.compare(a, b));
            rows.truncate(end);
        }
        rows.sort_unstable_by(|a, b| self.compare(a, b));
        rows.split_off(self.offset.min(rows.len()))
    }

    /// No two rows are equal, so that each is on exactly one page.
    fn compare(&self, a: &Ranked, b: &Ranked) -> Ordering {
        let saved = |row: &Ranked| i128::from(row.traffic.baseline) - i128::from(row.traffic.sent);
        let share = |row: &Ranked| saved(row) as f64 / row.traffic.baseline.max(1) as f64;
        let order = match self.sort {
            Sort::Sent => a.traffic.sent.cmp(&b.traffic.sent),
            Sort::Requests => a.traffic.requests.cmp(&b.traffic.requests),
            Sort::Saved => saved(a).cmp(&saved(b)),
            Sort::SavedShare => share(a).total_cmp(&share(b)),
            Sort::Subscribers => a.subscribers.cmp(&b.subscribers),
            Sort::LastPost => a.last_post.cmp(&b.last_post),
            Sort::Name | Sort::Address => a.name.cmp(&b.name),
            Sort::FeedCount => a.feed_count.cmp(&b.feed_count),
        };
        let order = if self.is_ascending { order } else { order.reverse() };
        order.then_with(|| (&a.name, a.id).cmp(&(&b.name, b.id)))
    }
}
