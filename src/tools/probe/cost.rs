//! What one subscriber downloads in a month: measured sizes, times assumed counts.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde::Serialize;

use super::session::ProbedFeed;
use super::{Churn, Measured, Support};
use crate::core::codec::{self, Effort};
use crate::core::feed::{self, Document, Item, ItemId};
use crate::core::http::caching;
use crate::core::http::coding::Coding;
use crate::core::time::{DAY, HOUR, Time};

/// A subscriber is taken to poll hourly for 30 days.
const POLLS: u64 = 720;
const POSTS_IF_UNDATED: f64 = 4.0;
const USUAL_304: u64 = 200;

#[derive(Debug, Serialize)]
pub struct Assumed {
    pub polls: u64,
    /// How many of them find a change.
    pub changes: f64,
    /// What that rests on: `dates`, `churn` or `guess`.
    pub changes_from: &'static str,
    /// This and the next two are the sizes of responses from deltafeed, heads included.
    pub not_modified_bytes: u64,
    pub whole_bytes: u64,
    pub delta_bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct Cost {
    pub now: Monthly,
    pub behind_deltafeed: Monthly,
}

/// One subscriber's bytes in a month.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Monthly {
    pub ordinary_reader: u64,
    pub delta_reader: u64,
}

pub struct CostModel {
    pub assumed: Assumed,
    /// The size of the smallest whole feed that the server sent.
    pub whole_now: u64,
    /// The same under gzip, which any server can do.
    pub whole_gzipped: u64,
}

impl CostModel {
    pub fn new(smallest: &ProbedFeed, measured: &Measured, changed: &HashSet<ItemId>, now: Time) -> Self {
        let ProbedFeed { answer, document, .. } = smallest;
        let head = (answer.size() - answer.coded.len()) as u64;
        let no_transform = caching::has(&answer.headers, "no-transform");
        let sent =
            |plain: &[u8]| head + if no_transform { plain.len() as u64 } else { compressed_size(plain, &Coding::ALL) };

        let posts = posts_per_month(document, now);
        let (changes, changes_from) = match posts {
            _ if measured.churn == Churn::Content => (POLLS as f64, "churn"),
            Some(posts) => (posts.min(POLLS as f64), "dates"),
            None => (POSTS_IF_UNDATED, "guess"),
        };
        let whole_bytes = if measured.deltas.deltafeed { answer.size() as u64 } else { sent(&document.bytes) };
        let delta = document.parsed.as_ref().ok().filter(|parsed| !parsed.complete && !no_transform).map(|parsed| {
            let count = (posts.unwrap_or_default() / POLLS as f64).ceil().max(1.0) as usize;
            let mut keep = newest(&parsed.items, count);
            if measured.churn == Churn::Content {
                keep.iter_mut().zip(&parsed.items).for_each(|(keep, item)| *keep |= changed.contains(&item.id));
            }
            sent(&feed::assemble(document, parsed, &keep, &[]))
        });
        let assumed = Assumed {
            polls: POLLS,
            changes: (changes * 100.0).round() / 100.0,
            changes_from,
            not_modified_bytes: measured.not_modified_bytes.map_or(USUAL_304, |bytes| bytes as u64),
            whole_bytes,
            delta_bytes: delta.map_or(whole_bytes, |delta| delta.min(whole_bytes)),
        };
        Self {
            assumed,
            whole_now: answer.size() as u64,
            whole_gzipped: head + compressed_size(&document.bytes, &[Coding::Gzip]),
        }
    }

    /// Returns a month's bytes, if a poll that finds a change costs `news`. If `revalidates`, the others get a 304.
    pub fn month(&self, news: u64, revalidates: bool) -> u64 {
        let Assumed { polls, changes, not_modified_bytes, .. } = self.assumed;
        let no_news = if revalidates { not_modified_bytes } else { news };
        (changes * news as f64 + (polls as f64 - changes) * no_news as f64).round() as u64
    }

    pub fn cost(&self, measured: &Measured) -> Cost {
        let revalidates = !measured.validators().deciding().fails();
        let Assumed { whole_bytes, delta_bytes, .. } = self.assumed;
        let has_deltas = measured.deltas.support == Support::Yes && revalidates;
        let news = match (has_deltas, measured.codings.is_empty()) {
            // A delta from a server that doesn't compress is larger in proportion.
            (true, true) => delta_bytes * self.whole_now / whole_bytes.max(1),
            (true, false) => delta_bytes,
            (false, _) => self.whole_now,
        };
        let monthly = |whole, delta, revalidates| Monthly {
            ordinary_reader: self.month(whole, revalidates),
            delta_reader: self.month(delta, revalidates),
        };
        Cost {
            now: monthly(self.whole_now, news, revalidates),
            behind_deltafeed: monthly(whole_bytes, delta_bytes, true),
        }
    }
}

fn compressed_size(plain: &[u8], codings: &[Coding]) -> u64 {
    let effort = if plain.len() <= codec::STRONG_LIMIT { Effort::Strong } else { Effort::Quick };
    let sizes =
        codings.iter().filter_map(|&coding| codec::compress(plain, coding, effort).ok()).map(|coded| coded.len());
    sizes.fold(plain.len(), usize::min) as u64
}

/// The rate is that of the latest 20 posts up to now, so that a feed that has gone quiet counts as quiet.
fn posts_per_month(document: &Document, now: Time) -> Option<f64> {
    let mut dates: Vec<Time> =
        document.items().iter().filter_map(Item::date).filter(|date| *date <= now + DAY).collect();
    dates.sort_unstable_by_key(|date| Reverse(*date));
    dates.truncate(20);
    // Posts of one instant tell no rate.
    let oldest = dates.last().filter(|oldest| dates.first() != Some(oldest))?;
    Some(dates.len() as f64 * (30 * DAY).div_duration_f64(now.since(*oldest).max(HOUR)))
}

fn newest(items: &[Item], count: usize) -> Vec<bool> {
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_by_key(|&at| Reverse(items[at].date()));
    let mut keep = vec![false; items.len()];
    order.into_iter().take(count).for_each(|at| keep[at] = true);
    keep
}
