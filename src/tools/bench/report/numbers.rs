//! Numbers as the reports write them.

pub fn size(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|(scale, _)| bytes >= *scale) {
        Some((scale, unit)) => format!("{:.1} {unit}", bytes / scale),
        None => format!("{bytes:.0} B"),
    }
}

pub fn percent(share: f64) -> String {
    // Adding zero turns -0 into 0.
    format!("{:.1}%", (share * 1000.0).round() / 10.0 + 0.0)
}

pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub fn span(seconds: f64) -> String {
    match seconds / 3600.0 {
        hours @ ..1.5 => format!("{:.0} min", hours * 60.0),
        hours @ ..48.0 => format!("{hours:.1} h"),
        hours => format!("{:.1} d", hours / 24.0),
    }
}

/// An average of counts has a decimal only where it needs one.
pub fn average(count: f64) -> String {
    format!("{count:.1}").trim_end_matches(".0").to_owned()
}
