//! Logs with a JSON object on each line: Caddy's, which has the headers of both messages, and deltafeed's.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Format, Request, own_facts, unix_seconds};
use crate::core::http::media::MediaType;
use crate::tools::bench::log::poll::Facts;

/// A string that is borrowed unless it has escapes.
#[derive(Default, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The members of both formats, so that a line is parsed once.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Line<'a> {
    status: u16,
    #[serde(borrow, alias = "time")]
    ts: &'a RawValue,
    #[serde(alias = "body")]
    size: u64,

    request: Option<CaddyRequest<'a>>,
    user_id: Option<Text<'a>>,
    #[serde(default)]
    resp_headers: ResponseHeaders<'a>,

    address: Option<Text<'a>>,
    method: Option<Text<'a>>,
    host: Option<Text<'a>>,
    target: Option<Text<'a>>,
    agent: Option<Text<'a>>,
    outcome: Option<Text<'a>>,
    reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct CaddyRequest<'a> {
    client_ip: Option<Text<'a>>,
    remote_ip: Option<Text<'a>>,
    /// Before Caddy 2.5: the address with its port.
    remote_addr: Option<Text<'a>>,
    method: Text<'a>,
    host: Text<'a>,
    uri: Text<'a>,
    /// An operator may have filtered them out.
    headers: Option<RequestHeaders<'a>>,
    tls: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct RequestHeaders<'a> {
    #[serde(rename = "User-Agent")]
    user_agent: Vec<Text<'a>>,
    #[serde(rename = "Accept-Encoding")]
    accept_encoding: Vec<Text<'a>>,
    #[serde(rename = "X-Forwarded-For")]
    forwarded_for: Vec<Text<'a>>,
    #[serde(rename = "A-Im")]
    a_im: Vec<Text<'a>>,
    #[serde(rename = "If-None-Match")]
    if_none_match: Option<&'a RawValue>,
    #[serde(rename = "If-Modified-Since")]
    if_modified_since: Option<&'a RawValue>,
    #[serde(rename = "Authorization")]
    authorization: Option<&'a RawValue>,
    #[serde(rename = "Cookie")]
    cookie: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ResponseHeaders<'a> {
    #[serde(rename = "Content-Type")]
    content_type: Vec<Text<'a>>,
    #[serde(rename = "Content-Encoding")]
    content_encoding: Vec<Text<'a>>,
    #[serde(rename = "Cache-Control")]
    cache_control: Vec<Text<'a>>,
    #[serde(rename = "Expires")]
    expires: Option<&'a RawValue>,
}

pub fn parse(text: &str) -> Option<Request<'_>> {
    let line: Line<'_> = serde_json::from_str(text).ok()?;
    let (time, status, size) = (seconds(line.ts)?, line.status, line.size);
    let Some(request) = line.request else {
        return Some(Request {
            format: Format::Deltafeed,
            time,
            client: line.address.unwrap_or_default().0,
            host: line.host.unwrap_or_default().0,
            method: line.method?.0,
            target: line.target?.0,
            status,
            size,
            agent: line.agent.unwrap_or_default().0,
            facts: own_facts(&line.outcome?.0, &line.reason.unwrap_or_default().0)?,
        });
    };

    let mut facts = line.resp_headers.facts() | request.headers.as_ref().map_or(Facts::empty(), RequestHeaders::facts);
    facts.set(Facts::PLAIN_HTTP, request.tls.is_none());
    if line.user_id.is_some_and(|user| !user.0.is_empty()) {
        facts |= Facts::LOGIN;
    }
    let headers = request.headers.unwrap_or_default();
    let without_port = |Text(address)| Some(Text(address.rsplit_once(':')?.0.to_owned().into()));
    let peer = request.client_ip.or(request.remote_ip).or_else(|| request.remote_addr.and_then(without_port));
    Some(Request {
        format: Format::Caddy,
        time,
        client: headers.forwarded_for.into_iter().next().or(peer).unwrap_or_default().0,
        host: request.host.0,
        method: request.method.0,
        target: request.uri.0,
        status,
        size,
        agent: headers.user_agent.into_iter().next().unwrap_or_default().0,
        facts,
    })
}

fn mentions(values: &[Text<'_>], word: &str) -> bool {
    values.iter().any(|value| value.0.contains(word))
}

impl RequestHeaders<'_> {
    fn facts(&self) -> Facts {
        let mut facts = Facts::HEADERS;
        facts.set(Facts::VALIDATOR, self.if_none_match.is_some() || self.if_modified_since.is_some());
        facts.set(Facts::ASKS_DELTA, mentions(&self.a_im, "feed"));
        facts.set(Facts::ACCEPTS_GZIP, mentions(&self.accept_encoding, "gzip"));
        facts.set(Facts::ACCEPTS_BROTLI, mentions(&self.accept_encoding, "br"));
        facts.set(Facts::LOGIN, self.authorization.is_some() || self.cookie.is_some());
        facts
    }
}

impl ResponseHeaders<'_> {
    fn facts(&self) -> Facts {
        let mut facts = Facts::empty();
        if let Some(media) = self.content_type.first().map(|value| MediaType::parse(&value.0)) {
            // Sitemaps and much else are plain XML too.
            let is_xml = media.essence.ends_with("/xml");
            facts.set(Facts::FEED_TYPE, media.suggests_feed() && !is_xml);
            facts.set(Facts::XML, is_xml);
            facts.set(Facts::PAGE_TYPE, media.essence == "text/html");
            facts.set(Facts::OTHER_TYPE, !media.may_be_feed());
            facts |= if self.content_encoding.is_empty() { Facts::UNCOMPRESSED } else { Facts::COMPRESSED };
        }
        let has_lifetime = ["max-age", "s-maxage", "no-cache"].iter().any(|word| mentions(&self.cache_control, word));
        facts.set(Facts::OWN_LIFETIME, has_lifetime || self.expires.is_some());
        facts
    }
}

/// Reads the forms of Caddy's `time_format` that name an instant: Unix time in any unit, and RFC 3339.
fn seconds(time: &RawValue) -> Option<u32> {
    let Ok(mut number) = time.get().parse::<f64>() else {
        return unix_seconds(time.get().trim_matches('"').parse::<Timestamp>().ok()?);
    };
    while number.is_finite() && number > f64::from(u32::MAX) {
        number /= 1000.0;
    }
    (0.0..=f64::from(u32::MAX)).contains(&number).then_some(number as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_caddys_forms_of_time_gives_the_same_second() {
        let line = |time| {
            let request = r#"{"remote_addr":"[::1]:5","method":"GET","host":"a","uri":"/?a=1\u0026b"}"#;
            format!(r#"{{"ts":{time},"request":{request},"size":1,"status":200}}"#)
        };
        for time in ["1700000000.5", "1700000000500.1", "1700000000500000000", "\"2023-11-14T23:13:20.5+0100\""] {
            let line = line(time);
            let request = parse(&line).unwrap();
            assert_eq!((request.time, &*request.client, &*request.target), (1_700_000_000, "[::1]", "/?a=1&b"));
        }
        for time in ["-1", "1e999", "null", "\"noon\""] {
            assert_eq!(parse(&line(time)), None, "{time}");
        }
    }
}
