//! When a feed has posted, and how often it is worth polling.

use std::collections::HashSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Previous, Renames};
use crate::core::feed::{Item, ItemId, ParsedFeed};
use crate::core::time::{DAY, HOUR, MINUTE, Time};

const POSTS_KEPT: usize = 16;
/// Readers are told to poll this many times in the usual gap between posts, within the two limits below.
const POLLS_PER_GAP: u32 = 24;
const SHORTEST_NORMAL: Duration = Duration::from_secs(15 * MINUTE.as_secs());
const MAX_NORMAL: Duration = Duration::from_secs(6 * HOUR.as_secs());
/// Each day of unusual silence adds a tenth of a day to the interval, so a post is late by at most a tenth of the pause
/// before it.
const BACKOFF_DIVISOR: u32 = 10;
/// A hint inside the document rises only in these steps, since each change makes readers download the feed.
const STEPS: [Duration; 3] = [MAX_NORMAL, DAY, Duration::from_secs(7 * DAY.as_secs())];

/// A feed's recent posting history, from which adaptive hints are computed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostingHistory {
    /// The dates of the latest posts, newest first.
    #[serde(rename = "posts")]
    posts: Vec<Time>,
    /// When the last post arrived or, if the first version already had it, its own date.
    #[serde(rename = "last_post")]
    pub last_post: Time,
}

impl PostingHistory {
    pub(super) fn of_first_version(parsed: Option<&ParsedFeed>, now: Time) -> Self {
        let items = parsed.map_or(&[][..], |parsed| &parsed.items);
        let mut rhythm = Self::default();
        rhythm.add_posts(items.iter().filter_map(Item::date), now);
        let newest = if parsed.is_some_and(ParsedFeed::is_oldest_first) { items.last() } else { items.first() };
        rhythm.last_post = newest.and_then(Item::date).and(rhythm.posts.first().copied()).unwrap_or(now);
        rhythm
    }

    pub(super) fn update(&mut self, previous: &Previous<'_>, parsed: &ParsedFeed, renames: &Renames, now: Time) {
        let live: HashSet<ItemId> = previous.live.iter().map(|live| live.id).collect();
        let former: HashSet<ItemId> = previous.former.iter().map(|former| former.id).collect();
        let (stayed, arrived): (Vec<&Item>, Vec<&Item>) =
            parsed.items.iter().partition(|item| live.contains(&renames.as_before(item)));
        // An old item is no post when it fills the place of a deleted one, or when all come under new ids.
        let known = stayed.iter().filter_map(|item| item.date()).min().or(self.posts.first().copied());
        let is_post = |item: &&Item| {
            !former.contains(&item.id)
                && item.date().is_none_or(|date| Some(date) > known || date >= now.whole_second() - DAY)
        };
        let dates: Vec<Time> = arrived.into_iter().filter(is_post).map(|item| item.date().unwrap_or(now)).collect();
        if !dates.is_empty() {
            // The post's own date may be that of a draft from long ago.
            self.last_post = now;
            self.add_posts(dates.into_iter(), now);
        }
    }

    pub fn add_posts(&mut self, dates: impl Iterator<Item = Time>, now: Time) {
        let mut posts: Vec<Time> = dates.map(|date| date.min(now)).chain(self.posts.iter().copied()).collect();
        posts.sort_unstable_by(|a, b| b.cmp(a));
        posts.dedup();
        self.posts = posts.into_iter().take(POSTS_KEPT).collect();
        self.posts.shrink_to_fit();
    }

    /// The interval while the feed posts as usual, and the silence after which it no longer does.
    fn usual(&self) -> (Duration, Duration) {
        let mut gaps: Vec<Duration> = self.posts.windows(2).map(|pair| pair[0].since(pair[1])).collect();
        gaps.sort_unstable();
        // The longest gap may have been a pause, so it is left out.
        gaps.pop();
        let (Some(&median), Some(&longest)) = (gaps.get(gaps.len().saturating_sub(1) / 2), gaps.last()) else {
            return (HOUR, 14 * DAY);
        };
        let normal = in_minutes(median / POLLS_PER_GAP).clamp(SHORTEST_NORMAL, MAX_NORMAL);
        // However busy the feed, a long weekend is no silence. And one that posts yearly is silent after half of that.
        (normal, longest.saturating_mul(2).clamp(4 * DAY, 180 * DAY))
    }

    pub fn interval(&self, silence: Duration, longest: Duration) -> Duration {
        let (normal, usual_silence) = self.usual();
        in_minutes(normal + silence.saturating_sub(usual_silence) / BACKOFF_DIVISOR).min(longest)
    }

    /// The last of a few steps that `interval` has reached.
    pub(super) fn step(&self, interval: Duration, longest: Duration) -> Duration {
        let normal = self.usual().0.min(interval);
        // A step that would be soon overtaken, or says little more, is not worth a download.
        let between = STEPS.into_iter().filter(|&step| step >= 2 * normal && 2 * step <= longest);
        between.chain([longest]).rfind(|&step| step <= interval).unwrap_or(normal)
    }
}

fn in_minutes(span: Duration) -> Duration {
    Duration::from_secs(span.as_secs() / 60 * 60)
}
