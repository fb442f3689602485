//! The `df-` parameters.

use std::fmt;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use percent_encoding::percent_decode_str;
use url::form_urlencoded;

use crate::core::digest::Digest;
use crate::core::feed::ItemId;
use crate::core::history::ChangePosition;
use crate::core::http::date;
use crate::core::time::Time;

const PARAMETERS: [&str; 7] = ["df-since", "df-after", "df-sync", "df-archive", "df-index", "df-item", "df-changes"];

/// The view that a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum View {
    Since { date: Time, after: Option<ChangePosition>, sync: bool },
    Sync,
    Archive(i64),
    Index,
    Item(u64),
    Changes,
}

/// Why a query names no view. The messages never repeat the request's own text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadView {
    #[error(
        "df-since is not a date, or could mean more than one. Write it in one of these forms:\n  \
         2026-06-01T08:30:00Z\n  2026-06-01\n  2026/06/01\n  Mon, 01 Jun 2026 08:30:00 GMT\n  \
         1780302600 (Unix seconds; 0 for everything)\nA date alone means its start, in UTC."
    )]
    Date,
    #[error("df-after takes only the value that a next link gives.")]
    After,
    #[error("df-archive takes a page number.")]
    Archive,
    #[error("df-item takes the id that df-index gives.")]
    Item,
    #[error(
        "Ask for one view at a time: df-since, df-sync (alone or with df-since), df-archive, df-index, df-item or df-changes."
    )]
    Mixed,
}

/// Whether this is the parameter that asks for the origin's whole document, where there is a short window.
pub fn is_full_parameter(name: &str) -> bool {
    name.eq_ignore_ascii_case("df-full")
}

pub fn asks_for_full(query: &str) -> bool {
    form_urlencoded::parse(query.as_bytes()).any(|(name, _)| is_full_parameter(&name))
}

pub fn is_view_parameter(name: &str) -> bool {
    PARAMETERS.iter().any(|each| name.eq_ignore_ascii_case(each))
}

impl View {
    /// Reads a query. It gives `None` if that asks for the feed itself.
    pub fn of(query: &str) -> Option<Result<Self, BadView>> {
        let mut values: [Option<String>; 7] = Default::default();
        for pair in query.split('&') {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let decode = |text| percent_decode_str(text).decode_utf8_lossy();
            let Some(at) = PARAMETERS.iter().position(|each| decode(name).eq_ignore_ascii_case(each)) else { continue };
            if values[at].replace(decode(value).trim().to_owned()).is_some() {
                return Some(Err(BadView::Mixed));
            }
        }
        Some(match values.each_ref().map(Option::as_deref) {
            [None, None, None, None, None, None, None] => return None,
            [Some(date), after, sync, None, None, None, None] => {
                parse_date(date).ok_or(BadView::Date).and_then(|date| {
                    let after = after.map(|after| parse_position(after).ok_or(BadView::After)).transpose()?;
                    Ok(Self::Since { date, after, sync: sync.is_some() })
                })
            }
            [None, None, Some(_), None, None, None, None] => Ok(Self::Sync),
            [None, None, None, Some(number), None, None, None] => {
                number.parse::<i32>().map(|number| Self::Archive(number.into())).or(Err(BadView::Archive))
            }
            [None, None, None, None, Some(_), None, None] => Ok(Self::Index),
            [None, None, None, None, None, Some(id), None] => {
                u64::from_str_radix(id, 16).map(Self::Item).or(Err(BadView::Item))
            }
            [None, None, None, None, None, None, Some(_)] => Ok(Self::Changes),
            _ => Err(BadView::Mixed),
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Since { sync: false, .. } => "since",
            Self::Since { sync: true, .. } | Self::Sync => "sync",
            Self::Archive(_) => "archive",
            Self::Index => "index",
            Self::Item(_) => "item",
            Self::Changes => "changes",
        }
    }
}

/// Writes the view as query parameters.
impl fmt::Display for View {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Since { date, after, sync } => {
                // Few digits would read as a year or a date.
                let seconds = if date.seconds() < 100_000_000 { 0 } else { date.seconds() };
                write!(out, "{}df-since={seconds}", if sync { "df-sync&" } else { "" })?;
                after.map_or(Ok(()), |ChangePosition { seq, rank, id }| {
                    write!(out, "&df-after={seq}.{rank}.{:x}", id.0.0)
                })
            }
            Self::Sync => out.write_str("df-sync"),
            Self::Archive(number) => write!(out, "df-archive={number}"),
            Self::Index => out.write_str("df-index"),
            Self::Changes => out.write_str("df-changes"),
            Self::Item(id) => write!(out, "df-item={id:016x}"),
        }
    }
}

