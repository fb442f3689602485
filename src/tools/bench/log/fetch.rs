//! Fetches the costliest feeds, when asked to, and measures what a log cannot show.

use std::cmp::Reverse;
use std::collections::HashMap;

use http::header::{ACCEPT_ENCODING, ETAG, LAST_MODIFIED};
use http::{HeaderMap, HeaderValue, StatusCode};
use indicatif::ProgressBar;
use url::Url;

use super::collect::Log;
use super::coverage::Period;
use super::predict::{Shares, WINDOW, WORDPRESS_HINTS};
use super::target::Address;
use super::traffic::Traffic;
use crate::core::codec::{self, Effort};
use crate::core::feed::{self, Document, Item};
use crate::core::history;
use crate::core::http::caching;
use crate::core::http::coding::Coding;
use crate::core::http::media::MediaType;
use crate::core::time::Time;
use crate::runtime::clock::Clock;
use crate::tools::client::{AddressGuard, Answer, Client, RateLimit, WebError};

const MAX_FETCHES: usize = 10;
/// How many deltas and windows are made of each feed.
const MAX_VERSIONS: usize = 10;

/// What one download shows of a feed.
pub struct Sample {
    pub plain_size: u32,
    pub shares: Shares,
    /// The items' dates, oldest first.
    pub posts: Vec<Time>,
    /// The publisher says how often to poll, so the proxy would not.
    pub has_own_hints: bool,
    pub has_validators: bool,
}

#[derive(Default)]
pub struct Fetched {
    pub samples: HashMap<u64, Sample>,
    /// Why each of the others gave no sample.
    pub failures: Vec<String>,
}

/// Only the scheme, host and port of `site` are used. No URL is fetched that may hold a secret.
pub async fn fetch(site: &Url, log: &Log, traffic: &Traffic, progress: &ProgressBar) -> Result<Fetched, WebError> {
    let client = Client::new(AddressGuard::new([site], false), RateLimit::POLITE, Clock::System)?;
    let public = traffic.feeds.iter().filter(|row| row.is_public && row.size > 0 && !row.missing);
    let mut wanted: Vec<_> = public.filter_map(|row| Some((row, row.address.as_ref()?))).collect();
    // A log's only host may have another name than the one that was typed, as `www.` or an address.
    if wanted.windows(2).any(|pair| pair[0].1.host != pair[1].1.host) {
        wanted.retain(|(_, address)| address.host.is_empty() || Some(&*address.host) == site.host_str());
    }
    wanted.truncate(MAX_FETCHES);
    progress.set_length(wanted.len() as u64);

    let mut fetched = Fetched::default();
    if wanted.is_empty() {
        fetched.failures.push("none of the costliest feeds is a public one of that host".to_owned());
    }
    for (row, address) in wanted {
        match download(&client, site, address, log.period).await {
            Ok(sample) => drop(fetched.samples.insert(row.id, sample)),
            Err(cause) => fetched.failures.push(format!("{}: {cause}", row.url)),
        }
        progress.inc(1);
    }
    Ok(fetched)
}

async fn download(client: &Client, site: &Url, address: &Address, period: Period) -> Result<Sample, String> {
    // The parts are set one by one, since joining would let a logged `//host/` choose the server.
    let (mut url, (path, query)) = (site.clone(), address.path_and_query());
    url.set_path(path);
    url.set_query(query);
    let headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("gzip"))]);
    // A redirect may have led to a URL with a token, so the error's own URL is left out.
    let cause = |error| match error {
        WebError::Failed { cause, .. } => cause,
        WebError::Busy { .. } | WebError::BackingOff { .. } => "the site asks for a pause".to_owned(),
        WebError::Tls(cause) => cause.to_string(),
    };
    let answer = client.get(&url, &headers).await.map_err(cause)?;
    if answer.status != StatusCode::OK {
        return Err(format!("the site answers {}", answer.status));
    }
    let ignore = if address.is_like_wordpress() { WORDPRESS_HINTS.map(String::from).to_vec() } else { Vec::new() };
    let document = Document::split(answer.body().map_err(cause)?, MediaType::of(&answer.headers), &ignore);
    Ok(measure(&answer, &document.map_err(|why| why.to_string())?, period))
}

fn compressed(plain: &[u8], coding: Coding) -> f64 {
    let effort = if plain.len() <= codec::STRONG_LIMIT { Effort::Strong } else { Effort::Quick };
    codec::compress(plain, coding, effort).map_or(plain.len(), |coded| coded.len().min(plain.len())) as f64
}

fn measure(answer: &Answer, document: &Document, period: Period) -> Sample {
    let (plain, gzip) = (document.bytes.len() as f64, compressed(&document.bytes, Coding::Gzip));
    let mut shares = Shares {
        origin: answer.coded.len() as f64 / plain,
        gzip: gzip / plain,
        brotli: compressed(&document.bytes, Coding::Brotli) / plain,
        delta: 1.0,
        window: 1.0,
        plain_window: 1.0,
    };
    let parsed = document.parsed.as_ref().ok();
    if caching::has(&answer.headers, "no-transform") {
        (shares.gzip, shares.brotli) = (shares.origin, shares.origin);
    } else if let Some(parsed) = parsed.filter(|parsed| !parsed.complete && !parsed.items.is_empty()) {
        let mut newest_first: Vec<usize> = (0..parsed.items.len()).collect();
        newest_first.sort_by_key(|&at| Reverse(parsed.items[at].date()));
        // Both are shares of the whole feed: compressed, and plain.
        let shares_of = |kept: &[usize]| {
            let mut keep = vec![false; parsed.items.len()];
            kept.iter().for_each(|&at| keep[at] = true);
            let part = feed::assemble(document, parsed, &keep, &[]);
            ((compressed(&part, Coding::Gzip) / gzip).min(1.0), part.len() as f64 / plain)
        };
        let latest = newest_first.chunks(1).take(MAX_VERSIONS);
        shares.delta = latest.clone().map(|item| shares_of(item).0).sum::<f64>() / latest.len() as f64;

        let now = Clock::System.now().max(Time::from_seconds(period.last.into()));
        // Posts differ much in length, so the window is measured as it stood at several times in the log's period.
        if let Some((_, count)) = history::first_window(document, WINDOW, now) {
            (shares.window, shares.plain_window) = (0.0, 0.0);
            for time in period.evenly(MAX_VERSIONS as u32) {
                let later = newest_first.partition_point(|&at| parsed.items[at].date() > Some(time));
                let start = later.min(newest_first.len().saturating_sub(count));
                let (window, plain_window) = shares_of(&newest_first[start..(start + count).min(newest_first.len())]);
                shares.window += window / MAX_VERSIONS as f64;
                shares.plain_window += plain_window / MAX_VERSIONS as f64;
            }
        }
    }
    let mut posts: Vec<Time> = document.items().iter().filter_map(Item::date).collect();
    posts.sort_unstable();
    Sample {
        plain_size: plain as u32,
        shares,
        posts,
        has_own_hints: caching::lifetime(&answer.headers, Time(0)).is_some()
            || parsed.is_some_and(|parsed| parsed.own.states_interval),
        has_validators: answer.headers.contains_key(ETAG) || answer.headers.contains_key(LAST_MODIFIED),
    }
}
