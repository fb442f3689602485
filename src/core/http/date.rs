//! HTTP dates (RFC 9110 §5.6.7).

use std::time::{Duration, UNIX_EPOCH};

use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::fmt::rfc2822::DateTimeParser;

use crate::core::time::Time;

/// The last second of the year 9999, past which `httpdate` panics.
const LATEST: i64 = 253_402_300_799;

pub fn header(time: Time) -> HeaderValue {
    let seconds = time.seconds().clamp(0, LATEST).unsigned_abs();
    let text = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(seconds));
    HeaderValue::try_from(text).unwrap_or(HeaderValue::from_static("0"))
}

/// Reads a date, also as readers garble it: with `+0000` for `GMT`, or with `; length=…` after it.
pub fn parse(text: &str) -> Option<Time> {
    let text = text.split(';').next().unwrap_or(text).trim();
    httpdate::parse_http_date(text).map(Time::from).ok().or_else(|| parse_rfc2822(text))
}

pub fn parse_rfc2822(text: &str) -> Option<Time> {
    static PARSER: DateTimeParser = DateTimeParser::new().relaxed_weekday(true);
    PARSER.parse_timestamp(text).ok().map(|stamp| Time::from_seconds(stamp.as_second()))
}

pub fn of(headers: &HeaderMap, name: &HeaderName) -> Option<Time> {
    super::text(headers, name).and_then(parse)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_the_same_second() {
        for text in [
            "Sun, 06 Nov 1994 08:49:37 GMT",
            "Sunday, 06-Nov-94 08:49:37 GMT",
            "Sun Nov  6 08:49:37 1994",
            "Sun, 06 Nov 1994 08:49:37 +0000",
            "Sun, 6 Nov 1994 09:49:37 +0100",
            "Sun, 06 Nov 1994 08:49:37 UTC",
            "Sun, 06 Nov 1994 08:49:37 GMT; length=512",
        ] {
            assert_eq!(parse(text), Some(Time::from_seconds(784_111_777)), "{text}");
        }
    }
}
