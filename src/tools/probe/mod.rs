//! The probe finds out from outside what a feed costs its subscribers, and why.

mod cost;
mod deltas;
mod fixes;
mod report;
mod responses;
mod session;

use http::HeaderMap;
use http::header::{ETAG, LAST_MODIFIED};
use url::Url;

pub use cost::{Assumed, Cost};
pub use deltas::{CacheEffect, Deltas, Support};
pub use fixes::Fix;
pub use report::{Churn, CodedSize, Hints, Measured, Report, Revalidation, Validators};

pub use crate::tools::discovery::Error;

use crate::core::feed::{Document, Format, Item, ParsedFeed};
use crate::core::http::coding::Coding;
use crate::core::http::{caching, date, link, text};
use crate::core::time::Time;
use crate::net::client::Resolve;
use crate::tools::client::{Answer, Client};
use crate::tools::discovery::{Finder, Found};
use session::{ProbedFeed, Session};

/// `url` is a feed or a page that names one. `resolve` is the client's. `progress` is told what each request is for.
pub async fn probe(
    client: &Client,
    resolve: &Resolve,
    url: &Url,
    now: Time,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Report, Error> {
    let finder = Finder { client, headers: session::accepting(&Coding::ALL.map(Coding::name)), progress };
    let Found { page, url: asked, answer, document, notes } = finder.find(url).await?;
    let first = ProbedFeed::new(answer, document);
    let mut session = Session::new(client, &first, progress);
    session.notes = notes;
    // Unconditional requests come last, since they are what servers throttle.
    let revalidated = session.revalidate(&first).await;
    let deltas = deltas::examine(&mut session, &first).await;
    let others = session.other_codings().await;
    let all = || std::iter::once(&first).chain(&others);
    let smallest = all().min_by_key(|each| each.answer.coded.len()).unwrap_or(&first);
    let (plain, compressed) = match (first.coding, all().find(|each| each.coding.is_none())) {
        (None, _) => (Some(revalidated), None),
        (Some(_), Some(plain)) => (Some(session.revalidate(plain).await), Some(revalidated)),
        (Some(_), None) => (None, Some(revalidated)),
    };

    let (headers, document) = (&first.answer.headers, &first.document);
    let parsed = document.parsed.as_ref().ok();
    let linked = |relation| link(&first.answer, parsed, relation);
    let size = |feed: &ProbedFeed| Some(CodedSize { coding: feed.coding?, bytes: feed.answer.coded.len() });
    let measured = Measured {
        format: parsed.map(|parsed| format_name(parsed.scope.format)),
        title: parsed.map(|parsed| crate::core::text::collapse(&parsed.title)),
        items: parsed.map(|parsed| parsed.items.len()),
        opaque: document.parsed.as_ref().err().map(ToString::to_string),
        complete: parsed.is_some_and(|parsed| parsed.complete),
        bytes: document.bytes.len(),
        codings: all().filter_map(size).collect(),
        etag: text(headers, &ETAG).map(str::to_owned),
        last_modified: text(headers, &LAST_MODIFIED).map(str::to_owned),
        plain,
        compressed,
        not_modified_bytes: session.not_modified_bytes,
        churn: session.churn(),
        difference: session.difference.take(),
        days_modified_after_items: days_modified_after_items(headers, document),
        deltas,
        hints: Hints {
            max_age: caching::lifetime(headers, now).map(|lifetime| lifetime.as_secs()),
            ttl: parsed.is_some_and(|parsed| parsed.own.ttl),
            update_period: parsed.is_some_and(|parsed| parsed.own.period),
            skips: parsed.is_some_and(|parsed| parsed.own.skips),
        },
        hub: parsed
            .and_then(|parsed| parsed.own.push.hubs.iter().find(|hub| !hub.is_empty()).cloned())
            .or_else(|| linked("hub")),
        archive: linked("prev-archive"),
        next_page: linked("next"),
        chain: smallest.answer.chain.as_deref().cloned(),
    };
    let model = cost::CostModel::new(smallest, &measured, &session.changed_items, now);
    let redirected_from = (asked != first.answer.url).then_some(asked);
    let fixes = fixes::ranked(&measured, &model, redirected_from.is_some());
    session.notes.extend(unused(resolve));
    Ok(Report {
        feed: first.answer.url.to_string(),
        page: page.map(String::from),
        redirected_from: redirected_from.map(String::from),
        connections: resolve.destinations(),
        cost: model.messages(),
        wire: model.wire(),
        chain_share: model.chain_share(),
        assumed: model.assumed,
        measured,
        fixes,
        notes: session.notes,
        requests: client.used().0,
    })
}

/// Points out each `--resolve` that no request matched.
pub fn unused(resolve: &Resolve) -> impl Iterator<Item = String> {
    let unused = resolve.entries().filter(|(_, is_used)| !is_used);
    unused.map(|(entry, _)| format!("--resolve {entry} was never used; check its host and port"))
}

fn format_name(format: Format) -> &'static str {
    match format {
        Format::Rss => "RSS",
        Format::Rdf => "RSS 1.0",
        Format::Atom => "Atom",
        Format::Json => "JSON Feed",
    }
}

/// Finds a link in the document, or else in a `Link` header (RFC 8288 §3).
fn link(answer: &Answer, parsed: Option<&ParsedFeed>, relation: &str) -> Option<String> {
    let in_header = || link::find(&answer.headers, relation);
    let target =
        parsed.and_then(|parsed| parsed.linked(relation)).filter(|target| !target.is_empty()).or_else(in_header)?;
    answer.url.join(target).ok().map(String::from)
}

fn days_modified_after_items(headers: &HeaderMap, document: &Document) -> Option<u64> {
    let newest = document.items().iter().filter_map(|item: &Item| item.updated.max(item.published)).max()?;
    Some(date::of(headers, &LAST_MODIFIED)?.since(newest).as_secs() / crate::core::time::DAY.as_secs())
}
