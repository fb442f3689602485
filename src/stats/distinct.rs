//! Counts distinct clients in bounded memory, with a k-minimum-values sketch of their hashes.

/// Up to this many are counted exactly. Beyond, the standard error is 1/√(KEPT − 2), or 13 %.
const KEPT: usize = 64;

#[derive(Default)]
pub struct DistinctCounter(Vec<u32>);

impl DistinctCounter {
    /// Adds a client, and returns whether the estimate changed.
    pub fn add(&mut self, hash: u64) -> bool {
        let hash = (hash >> 32) as u32;
        let Err(at @ ..KEPT) = self.0.binary_search(&hash) else { return false };
        self.0.truncate(KEPT - 1);
        self.0.insert(at, hash);
        true
    }

    pub fn size(&self) -> u32 {
        let estimate = |&largest: &u32| ((KEPT as f64 - 1.0) * f64::from(u32::MAX) / f64::from(largest)) as u32;
        self.0.get(KEPT - 1).map_or(0, estimate).max(self.0.len() as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::digest::Digest;

    fn estimate(seed: u32, clients: u32) -> u32 {
        let mut counter = DistinctCounter::default();
        for client in (0..clients).chain(0..clients) {
            counter.add(Digest::of(format!("{seed} {client}").as_bytes()).short());
        }
        counter.size()
    }

    #[test]
    fn few_are_counted_and_many_are_estimated_without_bias() {
        assert_eq!([0, 1, 63].map(|clients| estimate(0, clients)), [0, 1, 63]);
        let mean = (0..50).map(|seed| estimate(seed, 1000)).sum::<u32>() / 50;
        assert!((950..1050).contains(&mean), "{mean}");
    }
}
