//! Compresses bodies into the `BodyCache`: strongly where there is time for that, and quickly otherwise.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::core::codec::{Effort, STRONG_LIMIT};
use crate::core::digest::Digest;
use crate::core::http::coding::Offer;
use crate::core::time::{MINUTE, SECOND, Time};
use crate::engine::cache::{BodyCache, BodyKey, EncodedBody, Epoch};
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::SingleFlight;
use crate::runtime::task::TaskError;
use crate::runtime::threads;
use crate::runtime::workers::Workers;

/// No more bytes wait for strong compression than this, plus one body.
const MAX_QUEUED: usize = 512 << 10;
/// A reader whose body is first in that queue waits this long, and then gets a quickly compressed one.
const MAX_WAIT: Duration = SECOND;
/// Bodies that are not yet popular may be compressed strongly for one part in this many of the time.
const TIME_SHARE: u32 = 10;
/// The share of this much time may be used in one burst.
const BURST: Duration = MINUTE;
/// Reads from the store that come closer together than this are a sign of load, as after a restart.
const BUSY_MISS_INTERVAL: Duration = Duration::from_millis(250);

type Encoder = Arc<dyn Fn(Effort) -> EncodedBody + Send + Sync>;

pub struct Compressor {
    bodies: Arc<BodyCache>,
    in_flight: SingleFlight<BodyKey, Result<EncodedBody, TaskError>>,
    queued_bytes: AtomicUsize,
    last_miss: AtomicI64,
    /// When the time that strong compression has used will have been earned, at `TIME_SHARE`.
    in_debt_until: Mutex<Time>,
    workers: Workers,
    clock: Clock,
}

impl Compressor {
    pub fn new(bodies: Arc<BodyCache>, workers: Workers, clock: Clock) -> Self {
        let (in_flight, in_debt_until) = (SingleFlight::default(), Mutex::default());
        Self { bodies, in_flight, queued_bytes: 0.into(), last_miss: 0.into(), in_debt_until, workers, clock }
    }

    /// Also returns `None` for a quick body whose turn for strong compression has come.
    pub fn cached(&self, digest: Digest, codings: Offer) -> Option<EncodedBody> {
        self.bodies.hit((digest, codings), || self.is_idle())
    }

    /// Notes that a document has to be read from the store, and says whether there is no time to compress it.
    pub fn note_miss_and_is_busy(&self) -> bool {
        let now = self.clock.now();
        let last_miss = Time(self.last_miss.swap(now.0, Ordering::Relaxed));
        now.is_within(BUSY_MISS_INTERVAL, last_miss) || !self.is_idle() || !self.has_time()
    }

    /// If compression panics, which is logged, the reader gets the plain bytes.
    pub async fn compress(self: &Arc<Self>, digest: Digest, plain: Bytes, codings: Offer) -> EncodedBody {
        if codings == Offer::IDENTITY {
            return EncodedBody::plain(plain);
        }
        let (this, input, epoch) = (Arc::clone(self), plain.clone(), self.bodies.epoch());
        let encoder = Arc::new(move |effort| this.smallest_coding(epoch, (digest, codings), &input, effort));
        self.encode((digest, codings), plain.len(), encoder).await.unwrap_or(EncodedBody::plain(plain))
    }

    /// Makes and caches a body of any kind, whose cost is like that of compressing `size` bytes.
    pub async fn encode(
        self: &Arc<Self>,
        key: BodyKey,
        size: usize,
        encoder: Encoder,
    ) -> Result<EncodedBody, TaskError> {
        let epoch = self.bodies.epoch();
        self.in_flight.join(&key, |_| Arc::clone(self).schedule(epoch, key, size, encoder)).result().await?
    }

