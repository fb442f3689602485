//! `analyze`: from what was fetched to tables that SQL can compare. It starts over, in one transaction.

use http::HeaderMap;
use http::header::{CACHE_CONTROL, CONTENT_ENCODING, VARY};
use indicatif::ProgressBar;
use rusqlite::{OptionalExtension, Row, params};
use url::Url;

use super::summary::FeedSummary;
use super::text::tidy;
use super::{Database, Error, StepOutput, feeds, fetch, record};
use crate::core::codec::{self, Effort};
use crate::core::http::coding::Coding;
use crate::core::http::media::MediaType;
use crate::core::http::{IM, list};
use crate::core::page::{Link, Page, Rule};

/// Changes whenever `fetch` or `feeds` has stored something.
const FETCHED: &str = "
    (SELECT count(*) || ' ' || total(fetched_at) FROM fetch) || ' ' ||
    (SELECT count(*) || ' ' || total(fetched_at) || ' ' || count(again_status) FROM feed_fetch)";

pub fn run(database: &Database, progress: &ProgressBar) -> Result<StepOutput, Error> {
    database.require("fetch")?;
    let transaction = database.sql.unchecked_transaction()?;
    for table in ["page", "page_link", "page_anchor", "meta", "feed", "analysis"] {
        transaction.execute(&format!("DELETE FROM {table}"), [])?;
    }
    let sites = database.texts("SELECT site_url FROM fetch WHERE status = 200 AND error IS NULL ORDER BY site_url")?;
    progress.set_length(sites.len() as u64);
    for site in progress.wrap_iter(sites.iter()) {
        let Some((page, url)) = record::page(database, site)? else { continue };
        add_page(database, site, &page, &url)?;
        let query = "SELECT * FROM feed_fetch WHERE site_url = ? AND status = 200 AND error IS NULL";
        let feed = transaction.query_row(query, [site], |row| add_feed(database, row)).optional()?.flatten();
        if is_from_feed(site) {
            add_meta(database, site, &page, &feed.unwrap_or_default())?;
        }
    }
    transaction.execute(&format!("INSERT INTO analysis SELECT {FETCHED}"), [])?;
    transaction.commit()?;
    let summary = format!("{} pages and {} feeds analyzed", database.count("page")?, database.count("feed")?);
    Ok(StepOutput { summary, warnings: gaps(database)? })
}

/// What the analysis does not cover.
pub(super) fn gaps(database: &Database) -> Result<Vec<String>, Error> {
    let is_behind = !database.texts(&format!("SELECT fetched FROM analysis WHERE fetched != {FETCHED}"))?.is_empty();
    let behind = is_behind.then(|| "more was fetched since `deltafeed survey analyze`; run it again".to_owned());
    Ok([fetch::unfinished(database)?, feeds::unfinished(database)?, behind].into_iter().flatten().collect())
}

fn is_from_feed(site: &str) -> bool {
    site.ends_with('/')
}

fn add_page(database: &Database, site: &str, page: &Page, url: &Url) -> rusqlite::Result<()> {
    let [ours, parrot, first, same_host] = Rule::ALL.map(|rule| rule.pick(page, url).map(String::from));
    let row = params![site, url.as_str(), is_from_feed(site), title(page), ours, parrot, first, same_host];
    database.sql.execute("INSERT INTO page VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)?;

    let mut insert = database.sql.prepare_cached("INSERT INTO page_link VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for (at, link) in (0u32..).zip(&page.links) {
        let (url, is_feed) = (link.url.as_ref().map(Url::as_str), link.is_feed());
        let Link { in_head, rel, media_type, title, href, .. } = link;
        insert.execute(params![site, at, in_head, rel, media_type, title, href, url, is_feed])?;
    }
    let mut insert = database.sql.prepare_cached("INSERT INTO page_anchor VALUES (?, ?, ?, ?, ?)")?;
    for (at, anchor) in (0u32..).zip(&page.anchors) {
        insert.execute(params![site, at, anchor.href, anchor.url.as_ref().map(Url::as_str), anchor.text])?;
    }
    Ok(())
}

fn title(page: &Page) -> Option<String> {
    page.title.as_deref().and_then(tidy)
}

fn add_meta(database: &Database, site: &str, page: &Page, feed: &FeedSummary) -> rusqlite::Result<()> {
    let (title, description) = (title(page), page.description.as_deref().and_then(tidy));
    let is_item = title.as_ref().is_some_and(|title| feed.has_item_in(title));
    let row = params![site, title, description, feed.title, feed.description, is_item];
    database.sql.execute("INSERT INTO meta VALUES (?, ?, ?, ?, ?, ?)", row).map(drop)
}

/// `fetched` is a row of `feed_fetch`. `None` if its body is no feed.
fn add_feed(database: &Database, fetched: &Row<'_>) -> rusqlite::Result<Option<FeedSummary>> {
    let (first, again) = (record::headers(fetched, "headers")?, record::headers(fetched, "again_headers")?);
    let body: Vec<u8> = fetched.get("body")?;
    let Some(feed) = FeedSummary::read(&body, &MediaType::of(&first)) else { return Ok(None) };
    let coding = list::members(&first, &CONTENT_ENCODING).map(str::to_ascii_lowercase).find(|it| it != "identity");
    let gzipped = coding.is_none().then(|| codec::compress(&body, Coding::Gzip, Effort::Quick).ok()).flatten();
    let gzip_saves = gzipped.map_or(0, |gzipped| body.len().saturating_sub(gzipped.len()));
    // An error says nothing about validators.
    let again_status = fetched.get::<_, Option<u16>>("again_status")?.filter(|&status| status < 400);
    let deltas = again_status == Some(226) || [&first, &again].into_iter().any(offers_deltas);
    let max_age = list::members(&first, &CACHE_CONTROL)
        .find_map(|it| it.to_ascii_lowercase().strip_prefix("max-age=")?.parse::<u32>().ok());
    database.sql.execute(
        "INSERT OR IGNORE INTO feed VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            fetched.get::<_, String>("final_url")?,
            feed.items.len() as i64,
            coding,
            fetched.get::<_, i64>("wire_bytes")?,
            gzip_saves as i64,
            fetched.get::<_, Option<i64>>("again_wire_bytes")?.filter(|_| again_status.is_some()),
            again_status.map(|status| status == 304),
            deltas,
            feed.hints,
            max_age,
        ],
    )?;
    Ok(Some(feed))
}

/// A feed that has not changed has no delta to send, so its headers count as evidence too.
fn offers_deltas(headers: &HeaderMap) -> bool {
    list::contains(headers, &IM, "feed") || list::contains(headers, &VARY, "a-im")
}
