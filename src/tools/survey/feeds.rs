//! `feeds`: the feed that our rule picks on each page, and then the same again with its validators.

use http::header::{ACCEPT, DATE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, HeaderValue};
use indicatif::ProgressBar;
use rusqlite::{OptionalExtension, Row, params};
use url::Url;

use super::crawler::{Crawler, Network};
use super::record::{self, BODY_LIMIT, Record};
use super::{Database, Error, StepOutput, fetch};
use crate::core::http::A_IM;
use crate::core::page::Rule;
use crate::tools::client::web_address;

const FEEDS: HeaderValue =
    HeaderValue::from_static("application/rss+xml, application/atom+xml, application/feed+json, */*;q=0.5");

/// The rows that still lack their second answer.
const NOT_REVALIDATED: &str =
    "feed_fetch WHERE status = 200 AND error IS NULL AND again_status IS NULL AND again_error IS NULL";

pub async fn run(database: &Database, network: &Network, progress: &ProgressBar) -> Result<StepOutput, Error> {
    database.require("fetch")?;
    let jobs = pending(database)?;
    progress.set_position((database.count("feed_fetch")? - database.count(NOT_REVALIDATED)?).cast_unsigned());
    let visit = async |crawler: &Crawler<'_>, url: &Url, site: &String| {
        ask(database, crawler, url, site).await?;
        revalidate(database, crawler, site).await
    };
    let left = Crawler::crawl(database, network, jobs, progress, visit).await?;
    let summary = format!(
        "{} feeds fetched: {} gave 200, {} of them then 304; {} failed",
        database.count("feed_fetch")?,
        database.count("feed_fetch WHERE status = 200 AND error IS NULL")?,
        database.count("feed_fetch WHERE again_status = 304")?,
        database.count("feed_fetch WHERE error IS NOT NULL")?,
    );
    Ok(StepOutput { summary, warnings: fetch::unfinished(database)?.into_iter().chain(left).collect() })
}

/// Each feed that there is something left to ask of, and its site.
fn pending(database: &Database) -> Result<Vec<(Url, String)>, Error> {
    let query = format!(
        "SELECT site_url FROM fetch WHERE status = 200 AND error IS NULL
         AND site_url NOT IN (SELECT site_url FROM feed_fetch EXCEPT SELECT site_url FROM {NOT_REVALIDATED})
         ORDER BY site_url"
    );
    let mut jobs = Vec::new();
    for site in database.texts(&query)? {
        let picked = record::page(database, &site)?.and_then(|(page, url)| Rule::Ours.pick(&page, &url));
        jobs.extend(picked.map(|url| (url, site)));
    }
    Ok(jobs)
}

/// Makes the first, unconditional request, unless its response is stored.
async fn ask(database: &Database, crawler: &Crawler<'_>, url: &Url, site: &str) -> Result<(), Error> {
    // Pages that share a feed share its answers.
    database.sql.execute(
        "INSERT OR IGNORE INTO feed_fetch
         SELECT ?, feed_url, fetched_at, status, final_url, error, headers, wire_bytes, is_cut,
                again_status, again_error, again_headers, again_wire_bytes, body
         FROM feed_fetch WHERE feed_url = ? AND error IS NULL AND status = 200 AND again_error IS NULL LIMIT 1",
        [site, url.as_str()],
    )?;
    if database.sql.prepare_cached("SELECT 1 FROM feed_fetch WHERE site_url = ?")?.exists([site])? {
        return Ok(());
    }
    let record = Record::of(match web_address(url.as_str(), None) {
        Ok(url) => crawler.get(&url, HeaderMap::from_iter([(ACCEPT, FEEDS)]), BODY_LIMIT).await,
        Err(cause) => Err(Error::Site(None, cause)),
    })?;
    let transaction = database.sql.unchecked_transaction()?;
    record.insert(database, "feed_fetch", site)?;
    transaction.execute("UPDATE feed_fetch SET feed_url = ? WHERE site_url = ?", [url.as_str(), site])?;
    Ok(transaction.commit()?)
}

async fn revalidate(database: &Database, crawler: &Crawler<'_>, site: &str) -> Result<(), Error> {
    let query = format!("SELECT final_url, headers FROM {NOT_REVALIDATED} AND site_url = ?");
    let read = |row: &Row<'_>| Ok((row.get::<_, String>("final_url")?, record::headers(row, "headers")?));
    let first = database.sql.query_row(&query, [site], read).optional()?;
    let Some((Ok(url), first)) = first.map(|(url, headers)| (Url::parse(&url), headers)) else { return Ok(()) };
    let mut headers = HeaderMap::from_iter([(ACCEPT, FEEDS), (A_IM, HeaderValue::from_static("feed"))]);
    // Some servers that give no validator still go by a date.
    let undated = first.get(DATE).filter(|_| !first.contains_key(ETAG));
    headers.extend(first.get(LAST_MODIFIED).or(undated).map(|date| (IF_MODIFIED_SINCE, date.clone())));
    headers.extend(first.get(ETAG).map(|tag| (IF_NONE_MATCH, tag.clone())));
    let again = Record::of(crawler.get(&url, headers, BODY_LIMIT).await)?;
    database.sql.execute(
        "UPDATE feed_fetch SET again_status = ?, again_error = ?, again_headers = ?, again_wire_bytes = ?
         WHERE site_url = ?",
        params![again.status, again.error, again.headers, again.wire_bytes, site],
    )?;
    Ok(())
}

/// The warning that later steps print if this one is unfinished.
pub(super) fn unfinished(database: &Database) -> Result<Option<String>, Error> {
    let unasked = "page WHERE feed_ours IS NOT NULL AND site_url NOT IN (SELECT site_url FROM feed_fetch)";
    let left = database.count(unasked)? + database.count(NOT_REVALIDATED)?;
    Ok((left > 0).then(|| format!("feeds not fetched yet: {left}; for those, `deltafeed survey feeds` comes first")))
}
