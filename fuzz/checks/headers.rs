//! The header parsers, and the keys made from requests.

use http::uri::{Authority, PathAndQuery};
use http::{HeaderMap, HeaderName, HeaderValue, Version};

use super::http::coding::Offer;
use super::http::conditions::Conditions;
use super::http::media::MediaType;
use super::http::range::{self, Selection};
use super::http::tag::EntityTag;
use super::http::{caching, date, hops, list, text};
use super::key::Key;
use super::time::Time;

/// The input is lines of `name:value`; `target` stands for the request's. Returns whether it made a key.
pub fn headers(input: &[u8]) -> bool {
    let mut headers = HeaderMap::new();
    for line in input.split(|&byte| byte == b'\n').take(100) {
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let name = parts.next().and_then(|name| HeaderName::from_bytes(name).ok());
        let value = parts.next().and_then(|value| HeaderValue::from_bytes(value.trim_ascii()).ok());
        if let Some((name, value)) = name.zip(value) {
            headers.append(name, value);
        }
    }
    for name in headers.keys() {
        list::members(&headers, name).for_each(member);
        text(&headers, name).into_iter().for_each(value);
    }
    let conditions = Conditions::of(&headers);
    assert!(conditions.tags.len() <= conditions.listed.min(16));
    assert!(!conditions.wants_delta || headers.contains_key("a-im"));
    assert!(Offer::of(&headers) == Offer::IDENTITY || headers.contains_key("accept-encoding"));
    assert!(!MediaType::of(&headers).essence.contains(';'));
    let now = Time::from_seconds(1_767_225_600);
    for span in [caching::lifetime(&headers, now), caching::retry_after(&headers, now)].into_iter().flatten() {
        assert!(now + span >= now);
    }
    forwarding(headers.clone());
    key(&headers).is_some()
}

fn member(member: &str) {
    assert!(list::weighted(member).1 <= 1000);
    if let Some(tag) = EntityTag::parse(member) {
        assert_eq!(tag.header().to_str().ok().and_then(EntityTag::parse), Some(tag));
    }
}

fn value(value: &str) {
    for length in [0, 1, 1000, usize::MAX] {
        if let Selection::Part(part) = range::select(value, length) {
            assert!(part.start < part.end && part.end <= length);
        }
    }
    if let Some(time) = date::parse(value) {
        assert_eq!(date::header(time).to_str().ok().and_then(date::parse), Some(time.max(Time(0))));
    }
}

fn forwarding(mut headers: HeaderMap) {
    let host = HeaderValue::from_static("blog.example");
    let peer = [192, 0, 2, 1].into();
    hops::forward(
        &mut headers,
        &hops::Hop { peer, trusted: false, scheme: "http", host: &host, version: Version::HTTP_11 },
    );
    assert!(!headers.keys().any(hops::is_hop_by_hop));
    assert_eq!(headers.iter().filter(|(name, _)| hops::is_forwarding(name)).count(), 3);
    assert_eq!(headers[hops::X_FORWARDED_FOR], "192.0.2.1");
    assert_eq!([&headers[hops::X_FORWARDED_HOST], &headers["host"]], [&host; 2]);
}

/// A key gives back just what it was made of, so two different requests never share one.
fn key(headers: &HeaderMap) -> Option<()> {
    let host = Authority::try_from(headers.get("host")?.as_bytes()).ok()?;
    let target = PathAndQuery::try_from(headers.get("target")?.as_bytes()).ok()?;
    target.as_str().strip_prefix('/')?;
    let tenant = headers.get(hops::X_FORWARDED_HOST);
    let plain = Key::new("https", host.as_str(), target.path(), target.query(), tenant);
    let names: Vec<HeaderName> = list::members(headers, &http::header::VARY).flat_map(str::parse).collect();
    let key = plain.varied(&names, headers);

    assert_eq!(key.url(), ("https", host.as_str(), target.to_string().as_str()));
    assert_eq!(key.varies_by(), names);
    assert!(names.is_empty() || key.unvaried() == plain);
    let mut expected: Vec<_> = tenant.iter().map(|value| (hops::X_FORWARDED_HOST, value.as_bytes().to_vec())).collect();
    for name in names.into_iter().filter(|name| headers.contains_key(name)) {
        let lines: Vec<_> = headers.get_all(&name).iter().map(HeaderValue::as_bytes).collect();
        expected.push((name, lines.join(&b", "[..])));
    }
    assert_eq!(key.headers().map(|(name, value)| (name, value.as_bytes().to_vec())).collect::<Vec<_>>(), expected);
    assert!(!key.to_string().contains('\n'));
    Some(())
}
