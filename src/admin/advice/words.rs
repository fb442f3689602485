//! Formats numbers and assumptions for the sentences of the advice.

use std::time::Duration;

use crate::core::time::DAY;

const NUMBERS: [&str; 10] = ["no", "a", "two", "three", "four", "five", "six", "seven", "eight", "nine"];

/// Spells out a duration, rounded down: "a year", "three months", "12 days".
pub fn duration(duration: Duration) -> String {
    let days = duration.as_secs() / DAY.as_secs();
    let (count, unit) = match days {
        365.. => (days / 365, "year"),
        60.. => (days / 30, "month"),
        _ => (days, "day"),
    };
    let number = NUMBERS.get(count as usize).map_or_else(|| count.to_string(), |&word| word.to_owned());
    format!("{number} {unit}{}", if count == 1 { "" } else { "s" })
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Returns the share of readers that do `what`, and a clause that says where that figure comes from.
pub fn obedience(seen: Option<f64>, what: &str) -> (f64, String) {
    match seen {
        Some(share) => {
            (share, format!("{} of polls come from readers that {what}, as seen on this site", percent(share)))
        }
        None => (1.0, format!("all readers {what}, which many don't")),
    }
}

pub fn assumption(clause: &str, observed: Duration) -> String {
    format!("Assumes that {clause}. Scaled to 30 days from the traffic of {}.", duration(observed))
}
