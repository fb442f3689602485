//! `[limits]`: how much the proxy takes on.

use super::error::Problem;
use super::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub connections: usize,
    /// A request's line and headers together.
    pub header_size: usize,
    pub feeds: usize,
    pub feeds_per_host: usize,
    /// Past this many, a feed is kept only once it is asked for again.
    pub new_feeds_per_day: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 20_000,
            header_size: 64 << 10,
            feeds: 2_000_000,
            feeds_per_host: 200_000,
            new_feeds_per_day: 5000,
        }
    }
}

impl Limits {
    pub(super) fn read(table: &Table<'_>) -> Result<Self, Problem> {
        let mut limits = Self::default();
        table.set("connections", &mut limits.connections, |value| value.count(1..=10_000_000))?;
        // hyper takes no smaller buffer.
        table.set("header_size", &mut limits.header_size, |value| {
            value.size_within(8 << 10..=1 << 20, "8KiB to 1MiB")
        })?;
        for (key, limit) in [
            ("feeds", &mut limits.feeds),
            ("feeds_per_host", &mut limits.feeds_per_host),
            ("new_feeds_per_day", &mut limits.new_feeds_per_day),
        ] {
            table.set(key, limit, |value| value.count(0..=1_000_000_000))?;
        }
        Ok(limits)
    }
}
