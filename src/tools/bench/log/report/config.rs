//! The configuration that the report recommends.

use crate::core::time::DAY;
use crate::tools::bench::log::collect::Log;
use crate::tools::bench::log::predict::{DORMANT_INTERVAL, Remedies, WINDOW, WORDPRESS_HINTS};
use crate::tools::bench::log::target::Address;
use crate::tools::bench::log::traffic::Traffic;

pub fn write(chosen: Remedies, log: &Log, traffic: &Traffic) -> String {
    let days = |span: std::time::Duration| span.as_secs() / DAY.as_secs();
    let mut lines = vec!["[[upstream]]".to_owned(), "url = \"http://127.0.0.1:9000\"  # your site".to_owned()];
    if chosen.contains(Remedies::THROTTLE) {
        lines.push("throttle = \"on\"  # \"dry-run\" only counts what it would refuse".to_owned());
    }
    if chosen.contains(Remedies::HINTS) {
        lines.push("hints = \"adaptive\"".to_owned());
        if traffic.feeds.iter().filter_map(|row| row.address.as_ref()).any(Address::is_like_wordpress) {
            lines.push(format!("ignore = {WORDPRESS_HINTS:?}  # WordPress's own hints would win"));
        }
    }
    if chosen.contains(Remedies::DORMANT) {
        lines.push(format!("max_interval = \"{}d\"\ndormant_after = \"1y\"", days(DORMANT_INTERVAL)));
    }
    if chosen.contains(Remedies::WINDOW) {
        lines.push(format!(
            "window = \"{}d\"  # once deltafeed has run for a few weeks\nwindow_items = {}",
            days(WINDOW.span),
            WINDOW.items
        ));
    }
    for row in traffic.feeds.iter().filter(|row| row.missing && row.is_public) {
        if let Some(address) = row.address.as_ref().filter(|address| can_be_rule(address, log)) {
            // A 410 makes readers unsubscribe, and a log cannot tell an ended feed from a broken one.
            lines.push(format!(
                "\n# Readers still poll this missing feed. If it has ended for good:\n\
                 # [[upstream.feed]]\n# path = {}\n# gone = true",
                toml::Value::from(&*address.target)
            ));
        }
    }
    lines.join("\n") + "\n"
}

/// A rule applies to every host, and to every query unless it has one, so it must match no other feed. In a path, `%2A`
/// is a wildcard too, and `$` may start a variable.
fn can_be_rule(address: &Address, log: &Log) -> bool {
    let is_matched = |other: &&Address| other.target == address.target || other.path_and_query().0 == &*address.target;
    let matched = log.addresses.values().map(|(other, _)| other).filter(is_matched).count();
    matched == 1 && !log.overflow.addresses && !address.target.contains(['%', '$'])
}
