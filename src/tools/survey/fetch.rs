//! `fetch`: each sampled site's page.

use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue};
use indicatif::ProgressBar;
use url::Url;

use super::crawler::{Crawler, Network};
use super::record::{BODY_LIMIT, Record};
use super::{Database, Error, StepOutput};
use crate::tools::client::web_address;

const PAGES: HeaderValue = HeaderValue::from_static("text/html, application/xhtml+xml, */*;q=0.5");

pub async fn run(database: &Database, network: &Network, progress: &ProgressBar) -> Result<StepOutput, Error> {
    database.require("sample")?;
    let query = "SELECT site_url FROM sample WHERE site_url NOT IN (SELECT site_url FROM fetch) ORDER BY position";
    let jobs = database.texts(query)?.into_iter().filter_map(|site| Some((web_address(&site, None).ok()?, site)));
    progress.set_position(database.count("fetch")?.cast_unsigned());
    let visit = async |crawler: &Crawler<'_>, url: &Url, site: &String| {
        let result = crawler.get(url, HeaderMap::from_iter([(ACCEPT, PAGES)]), BODY_LIMIT).await;
        Record::of(result)?.insert(database, "fetch", site)
    };
    let left = Crawler::crawl(database, network, jobs.collect(), progress, visit).await?;
    let summary = format!(
        "{} of {} pages fetched: {} gave 200, {} another status, {} failed",
        database.count("fetch")?,
        database.count("sample")?,
        database.count("fetch WHERE status = 200 AND error IS NULL")?,
        database.count("fetch WHERE status != 200 AND error IS NULL")?,
        database.count("fetch WHERE error IS NOT NULL")?,
    );
    Ok(StepOutput { summary, warnings: left.into_iter().collect() })
}

/// The warning that later steps print if this one is unfinished.
pub(super) fn unfinished(database: &Database) -> Result<Option<String>, Error> {
    let left = database.count("sample WHERE site_url NOT IN (SELECT site_url FROM fetch)")?;
    Ok((left > 0).then(|| format!("pages not fetched yet: {left}; `deltafeed survey fetch` carries on")))
}
