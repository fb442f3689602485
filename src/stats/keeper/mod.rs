//! Moves figures from the book to the file. It blocks, and never holds the book while it waits for the disk.

mod reports;

use std::mem::take;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::book::Book;
use super::counts::Absorb;
use super::file::{Fault, File, read, write};
use super::usage;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;

const SAVE_EVERY: Duration = Duration::from_secs(10);
/// Where more feeds than this are busy they take turns, which bounds the disk's work.
const FEEDS_PER_SAVE: usize = 2500;

/// Which feeds' figures to save.
#[derive(Clone, Copy)]
pub enum Reach {
    Share,
    All,
}

pub struct Keeper {
    book: Arc<Mutex<Book>>,
    file: File,
    last_save: Time,
    /// The day on which feeds last expired.
    expired_on: Option<i32>,
    /// The one in the log.
    fault: Option<Fault>,
}

impl Keeper {
    pub fn open(path: &Path, book: Arc<Mutex<Book>>, now: Time) -> Self {
        let mut keeper = Self { book, file: File::at(path), last_save: now, expired_on: None, fault: None };
        let opened = keeper.load();
        keeper.log(opened.err());
        keeper
    }

    fn load(&mut self) -> Result<(), Fault> {
        self.file.open(|file| read::load(file, &self.book))
    }

    fn log(&mut self, fault: Option<Fault>) {
        let file = self.file.path.display();
        match &fault {
            _ if fault == self.fault => {}
            Some(fault) => tracing::error!("cannot save the statistics in {file}: {fault}; counting goes on in memory"),
            None => tracing::info!("the statistics are saved in {file} again"),
        }
        self.fault = fault;
    }

    pub fn is_due(&self, now: Time) -> bool {
        !now.is_within(SAVE_EVERY, self.last_save)
    }

    pub fn save(&mut self, reach: Reach, now: Time) {
        self.last_save = now;
        self.review(now);
        let opened = self.load();
        let expired = self.expire(now);
        let saved = opened.and_then(|()| self.save_site(now)).and_then(|()| self.save_feeds(reach, now));
        self.log(saved.and(expired).err());
    }

    pub fn close(&mut self, now: Time) -> Result<(), Fault> {
        self.save(Reach::All, now);
        self.file.close();
        self.fault.replace(Fault::Refused("is closed".to_owned())).map_or(Ok(()), Err)
    }

    fn review(&self, now: Time) {
        let book = &mut *self.book.lock();
        book.watch.review(&mut book.charts, now);
        book.charts.0.retain(|&span, _| span >= usage::oldest_span(now));
    }

    fn expire(&mut self, now: Time) -> Result<(), Fault> {
        if self.expired_on.replace(usage::day(now)) == self.expired_on {
            return Ok(());
        }
        let expired = self.book.lock().feeds.expired(now);
        self.remove(&expired)
    }

    fn save_site(&mut self, now: Time) -> Result<(), Fault> {
        let (began, mut series, mut charts) = {
            let mut book = self.book.lock();
            (book.series.began, take(book.series.by_grain()), take(&mut book.charts.0))
        };
        let saved = self.file.write(|file| {
            write::beginning(file, began)?;
            series.iter().try_for_each(|(&grain, rows)| write::series(file, grain, rows, now))?;
            charts.iter().try_for_each(|(&span, chart)| write::chart(file, span, chart))
        });
        if saved.is_err() {
            let mut book = self.book.lock();
            series.absorb(book.series.by_grain());
            charts.absorb(&book.charts.0);
            (*book.series.by_grain(), book.charts.0) = (series, charts);
        }
        saved
    }

    fn save_feeds(&mut self, reach: Reach, now: Time) -> Result<(), Fault> {
        let (descriptions, usages) = {
            let feeds = &mut self.book.lock().feeds;
            let most = if matches!(reach, Reach::All) { usize::MAX } else { FEEDS_PER_SAVE };
            (take(&mut feeds.descriptions), feeds.take(most))
        };
        let mut in_order: Vec<_> = descriptions.iter().collect();
        in_order.sort_unstable_by_key(|(id, _)| **id);
        let costs = self.file.write(|file| {
            in_order.into_iter().try_for_each(|(id, description)| write::description(file, *id, description))?;
            let costs = usages.iter().map(|(id, day, usage)| Ok((*id, write::usage(file, *id, *day, usage, now)?)));
            costs.collect::<Result<Vec<_>, Fault>>()
        });
        let feeds = &mut self.book.lock().feeds;
        if costs.is_err() {
            usages.into_iter().for_each(|(id, _, usage)| feeds.put_back(id, usage));
            for (id, later) in std::mem::replace(&mut feeds.descriptions, descriptions) {
                feeds.note(id, later);
            }
        }
        costs?.into_iter().for_each(|(id, cost)| feeds.set_saved_cost(id, cost));
        Ok(())
    }

    pub fn unsaved_keys(&self) -> Vec<Key> {
        self.book.lock().feeds.descriptions.values().map(|feed| feed.key.clone()).collect()
    }

    pub fn saved_keys(&mut self, after: Option<i64>) -> Result<(Vec<Key>, Option<i64>), Fault> {
        self.file.read(|file| read::keys(file, after))
    }

    pub fn heeded(&mut self) -> Result<i64, Fault> {
        self.file.read(read::heeded)
    }

    pub fn set_heeded(&mut self, stamp: i64) -> Result<(), Fault> {
        self.file.write(|file| write::heeded(file, stamp))
    }

    /// It fails if the file may still hold them.
    pub fn erase(&mut self, mut ids: Vec<FeedId>) -> Result<usize, Fault> {
        ids.sort_unstable();
        ids.dedup();
        self.remove(&ids)?;
        self.file.scrub()?;
        Ok(ids.len())
    }

    fn remove(&mut self, ids: &[FeedId]) -> Result<(), Fault> {
        let mut book = self.book.lock();
        ids.iter().for_each(|&id| book.feeds.remove(id));
        drop(book);
        self.file.write(|file| write::erase(file, ids))
    }
}
