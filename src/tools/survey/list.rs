//! `list`: the sites to choose from.

use std::fmt::Display;
use std::io::ErrorKind;

use http::StatusCode;
use indicatif::ProgressBar;
use rusqlite::{OptionalExtension, params};
use url::Url;

use super::crawler::{Crawler, Network};
use super::parrot::{self, Listing};
use super::text::{decode, tidy};
use super::{Database, Error, StepOutput};
use crate::core::http::media::MediaType;
use crate::core::opml;
use crate::core::time::SECOND;
use crate::runtime::file;
use crate::tools::client::{AddressGuard, RateLimit, SIZE_LIMIT, web_address};

pub const PARROT: &str = "https://rss-parrot.net/web/feeds";
const MAX_PAGES: u32 = 20_000;
const MAX_WARNINGS: usize = 10;

#[derive(Default)]
pub(super) struct Entry {
    pub handle: Option<String>,
    pub feed_url: Option<String>,
    /// The URL is kept as it was written, since it matters whether it ends in a slash.
    pub site_url: Option<String>,
    pub title: Option<String>,
}

/// `from` is a URL or a file's name.
pub async fn run(
    database: &Database,
    from: &str,
    network: &Network,
    progress: &ProgressBar,
) -> Result<StepOutput, Error> {
    let before = database.count("listing")?;
    let mut warnings = if from.contains("://") {
        let url = web_address(from, None).map_err(|cause| source_error(from, cause))?;
        download(database, &url, network, progress).await?
    } else {
        let bytes = file::read(from, SIZE_LIMIT).map_err(|cause| match cause.kind() {
            ErrorKind::FileTooLarge => source_error(from, format!("{cause}; list it in parts")),
            _ => source_error(from, cause),
        })?;
        add_document(database, from, &bytes, None)?
    };
    let (all, siteless) = (database.count("listing")?, database.count("listing WHERE site_url IS NULL")?);
    if all > before && database.count("sample")? > 0 {
        warnings.push("the sample is already drawn, and stays as it is".to_owned());
    }
    Ok(StepOutput {
        summary: format!("{all} listed, {} of them new; {siteless} without a site", all - before),
        warnings,
    })
}

fn source_error(from: impl Display, cause: impl Display) -> Error {
    Error::Source { from: from.to_string(), cause: cause.to_string() }
}

async fn download(
    database: &Database,
    source: &Url,
    network: &Network,
    progress: &ProgressBar,
) -> Result<Vec<String>, Error> {
    let query = "SELECT next_page FROM source WHERE url = ?";
    let mut url = match database.sql.query_row(query, [source.as_str()], |row| row.get(0)).optional()? {
        None => source.clone(),
        Some(Some(next)) => parrot::page_url(source, next),
        Some(None) => return Ok(Vec::new()),
    };
    let rate_limit = RateLimit { pause: SECOND, ..network.rate_limit };
    let crawler = Crawler::start(database, AddressGuard::new([source], network.allow_private), rate_limit).await?;
    loop {
        let answer = crawler.get_list(&url).await.map_err(|error| match error {
            Error::Site(..) | Error::Deferred(_) => source_error(source, error),
            other => other,
        })?;
        if answer.status != StatusCode::OK {
            return Err(source_error(source, format!("{} answers {}", answer.url, answer.status)));
        }
        let (bytes, charset) = (answer.body()?, MediaType::of(&answer.headers).charset);
        let Some(listing) = Listing::read(&decode(&bytes, charset.as_deref()), &answer.url) else {
            if url != *source {
                return Err(source_error(source, format!("{url} is not a page of the listing")));
            }
            return add_document(database, source.as_str(), &bytes, charset.as_deref());
        };
        let (page, last) = (parrot::page_number(&url), listing.last_page.unwrap_or(0));
        let next = (page < last).then(|| page + 1);
        let transaction = database.sql.unchecked_transaction()?;
        add(database, &listing.entries)?;
        transaction.execute("REPLACE INTO source VALUES (?, ?)", params![source.as_str(), next])?;
        transaction.commit()?;
        progress.set_length(u64::from(last) + 1);
        progress.set_position(u64::from(page) + 1);
        match next {
            None => return Ok(Vec::new()),
            Some(MAX_PAGES..) => return Err(source_error(source, format!("it has over {MAX_PAGES} pages"))),
            Some(next) => url = parrot::page_url(source, next),
        }
    }
}

