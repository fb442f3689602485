//! How many readers are connected, and who makes room when there are too many.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::core::time::{MINUTE, Time};

/// Newcomers that wait for a seat, or for their refusal to go out.
const MOST_WAITING: usize = 256;
const LONGEST_WAIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Crowd {
    seated: AtomicUsize,
    at_door: AtomicUsize,
    /// Those at the door that have not yet given up.
    hoping: AtomicUsize,
    is_closing: AtomicBool,
    /// Wakes the oldest connection that has not been asked to leave.
    call: Notify,
    vacancy: Notify,
    refused: AtomicUsize,
    reported: Mutex<Time>,
}

/// One of a bounded number, given back when dropped.
pub struct Place<'a>(&'a AtomicUsize);

impl<'a> Place<'a> {
    fn take(count: &'a AtomicUsize, most: usize) -> Option<Self> {
        count.fetch_update(SeqCst, SeqCst, |taken| (taken < most).then_some(taken + 1)).ok().map(|_| Self(count))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

pub struct Seat<'a> {
    // Fields drop in this order, so the place is free before anyone hears of it.
    _place: Place<'a>,
    _vacancy: Vacancy<'a>,
}

struct Vacancy<'a>(&'a Crowd);

impl Drop for Vacancy<'_> {
    fn drop(&mut self) {
        if self.0.is_wanted() {
            self.0.vacancy.notify_one();
        }
    }
}

impl Crowd {
    pub fn seat(&self, most: usize) -> Option<Seat<'_>> {
        Some(Seat { _place: Place::take(&self.seated, most)?, _vacancy: Vacancy(self) })
    }

    /// Asks an idle connection for its seat. The error is the place from which to refuse politely, if there is one.
    pub async fn wait_for_seat(&self, most: usize) -> Result<Seat<'_>, Option<Place<'_>>> {
        let at_door = Place::take(&self.at_door, MOST_WAITING);
        let seated = async {
            let _hoping = Place::take(&self.hoping, MOST_WAITING);
            loop {
                if let Some(seat) = self.seat(most) {
                    return seat;
                }
                self.call.notify_one();
                self.vacancy.notified().await;
            }
        };
        if at_door.is_some()
            && let Ok(seat) = timeout(LONGEST_WAIT, seated).await
        {
            return Ok(seat);
        }
        self.refused.fetch_add(1, SeqCst);
        Err(at_door)
    }

    /// Returns when a connection is to end as soon as it decently can.
    pub async fn asked_to_leave(&self) {
        loop {
            let call = self.call.notified();
            if self.is_closing.load(SeqCst) {
                return;
            }
            call.await;
            if self.is_wanted() {
                return;
            }
        }
    }

    /// For a connection that was asked to leave, and cannot at once.
    pub fn ask_another(&self) {
        if self.is_wanted() {
            self.call.notify_one();
        }
    }

    pub fn close(&self) {
        self.is_closing.store(true, SeqCst);
        self.call.notify_waiters();
    }

    pub fn report(&self, now: Time) {
        let mut reported = self.reported.lock();
        if self.refused.load(SeqCst) > 0 && !now.is_within(MINUTE, *reported) {
            *reported = now;
            tracing::warn!("refused {} connections over [limits] connections", self.refused.swap(0, SeqCst));
        }
    }

    fn is_wanted(&self) -> bool {
        self.hoping.load(SeqCst) > 0
    }
}
