//! The tables of feeds and hosts. A host has no figures of its own: its row is the sum of its feeds' rows.

use std::collections::hash_map::Entry;
use std::mem::take;

use ahash::AHashMap;

use super::Flusher;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;
use crate::stats::counts::Merge;
use crate::stats::file::FileError;
use crate::stats::file::read::{self, ListedFeed};
use crate::stats::period::{self, Window};
use crate::stats::report::{FeedRow, Feeds, HostDetail, HostRow, Hosts, Other, Table, Traffic};
use crate::stats::search::{Match, public_host};
use crate::stats::selection::{Ranked, Selection, Sort};
use crate::stats::usage::{self, UnsavedUsage};

const OTHER: &str = "erased and unlisted feeds";
const OTHER_AFTER_UPGRADE: &str = "erased and unlisted feeds, and the time before the upgrade";

impl Flusher {
    pub fn feeds(&mut self, selection: &Selection, now: Time) -> Result<Feeds, FileError> {
        let mut feeds = self.find_feeds(selection)?;
        let table = self.measure(&mut feeds, selection, selection.sort == Sort::Subscribers, now)?;
        let requested = feeds.iter().filter(|feed| feed.traffic.requests > 0).count() as u64;
        Ok(Feeds { table, matching: feeds.len() as u64, requested, feeds: self.page_of(feeds, selection, now)? })
    }

    pub fn hosts(&mut self, selection: &Selection, now: Time) -> Result<Hosts, FileError> {
        let mut feeds = self.find(|feed| {
            let host = host_of(feed);
            let is_wanted = selection.host.as_ref().is_none_or(|wanted| *wanted == host);
            (is_wanted && selection.search.has_host(&host)).then_some((Match::Part, host))
        })?;
        let table = self.measure(&mut feeds, selection, true, now)?;
        let mut hosts = AHashMap::<String, Ranked>::new();
        for mut feed in feeds {
            match hosts.entry(take(&mut feed.name)) {
                Entry::Occupied(mut host) => add_feed(host.get_mut(), &feed),
                Entry::Vacant(host) => drop(host.insert(feed)),
            }
        }
        let hosts: Vec<_> = hosts.into_iter().map(|(name, host)| Ranked { name, ..host }).collect();
        let matching = hosts.len() as u64;
        Ok(Hosts { table, matching, hosts: selection.page(hosts).into_iter().map(host_row).collect() })
    }

    /// Reports on `selection.host`, unless it has no feed.
    pub fn host(&mut self, selection: &Selection, now: Time) -> Result<Option<HostDetail>, FileError> {
        let mut feeds = self.find_feeds(selection)?;
        let Table { covers, subscribers_since, .. } = self.measure(&mut feeds, selection, true, now)?;
        let (Some(name), Some((first, rest))) = (selection.host.clone(), feeds.split_first()) else { return Ok(None) };
        let mut host = Ranked { name, ..first.clone() };
        rest.iter().for_each(|feed| add_feed(&mut host, feed));
        let feeds = self.page_of(feeds, selection, now)?;
        Ok(Some(HostDetail { host: host_row(host), covers, subscribers_since, feeds }))
    }

    fn find_feeds(&mut self, selection: &Selection) -> Result<Vec<Ranked>, FileError> {
        self.find(|feed| {
            if selection.host.as_ref().is_some_and(|wanted| *wanted != host_of(feed)) {
                return None;
            }
            let found = selection.search.of_feed(feed.key, feed.searchable)?;
            let (address, title) = feed.searchable.split_once('\n').unwrap_or_default();
            let name = match selection.sort {
                Sort::Name if !title.is_empty() => title,
                Sort::Name | Sort::Address => address,
                _ => "",
            };
            Some((found, name.to_owned()))
        })
    }

    /// Lists the feeds that match best, without their figures. `pick` also gives each its `Ranked::name`.
    fn find(&mut self, pick: impl Fn(&ListedFeed<'_>) -> Option<(Match, String)>) -> Result<Vec<Ranked>, FileError> {
        self.notice_other_writers()?;
        let (mut feeds, mut best) = (Vec::new(), Match::Part);
        let mut offer = |feed: &ListedFeed<'_>| {
            let Some((found, name)) = pick(feed) else { return };
            if found > best {
                best = found;
                feeds.clear();
            }
            if found == best {
                feeds.push(unmeasured(feed.id, name, feed.last_post));
            }
        };
        let mut unsaved = self.aggregates.lock().feeds.unsaved_metadata.clone();
        self.file.read(|file| {
            read::each_feed(file, |mut saved| match unsaved.get(&saved.id) {
                None => offer(&saved),
                // A report without a title keeps the saved one.
                Some(later) if later.title.is_none() => {
                    saved.last_post = later.last_post.seconds();
                    unsaved.remove(&saved.id);
                    offer(&saved);
                }
                Some(_) => {}
            })
        })?;
        for (id, feed) in unsaved {
            let (key, last_post) = (feed.key.as_str(), feed.last_post.seconds());
            offer(&ListedFeed { id, key, searchable: &feed.searchable(), last_post });
        }
        Ok(feeds)
    }

