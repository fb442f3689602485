//! An answer or a failure as a row of `fetch` or `feed_fetch`, and back.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use rusqlite::{Row, params};
use url::Url;

use super::{Database, Error};
use crate::core::http::media::MediaType;
use crate::core::page::Page;
use crate::runtime::clock::Clock;
use crate::tools::client::{Answer, WebError};

pub const BODY_LIMIT: usize = 1 << 20;

#[derive(Default)]
pub struct Record {
    pub status: Option<u16>,
    final_url: Option<String>,
    pub error: Option<String>,
    pub headers: Option<String>,
    pub wire_bytes: Option<u32>,
    is_truncated: Option<bool>,
    body: Option<Bytes>,
}

impl Record {
    /// A site's failure makes a record too. Any other error is passed on.
    pub fn of(result: Result<Answer, Error>) -> Result<Self, Error> {
        if let Err(Error::Site(status, error)) = result {
            return Ok(Self { status: status.map(|it| it.as_u16()), error: Some(error), ..Self::default() });
        }
        let answer = result?;
        let body = decoded(&answer);
        Ok(Self {
            status: Some(answer.status.as_u16()),
            final_url: Some(answer.url.to_string()),
            error: body.as_ref().err().map(ToString::to_string),
            headers: Some(headers_as_json(&answer.headers)),
            wire_bytes: answer.size().try_into().ok(),
            is_truncated: Some(answer.is_cut || body.as_ref().is_ok_and(|body| body.len() > BODY_LIMIT)),
            body: body.ok().map(|body| body.slice(..body.len().min(BODY_LIMIT))),
        })
    }

    pub fn insert(&self, database: &Database, table: &'static str, site: &str) -> Result<(), Error> {
        let Self { status, final_url, error, headers, wire_bytes, is_truncated, body } = self;
        let insert = format!(
            "INSERT INTO {table} (site_url, fetched_at, status, final_url, error, headers, wire_bytes, is_cut, body)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        );
        let now = Clock::System.now().seconds();
        let row = params![site, now, status, final_url, error, headers, wire_bytes, is_truncated, body.as_deref()];
        database.sql.execute(&insert, row)?;
        Ok(())
    }
}

/// Decodes the body, up to one byte past the limit so that truncation shows.
fn decoded(answer: &Answer) -> Result<Bytes, WebError> {
    if answer.coded.is_empty() {
        return Ok(Bytes::new());
    }
    let start = answer.start(BODY_LIMIT + 1)?;
    // Only decoding the whole shows whether it is damaged.
    if answer.is_cut || start.len() > BODY_LIMIT { Ok(start) } else { answer.body() }
}

fn headers_as_json(headers: &HeaderMap) -> String {
    let joined = |name| {
        let values: Vec<_> = headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
        serde_json::Value::from(values.join(", "))
    };
    headers.keys().map(|name| (name.as_str(), joined(name))).collect::<serde_json::Value>().to_string()
}

/// The headers stored in this column. NULL gives none.
pub fn headers(row: &Row<'_>, column: &str) -> rusqlite::Result<HeaderMap> {
    let json = row.get::<_, Option<String>>(column)?.unwrap_or_default();
    let fields: BTreeMap<String, String> = serde_json::from_str(&json).unwrap_or_default();
    let field = |(name, value)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?));
    Ok(fields.into_iter().filter_map(field).collect())
}

/// A page that gave 200, and the URL at which it was served.
pub fn page(database: &Database, site: &str) -> Result<Option<(Page, Url)>, Error> {
    let query = "SELECT final_url, headers, body FROM fetch WHERE site_url = ?";
    let read = |row: &Row<'_>| Ok((row.get("final_url")?, headers(row, "headers")?, row.get("body")?));
    let (url, headers, body): (String, _, Vec<u8>) = database.sql.query_row(query, [site], read)?;
    Ok(Url::parse(&url).ok().map(|url| (Page::read(&body, &MediaType::of(&headers), &url), url)))
}
