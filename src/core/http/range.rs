//! `Range` (RFC 9110 §14).

use std::ops::Range;

/// The part of a body that a `Range` header selects.
#[derive(Debug, PartialEq, Eq)]
pub enum Selection {
    /// The header has several ranges, another unit or bad syntax, all of which a server may ignore (§14.2).
    Whole,
    Part(Range<usize>),
    Unsatisfiable,
}

pub fn select(value: &str, length: usize) -> Selection {
    match bounds(value, length) {
        None => Selection::Whole,
        Some(range) if range.is_empty() => Selection::Unsatisfiable,
        Some(range) => Selection::Part(range),
    }
}

fn bounds(value: &str, length: usize) -> Option<Range<usize>> {
    let (_, set) = value.split_once('=').filter(|(unit, _)| unit.trim().eq_ignore_ascii_case("bytes"))?;
    let (first, last) = set.trim().split_once('-')?;
    if first.is_empty() {
        return Some(length.saturating_sub(position(last)?)..length);
    }
    let first = position(first)?;
    let last = if last.is_empty() { usize::MAX } else { position(last)? };
    (first <= last).then(|| first..last.saturating_add(1).min(length))
}

fn position(digits: &str) -> Option<usize> {
    let numeric = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    numeric.then(|| digits.parse().unwrap_or(usize::MAX))
}

#[cfg(test)]
mod tests {
    use super::Selection::*;
    use super::*;

    #[test]
    fn ranges_of_ten_bytes() {
        for (value, expected) in [
            ("bytes=0-3", Part(0..4)),
            ("bytes=7-", Part(7..10)),
            ("bytes=-3", Part(7..10)),
            ("bytes=-30", Part(0..10)),
            ("BYTES=2-99999999999999999999999", Part(2..10)),
            ("bytes=10-", Unsatisfiable),
            ("bytes=-0", Unsatisfiable),
            ("bytes=5-2", Whole),
            ("bytes=0-1,4-5", Whole),
            ("lines=1-2", Whole),
        ] {
            assert_eq!(select(value, 10), expected, "{value}");
        }
    }
}