    /// Fills in the feeds' figures. They and the site's total are of one moment, so that they add up under load too.
    fn measure(
        &mut self,
        feeds: &mut Vec<Ranked>,
        selection: &Selection,
        needs_subscribers: bool,
        now: Time,
    ) -> Result<Table, FileError> {
        let (window, covers) = self.window(selection.period, now);
        self.totals.load_traffic(&mut self.file, &window, now)?;
        if needs_subscribers {
            self.totals.load_subscribers(&mut self.file, now)?;
        }
        let period = selection.period.filter(|_| !selection.is_filtered());
        let mut total = period.map(|period| self.saved_total(period, now)).transpose()?;

        let mut aggregates = self.aggregates.lock();
        feeds.retain(|feed| aggregates.feeds.has(feed.id));
        let mut sum = Traffic::default();
        for feed in feeds {
            let unsaved = aggregates.feeds.unsaved(feed.id);
            self.fill_in(feed, unsaved, &window, needs_subscribers, now);
            sum.merge_from(&feed.traffic);
        }
        if let Some(total) = &mut total {
            total.add_unsaved(&mut aggregates.series);
        }
        let other = total.map(|total| Other {
            figures: total.traffic.less(&sum),
            meaning: if total.since < covers.since { OTHER_AFTER_UPGRADE } else { OTHER },
        });
        let subscribers_since = period::start_of(usage::first_slot(now)).max(aggregates.series.began).min(now);
        Ok(Table { covers, subscribers_since: subscribers_since.seconds(), sum, other })
    }

    fn fill_in(
        &self,
        feed: &mut Ranked,
        unsaved: Option<&UnsavedUsage>,
        window: &Window,
        needs_subscribers: bool,
        now: Time,
    ) {
        feed.traffic = self.totals.traffic(feed.id);
        for bucket in unsaved.into_iter().flat_map(|unsaved| unsaved.within(window)) {
            feed.traffic.merge_from(&bucket.traffic);
        }
        if needs_subscribers {
            let mut subscribers = self.totals.subscribers(feed.id);
            unsaved.into_iter().for_each(|unsaved| subscribers.merge_from(&unsaved.subscribers(now)));
            feed.subscribers = subscribers.estimate();
            feed.top_feed_subscribers = feed.subscribers;
        }
    }

    fn page_of(&mut self, feeds: Vec<Ranked>, selection: &Selection, now: Time) -> Result<Vec<FeedRow>, FileError> {
        let mut rows = Vec::new();
        for ranked in selection.page(feeds) {
            // More requests may have come since the sum was taken.
            let feed = self.feed(ranked.id, selection.period, now)?;
            rows.extend(feed.map(|(_, row)| FeedRow { traffic: ranked.traffic, ..row }));
        }
        Ok(rows)
    }
}

fn host_of(feed: &ListedFeed<'_>) -> String {
    public_host(&Key::from_stored(feed.key))
}

fn unmeasured(id: FeedId, name: String, last_post: i64) -> Ranked {
    Ranked { id, name, traffic: Traffic::default(), subscribers: 0, top_feed_subscribers: 0, last_post, feed_count: 1 }
}

fn add_feed(host: &mut Ranked, feed: &Ranked) {
    host.traffic.merge_from(&feed.traffic);
    host.subscribers.merge_from(&feed.subscribers);
    host.top_feed_subscribers = host.top_feed_subscribers.max(feed.subscribers);
    host.last_post = host.last_post.max(feed.last_post);
    host.feed_count += 1;
}

fn host_row(host: Ranked) -> HostRow {
    let Ranked { name, traffic, subscribers, top_feed_subscribers, last_post, feed_count, .. } = host;
    HostRow { host: name, feed_count, traffic, subscribers, top_feed_subscribers, last_post }
}