/// Adds the sites of an OPML list or a list of URLs, and returns warnings.
fn add_document(database: &Database, from: &str, bytes: &[u8], charset: Option<&str>) -> Result<Vec<String>, Error> {
    let (entries, mut skipped) = if opml::looks_like(bytes) {
        let list = opml::List::read(bytes, charset).map_err(|cause| source_error(from, cause))?;
        let entry = |each: &opml::Subscription| Entry {
            handle: None,
            feed_url: tidy(&each.url),
            site_url: each.site.as_deref().and_then(tidy),
            title: tidy(&each.title),
        };
        (list.subscriptions.iter().map(entry).collect(), Vec::new())
    } else {
        match decode(bytes, charset) {
            text if text.trim_start().starts_with("<!") || text.trim_start().starts_with("<?") => {
                return Err(source_error(from, "it is markup, but neither OPML nor a listing like RSS Parrot's"));
            }
            text => lines(&text),
        }
    };
    if entries.is_empty() {
        let example = skipped.first().map(|first| format!(" ({first})")).unwrap_or_default();
        return Err(source_error(from, format!("it has no subscriptions in OPML, and no URL on a line{example}")));
    }
    let transaction = database.sql.unchecked_transaction()?;
    add(database, &entries)?;
    transaction.commit()?;
    if skipped.len() > MAX_WARNINGS {
        let more = skipped.split_off(MAX_WARNINGS).len();
        skipped.push(format!("and {more} more"));
    }
    Ok(skipped.into_iter().map(|line| format!("skipped in {from}: {line}")).collect())
}

/// The sites, and what is wrong with each line that is not one.
fn lines(text: &str) -> (Vec<Entry>, Vec<String>) {
    let (mut entries, mut skipped) = (Vec::new(), Vec::new());
    // Byte order marks stand inside files that were joined, and Ctrl-Z at the end of some.
    let is_blank = |each: char| each.is_whitespace() || matches!(each, '\u{feff}' | '\u{200b}' | '\x1a');
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let words = line.split(is_blank).filter(|word| !word.is_empty());
        let mut words = words.take_while(|word| !word.starts_with('#'));
        let Some(site) = words.next().map(|word| word.trim_matches('"')) else { continue };
        let checked = match words.next() {
            Some(_) => Err("a line holds one URL, and a comment starts with #".to_owned()),
            None if !site.contains("://") => Err("a URL starts with http:// or https://".to_owned()),
            None => web_address(site, None),
        };
        match checked {
            Ok(_) => entries.push(Entry { site_url: Some(site.to_owned()), ..Entry::default() }),
            Err(cause) => skipped.push(format!("line {number}, \"{line:.60}\": {cause}")),
        }
    }
    (entries, skipped)
}

fn add(database: &Database, entries: &[Entry]) -> Result<(), Error> {
    let mut insert = database.sql.prepare_cached("INSERT OR IGNORE INTO listing VALUES (?, ?, ?, ?)")?;
    for Entry { handle, feed_url, site_url, title } in entries {
        insert.execute([handle, feed_url, site_url, title])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_urls_reads_the_same_however_it_was_saved() {
        let text = "# blogs\n\n http://a.example/é \nhttps://b.example#top # mine\nnot a URL\n\"http://c.example\"";
        let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let western = encoding_rs::WINDOWS_1252.encode(text).0.into_owned();
        for bytes in [text.into(), text.replace('\n', "\r").into(), wide(text), wide(&marked), marked.into(), western] {
            let (entries, skipped) = lines(&decode(&bytes, None));
            let sites: Vec<_> = entries.into_iter().filter_map(|entry| entry.site_url).collect();
            assert_eq!(sites, ["http://a.example/é", "https://b.example#top", "http://c.example"]);
            assert!(matches!(&skipped[..], [only] if only.starts_with("line 5, \"not a URL\"")), "{skipped:?}");
        }
    }
}
