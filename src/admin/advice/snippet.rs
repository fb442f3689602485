//! Lines of configuration to paste.

use percent_encoding::percent_decode_str;

use super::context::UpstreamRef;
use crate::core::policy::key::Key;
use crate::core::policy::redact;

/// Returns a TOML table that sets `keys` for one feed, or the reason why there can be none.
pub fn for_feed(key: &Key, place: UpstreamRef<'_>, keys: &str) -> Result<String, &'static str> {
    let (_, _, target) = key.url();
    if redact::target(target) != target {
        return Err("No rule is shown, since the feed's address may hold a secret");
    }
    // Patterns are percent-decoded too, so there is no way to write a literal `*`.
    if percent_decode_str(target).any(|byte| byte == b'*') {
        return Err("No rule is shown, since the `*` in the feed's address would match others too");
    }
    Ok(table(place, target, keys))
}

pub fn table(UpstreamRef { index, upstream }: UpstreamRef<'_>, path: &str, keys: &str) -> String {
    let (number, scheme, authority) = (index + 1, &upstream.scheme, &upstream.authority);
    format!(
        "# At the end of upstream number {number} ({scheme}://{authority}). It applies to all hosts there.\n\
         [[upstream.feed]]\npath = {}\n{keys}\n",
        string(path)
    )
}

pub fn string(text: &str) -> String {
    toml::Value::from(text).to_string()
}
