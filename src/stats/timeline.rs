//! One feed's figures by slot, and the bytes that they are stored as.

use std::collections::BTreeMap;

use super::counts::{Merge, Sum};
use super::period::{self, Window};
use super::report::{Saved, Traffic};
use super::usage::Bucket;
use crate::core::policy::answer::NoDelta;
use crate::core::time::Time;

/// More than a year takes. Only a clock that was set back several times leaves so many.
const MAX_SLOTS: usize = 300;

/// A slot's number, `requests`, `sent`, `saved`, and the remaining members of `Traffic`. The order is the file's format.
type StoredTraffic = (i32, u64, u64, [i64; 4], [u64; 3]);
/// A position in the list of `StoredTraffic`, and a `Sum`.
type StoredSum = (usize, u64, u64);
/// The traffic comes first, so that a table need read no further. Then follow `unconditional` and `no_delta`.
type Stored<'a> = (Vec<StoredTraffic>, Vec<StoredSum>, BTreeMap<&'a str, Vec<StoredSum>>);

/// The slots in which a feed was requested.
#[derive(Clone, Debug, Default)]
pub struct Timeline(pub Vec<Bucket>);

impl Timeline {
    /// Merges the slots that no period tells apart any more, and puts all in order.
    pub fn coarsen(&mut self, now: Time) {
        let coarsen = period::coarsener(now);
        self.0.iter_mut().for_each(|slot| slot.number = coarsen(slot.number));
        self.0.sort_by_key(|slot| slot.number);
        self.0.dedup_by(|slot, kept| {
            if slot.number == kept.number {
                kept.merge_from(slot);
            }
            slot.number == kept.number
        });
        self.0.truncate(MAX_SLOTS);
    }

    pub fn take_before(&mut self, first: i32) -> Self {
        Self(self.0.extract_if(.., |slot| slot.number < first).collect())
    }

    pub fn within(&self, window: &Window) -> impl Iterator<Item = &Bucket> {
        self.0.iter().filter(|slot| window.slots.contains(&slot.number))
    }

    pub fn encode(&self) -> postcard::Result<Vec<u8>> {
        let (mut traffic, mut unconditional, mut no_delta) = Stored::default();
        for (at, slot) in self.0.iter().enumerate() {
            traffic.push(store(slot.number, &slot.traffic));
            if slot.unconditional.count > 0 {
                unconditional.push((at, slot.unconditional.count, slot.unconditional.total));
            }
            for (reason, sum) in slot.no_delta.sums() {
                no_delta.entry(reason.name()).or_default().push((at, sum.count, sum.total));
            }
        }
        postcard::to_stdvec(&(traffic, unconditional, no_delta))
    }

    pub fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        let (traffic, unconditional, no_delta): Stored<'_> = postcard::from_bytes(bytes)?;
        let slot = |stored: &StoredTraffic| Bucket { number: stored.0, traffic: restore(stored), ..Bucket::default() };
        let mut slots: Vec<_> = traffic.iter().map(slot).collect();
        for (at, count, total) in unconditional {
            slots.get_mut(at).ok_or(postcard::Error::DeserializeBadEncoding)?.unconditional = Sum { count, total };
        }
        for reason in NoDelta::ALL {
            for &(at, count, total) in no_delta.get(reason.name()).into_iter().flatten() {
                let slot = slots.get_mut(at).ok_or(postcard::Error::DeserializeBadEncoding)?;
                *slot.no_delta.sum(reason) = Sum { count, total };
            }
        }
        Ok(Self(slots))
    }

    /// Sums the traffic of an encoded timeline, which is much quicker than decoding all of it.
    pub fn traffic_of(bytes: &[u8], window: &Window) -> postcard::Result<Traffic> {
        let (slots, _) = postcard::take_from_bytes::<Vec<StoredTraffic>>(bytes)?;
        let mut sum = Traffic::default();
        slots.iter().filter(|slot| window.slots.contains(&slot.0)).for_each(|slot| sum.merge_from(&restore(slot)));
        Ok(sum)
    }
}

fn store(slot: i32, traffic: &Traffic) -> StoredTraffic {
    let Traffic { requests, sent, baseline: _, saved, would_throttle, would_throttle_sent, missed_items } = *traffic;
    let Saved { not_modified, delta, compression, refusal } = saved;
    let rest = [would_throttle, would_throttle_sent, missed_items];
    (slot, requests, sent, [not_modified, delta, compression, refusal], rest)
}

fn restore(&(_, requests, sent, saved, rest): &StoredTraffic) -> Traffic {
    let baseline = sent.saturating_add_signed(saved.into_iter().fold(0, i64::saturating_add));
    let ([not_modified, delta, compression, refusal], [would_throttle, would_throttle_sent, missed_items]) =
        (saved, rest);
    let saved = Saved { not_modified, delta, compression, refusal };
    Traffic { requests, sent, baseline, saved, would_throttle, would_throttle_sent, missed_items }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_bytes_keep_their_meaning() {
        let bytes = b"\x01\x0e\x02\x64\x02\x04\x05\x08\x05\x06\x07\x01\x00\x01\x28\x01\x09not_asked\x01\x00\x02\x50";
        let timeline = Timeline::decode(bytes).unwrap();
        let expected = serde_json::json!([{
            "number": 7, "clients": 0,
            "tally": {
                "requests": 2, "sent": 100, "alone": 104,
                "saved": {"not_modified": 1, "delta": 2, "compression": -3, "refusal": 4},
                "would_throttle": 5, "would_throttle_sent": 6, "missed_items": 7,
            },
            "unconditional": {"count": 1, "total": 40},
            "no_delta": {"not_asked": {"count": 2, "total": 80}},
        }]);
        assert_eq!(serde_json::to_value(&timeline.0).unwrap(), expected);
        assert_eq!(timeline.encode().unwrap(), bytes);
        assert!((0..bytes.len()).all(|length| Timeline::decode(&bytes[..length]).is_err()));
    }
}