    async fn schedule(
        self: Arc<Self>,
        epoch: Epoch,
        key: BodyKey,
        size: usize,
        encoder: Encoder,
    ) -> Result<EncodedBody, TaskError> {
        let cached = self.bodies.get(key);
        let may_improve =
            size <= STRONG_LIMIT && cached.as_ref().is_none_or(|body| body.variant.is_none_or(|variant| variant.quick));
        // A body that is cached already is here because it is popular, and so needs no share of the time.
        let may_queue =
            self.queued_bytes.load(Ordering::Relaxed) <= MAX_QUEUED && (cached.is_some() || self.has_time());
        if may_improve && may_queue {
            let is_first = self.queued_bytes.fetch_add(size, Ordering::Relaxed) == 0;
            let strong =
                threads::spawn_shared(Arc::clone(&self).encode_strongly(epoch, key, size, Arc::clone(&encoder)));
            if is_first
                && cached.is_none()
                && let Some(strong) = self.clock.within(MAX_WAIT, strong).await
            {
                return strong?;
            }
        }
        if let Some(cached) = cached {
            return Ok(cached);
        }
        let quick = self.workers.spawn(move || encoder(Effort::Quick)).await?;
        Ok(self.bodies.get(key).filter(|body| !body.is_quick()).unwrap_or_else(|| {
            self.bodies.put(epoch, key, quick.clone(), may_improve);
            quick
        }))
    }

    async fn encode_strongly(
        self: Arc<Self>,
        epoch: Epoch,
        key: BodyKey,
        size: usize,
        encoder: Encoder,
    ) -> Result<EncodedBody, TaskError> {
        let clock = self.clock.clone();
        let timed = move || {
            let began = clock.now();
            (encoder(Effort::Strong), clock.now().since(began))
        };
        let result = self.workers.spawn_low_priority(timed).await;
        if let Ok((_, took)) = &result {
            let (mut until, now) = (self.in_debt_until.lock(), self.clock.now());
            *until = ((*until).max(now) + took.saturating_mul(TIME_SHARE)).min(now + 2 * BURST);
        }
        self.queued_bytes.fetch_sub(size, Ordering::Relaxed);
        let (body, _) = result?;
        self.bodies.put(epoch, key, body.clone(), false);
        Ok(body)
    }

    fn smallest_coding(&self, epoch: Epoch, (digest, codings): BodyKey, plain: &Bytes, effort: Effort) -> EncodedBody {
        // At the quick levels, the first coding is nearly always the smallest.
        if let (Effort::Quick, Some(first)) = (effort, codings.first()) {
            return EncodedBody::compress(plain, first, effort);
        }
        let in_coding = |coding| {
            let key = (digest, Offer::only(coding));
            self.bodies.get(key).filter(|body| !body.is_quick()).unwrap_or_else(|| {
                let body = EncodedBody::compress(plain, coding, effort);
                self.bodies.put(epoch, key, body.clone(), false);
                body
            })
        };
        let smallest = codings.codings().map(in_coding).min_by_key(|body| body.bytes.len());
        smallest.unwrap_or_else(|| EncodedBody::plain(plain.clone()))
    }

    fn is_idle(&self) -> bool {
        self.queued_bytes.load(Ordering::Relaxed) == 0
    }

    /// The debt is capped at twice `BURST`, so a larger one only means that the clock was set back.
    fn has_time(&self) -> bool {
        !(BURST..=2 * BURST).contains(&self.in_debt_until.lock().since(self.clock.now()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::http::coding::Coding;
    use crate::runtime::clock::ManualClock;

    #[tokio::test]
    async fn strong_compression_that_has_used_its_share_of_time_gives_way_until_that_is_earned() {
        let clock = ManualClock::new(Time(1));
        let (bodies, workers) = (Arc::new(BodyCache::new(1 << 20)), Workers::for_this_machine());
        let compressor = Arc::new(Compressor::new(bodies, workers, Clock::Manual(clock.clone())));
        let is_quick = async |number: u8| {
            let clock = clock.clone();
            let encoder = Arc::new(move |effort| {
                clock.advance(if effort == Effort::Strong { SECOND / 2 } else { Duration::ZERO });
                EncodedBody::compress(&vec![0; 1000].into(), Coding::Gzip, effort)
            });
            compressor.encode((Digest::of(&[number]), Offer::IDENTITY), 1000, encoder).await.unwrap().is_quick()
        };
        let mut quick = Vec::new();
        for number in 0..20 {
            quick.push(is_quick(number).await);
        }
        // Each runs up 5 s of debt, and pays off half a second while it works.
        assert_eq!(quick, [[false; 14].as_slice(), &[true; 6]].concat());
        clock.advance(10 * SECOND);
        assert!(!is_quick(20).await);
    }
}
