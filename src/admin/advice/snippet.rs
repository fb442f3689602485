//! Lines of configuration to paste.

use percent_encoding::percent_decode_str;

use super::context::UpstreamRef;
use crate::config::quote;
use crate::core::http::host::{bare_host, canonical_name};
use crate::core::policy::key::Key;
use crate::core::policy::redact;

/// Returns a TOML table that sets `keys` for one feed, or the reason why there can be none.
pub fn for_feed(key: &Key, place: UpstreamRef<'_>, keys: &str) -> Result<String, &'static str> {
    let (_, host, target) = key.url();
    if redact::target(target) != target {
        return Err("No rule is shown, since the feed's address may hold a secret");
    }
    // Patterns are percent-decoded too, so there is no way to write a literal `*`.
    if percent_decode_str(target).any(|byte| byte == b'*') {
        return Err("No rule is shown, since the `*` in the feed's address would match others too");
    }
    let host = bare_host(host);
    if canonical_name(host).as_deref() != Ok(host) {
        return Err("No rule is shown, since the feed's host is not a name that a rule can have");
    }
    Ok(format!(
        "# At the end of {}.\n[[upstream.feed]]\nhost = {}\npath = {}\n{keys}\n",
        name(place),
        quote(host),
        quote(target)
    ))
}

/// Returns a TOML table that sets `keys` for every feed of an upstream.
pub fn for_upstream(place: UpstreamRef<'_>, keys: &str) -> String {
    format!(
        "# At the end of {}. It applies to all hosts there.\n[[upstream.feed]]\npath = \"*\"\n{keys}\n",
        name(place)
    )
}

fn name(UpstreamRef { upstream, place, .. }: UpstreamRef<'_>) -> String {
    let place = place.map_or_else(|| "the upstream".to_owned(), ToString::to_string);
    format!("{place} ({})", upstream.name())
}
