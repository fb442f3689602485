//! `fetch`: each sampled site's page.

use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue};
use indicatif::ProgressBar;
use url::Url;

use super::record::{BODY_LIMIT, Record};
use super::visitor::{Network, Visitor};
use super::{Database, Error, Outcome};
use crate::tools::client::web_address;

const PAGES: HeaderValue = HeaderValue::from_static("text/html, application/xhtml+xml, */*;q=0.5");

pub async fn run(database: &Database, network: &Network, progress: &ProgressBar) -> Result<Outcome, Error> {
    database.require("sample")?;
    let query = "SELECT site_url FROM sample WHERE site_url NOT IN (SELECT site_url FROM fetch) ORDER BY position";
    let jobs = database.texts(query)?.into_iter().filter_map(|site| Some((web_address(&site, None).ok()?, site)));
    progress.set_position(database.count("fetch")?.cast_unsigned());
    let visit = async |visitor: &Visitor<'_>, url: &Url, site: &String| match Record::of(
        visitor.get(url, HeaderMap::from_iter([(ACCEPT, PAGES)]), BODY_LIMIT).await?,
    ) {
        Ok(record) => record.insert(database, "fetch", site).map(|()| None),
        Err(until) => Ok(Some(until)),
    };
    let left = Visitor::tour(database, network, jobs.collect(), progress, visit).await?;
    let summary = format!(
        "{} of {} pages fetched: {} gave 200, {} another status, {} failed",
        database.count("fetch")?,
        database.count("sample")?,
        database.count("fetch WHERE status = 200 AND error IS NULL")?,
        database.count("fetch WHERE status != 200 AND error IS NULL")?,
        database.count("fetch WHERE error IS NOT NULL")?,
    );
    Ok(Outcome { summary, warnings: left.into_iter().collect() })
}

/// For the steps that come after.
pub(super) fn unfinished(database: &Database) -> Result<Option<String>, Error> {
    let left = database.count("sample WHERE site_url NOT IN (SELECT site_url FROM fetch)")?;
    Ok((left > 0).then(|| format!("pages not fetched yet: {left}; `deltafeed survey fetch` carries on")))
}
