//! Items' dates. They only order items, so one without a zone is read as UTC.

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use crate::core::http::date::parse_rfc2822;
use crate::core::time::Time;

pub fn parse(text: &str) -> Option<Time> {
    let text = text.trim();
    if text.is_empty() || text.len() > 64 {
        return None;
    }
    if text.as_bytes().get(4) != Some(&b'-') {
        return parse_rfc2822(text).or_else(|| parse_rfc2822(&format!("{text} GMT")));
    }
    let without_zone = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let stamp = text.parse::<Timestamp>().ok().or_else(without_zone)?;
    Some(Time(stamp.as_millisecond()))
}

pub fn is_date(text: &str) -> bool {
    parse(text).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_that_feeds_use() {
        for text in [
            "Thu, 01 Jan 2026 00:00:00 GMT",
            "Mon, 1 Jan 2026 01:00 +0100",
            " 01 Jan 2026 00:00:00 ",
            "2026-01-01T00:00:00Z",
            "2025-12-31T19:00:00.000-05:00",
            "2026-01-01 00:00:00",
            "2026-01-01",
        ] {
            assert_eq!(parse(text), Some(Time::from_seconds(1_767_225_600)), "{text}");
        }
        assert_eq!(parse("yesterday"), None);
    }
}
