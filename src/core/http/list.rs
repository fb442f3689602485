//! Comma-separated header values (RFC 9110 §5.6.1).

use http::{HeaderMap, HeaderName};

/// The members of a list, over all of the header's lines.
pub fn members<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    headers.get_all(name).into_iter().flat_map(|line| {
        // One member in another encoding must not hide its neighbours, such as `private`.
        split(line.as_bytes()).filter_map(|member| str::from_utf8(member).ok())
    })
}

pub fn contains(headers: &HeaderMap, name: &HeaderName, token: &str) -> bool {
    members(headers, name).any(|member| member.eq_ignore_ascii_case(token))
}

/// Splits at the commas that stand outside quotes.
fn split(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    // A stray quote must not hide the members after it.
    let paired = line.iter().filter(|byte| **byte == b'"').count().is_multiple_of(2);
    let mut quoted = false;
    line.split(move |&byte| {
        quoted ^= paired && byte == b'"';
        byte == b',' && !quoted
    })
    .map(<[u8]>::trim_ascii)
    .filter(|member| !member.is_empty())
}

/// A member's token and its q-value (RFC 9110 §12.4.2) in thousandths. An unreadable q-value counts as zero.
pub fn weighted(member: &str) -> (&str, u16) {
    let mut parts = member.split(';');
    let token = parts.next().unwrap_or_default().trim();
    let weight = parts
        .filter_map(|parameter| parameter.split_once('='))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case("q"))
        .map_or(1000, |(_, q)| q.trim().parse::<f32>().map_or(0, |q| (q.clamp(0.0, 1.0) * 1000.0).round() as u16));
    (token, weight)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_in_quotes_does_not_split() {
        let found: Vec<_> = split(br#" a ,, "b,c", d="e,f" "#).collect();
        assert_eq!(found, [&b"a"[..], br#""b,c""#, br#"d="e,f""#]);
    }

    #[test]
    fn a_stray_quote_hides_nothing() {
        assert_eq!(split(br#"max-age="5, private"#).last(), Some(&b"private"[..]));
    }

    #[test]
    fn weights_are_read_in_any_spelling() {
        assert_eq!(weighted("gzip"), ("gzip", 1000));
        assert_eq!(weighted("gzip ; Q = 0.25"), ("gzip", 250));
        assert_eq!(weighted("gzip;q=nan"), ("gzip", 0));
        assert_eq!(weighted("gzip;q=7"), ("gzip", 1000));
    }
}
