//! The combined and common log formats, with what nginx, Apache and deltafeed put before and after them.
//!
//! ```text
//! [host[:port]] client ident user [time] "request" status size ["referer" "agent" [more]]
//! ```

use std::net::IpAddr;

use jiff::Timestamp;

use super::{Format, Request, own_facts, unix_seconds};
use crate::tools::bench::log::poll::Facts;

pub fn parse(line: &str) -> Option<Request<'_>> {
    // A user's name may hold spaces and brackets, but a quote in it is escaped.
    let time_end = memchr::memchr_iter(b'"', line.as_bytes()).find(|&at| line[..at].ends_with("] "))? - 2;
    let (start, time) = line[..time_end].rsplit_once('[')?;
    let (host, mut client, user) = names(start)?;
    let (request, rest) = quoted(&line[time_end + 2..])?;
    let (status, rest) = word(rest);
    let (size, mut rest) = word(rest);

    let (mut fields, mut format, mut facts) = ([""; 3], Format::Combined, Facts::empty());
    for field in &mut fields {
        if rest.starts_with('"') {
            (*field, rest) = quoted(rest)?;
        }
    }
    let ([_referer, agent, third], (outcome, reason)) = (fields, word(rest));
    let mut host = host;
    if let Some(own) = own_facts(outcome, reason) {
        (format, facts, host) = (Format::Deltafeed, own, third);
    } else if third.split(',').next().is_some_and(is_address) {
        client = third;
    }
    facts.set(Facts::LOGIN, user != "-");
    facts.set(Facts::PLAIN_HTTP, host.ends_with(":80"));

    // What is no HTTP request, such as a TLS handshake at a plain port, is logged too. It gets no target.
    let (method, target) = word(request);
    Some(Request {
        format,
        time: seconds(time)?,
        client: client.into(),
        host: unless_dash(host).into(),
        method: method.into(),
        target: word(target).0.into(),
        status: status.parse().ok().filter(|status| *status < 1000)?,
        size: if size == "-" { 0 } else { size.parse().ok()? },
        agent: unless_dash(agent).into(),
        facts,
    })
}

/// Returns the virtual host, the client and the first word of the user, from what stands before the time.
fn names(start: &str) -> Option<(&str, &str, &str)> {
    let mut words = start.split_ascii_whitespace();
    let (first, second, third) = (words.next()?, words.next()?, words.next()?);
    let Some(fourth) = words.next().filter(|_| second != "-") else { return Some(("", first, third)) };
    // Behind a proxy, some put all of `X-Forwarded-For` in the client's place.
    if let Some(client) = first.strip_suffix(',') {
        return Some(("", client, words.last().unwrap_or(fourth)));
    }
    Some(if third == "-" { (first, second, fourth) } else { ("", first, third) })
}

fn word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    (word, rest.trim_ascii_start())
}

/// Splits off a field in quotes. nginx writes a quote within it as `\x22`, and Apache as `\"`.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('"')?;
    let is_escaped = |at: usize| text[..at].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1;
    let end = memchr::memchr_iter(b'"', text.as_bytes()).find(|&at| !is_escaped(at))?;
    Some((&text[..end], text[end + 1..].trim_ascii_start()))
}

fn is_address(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok()
}

fn unless_dash(field: &str) -> &str {
    if field == "-" { "" } else { field }
}

/// Reads `$time_local` or `$time_iso8601`.
fn seconds(text: &str) -> Option<u32> {
    unix_seconds(Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", text).or_else(|_| text.parse()).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIDDLE: &str = r#"[02/Jan/1970:01:00:07 +0100] "GET /feed?a=b HTTP/1.1" 200 512"#;

    #[test]
    fn the_host_and_the_client_are_found_in_each_layout() {
        for (before, after, host, client, agent, facts) in [
            ("192.0.2.1 - -", "", "", "192.0.2.1", "", Facts::empty()),
            ("2001:db8::1 - -", r#" "-" "A/1 (b)""#, "", "2001:db8::1", "A/1 (b)", Facts::empty()),
            ("a.example:80 192.0.2.1 - -", r#" "-" "-""#, "a.example:80", "192.0.2.1", "", Facts::PLAIN_HTTP),
            ("a.example 192.0.2.1 - Jo [x] Bo", r#" "-" "A""#, "a.example", "192.0.2.1", "A", Facts::LOGIN),
            ("home.example - Jo Bo", r#" "-" "A \"b\" \\""#, "", "home.example", r#"A \"b\" \\"#, Facts::LOGIN),
            ("192.0.2.1, 10.0.0.1 - -", r#" "-" "A""#, "", "192.0.2.1", "A", Facts::empty()),
            ("10.0.0.1 - -", r#" "-" "A" "192.0.2.1, 10.0.0.2""#, "", "192.0.2.1, 10.0.0.2", "A", Facts::empty()),
            ("192.0.2.1 - -", r#" "-" "A" "-" rt=0.1"#, "", "192.0.2.1", "A", Facts::empty()),
            ("::1 - -", r#" "-" "A" "a.example" whole -"#, "a.example", "::1", "A", Facts::PROXIED | Facts::FEED_TYPE),
        ] {
            let line = format!("{before} {MIDDLE}{after}");
            let it = parse(&line).unwrap();
            assert_eq!((&*it.host, &*it.client, &*it.agent, it.facts), (host, client, agent, facts), "{line}");
            assert_eq!((it.time, &*it.target, it.status, it.size), (86_407, "/feed?a=b", 200, 512), "{line}");
        }
    }

    #[test]
    fn a_line_that_is_cut_inside_a_field_is_refused_and_none_panics() {
        let line = format!(r#"é.example 192.0.2.1 - é {MIDDLE} "é" "é""#);
        let accepted: Vec<_> = line.char_indices().filter_map(|(at, _)| parse(&line[..at])).collect();
        // Cut in or after the size, or after the referer, it is a line of the common format.
        assert_eq!(accepted.iter().map(|it| it.size).collect::<Vec<_>>(), [5, 51, 512, 512, 512, 512]);
    }
}