fn parse_position(text: &str) -> Option<ChangePosition> {
    let (seq, rest) = text.split_once('.')?;
    let (rank, id) = rest.split_once('.')?;
    let id = ItemId(Digest(u128::from_str_radix(id, 16).ok()?));
    Some(ChangePosition { seq: u64::try_from(seq.parse::<i64>().ok()?).ok()?, rank: rank.parse().ok()?, id })
}

fn parse_date(text: &str) -> Option<Time> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        // These lengths could be a year, a month or a day written without dashes, or milliseconds.
        let is_clear = !matches!(text.len(), 4 | 6 | 8 | 12..);
        return text.parse().ok().filter(|_| is_clear).map(Time::from_seconds);
    }
    // In a query, `+` may be a space or itself, and a space may once have been a `+`.
    let readings = [text.to_owned(), text.replace('+', " "), text.replace(' ', "+")];
    let zoned = |text: &String| Some(Time::from_seconds(text.parse::<Timestamp>().ok()?.as_second()));
    readings.iter().find_map(|text| zoned(text).or_else(|| date::parse(text))).or_else(|| parse_day(text))
}

/// The year must come first: `01/06/2026` is January to some and June to others.
fn parse_day(text: &str) -> Option<Time> {
    let [year, month, day] = text.split(['-', '/']).collect::<Vec<_>>()[..] else { return None };
    let day = civil::Date::new(year.parse().ok().filter(|_| year.len() == 4)?, month.parse().ok()?, day.parse().ok()?)
        .ok()?;
    Some(Time::from_seconds(TimeZone::UTC.to_timestamp(day.into()).ok()?.as_second()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn since(text: &str) -> Result<i64, BadView> {
        match View::of(&format!("df-since={text}")).unwrap()? {
            View::Since { date, .. } => Ok(date.seconds()),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn each_form_of_a_date_is_read() {
        for text in [
            "2026-06-01T00:00:00Z",
            "2026-06-01T02:00:00+02:00",
            "2026-06-01T02:00:00%2B02:00",
            "2026-06-01t00:00:00.25z",
            "2026-06-01",
            "2026/06/01",
            "2026%2F6%2F1",
            "Mon,%2001%20Jun%202026%2000:00:00%20GMT",
            "Mon,+01+Jun+2026+00:00:00+GMT",
            "1780272000",
        ] {
            assert_eq!(since(text), Ok(1_780_272_000), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_date_is_refused() {
        for text in [
            "",
            "01/06/2026",
            "1.6.2026",
            "26-06-01",
            "20260601",
            "2026",
            "1780272000000",
            "2026-06-01T08:00",
            "2026-13-01",
            "Tuesday",
        ] {
            assert_eq!(since(text), Err(BadView::Date), "{text}");
        }
    }

    #[test]
    fn a_view_reads_back_from_its_own_parameters() {
        let after = Some(ChangePosition { seq: 7, rank: 2, id: ItemId::named("a") });
        let since = View::Since { date: Time::from_seconds(1_780_272_000), after, sync: true };
        for view in [since, View::Sync, View::Archive(-3), View::Index, View::Item(255), View::Changes] {
            assert_eq!(View::of(&format!("feed=rss2&{view}")), Some(Ok(view)));
        }
        assert_eq!(View::of("df-index&df-sync"), Some(Err(BadView::Mixed)));
        assert_eq!(View::of("feed=rss2"), None);
    }
}
