//! Fetching the one feed that a URL names.

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, HOST, LOCATION, USER_AGENT};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use url::{Position, Url};

use super::input::InputError;
use crate::body::{Body, BoxError};
use crate::clock::Clock;
use crate::codec::Received;
use crate::config::Config;
use crate::time::MINUTE;
use crate::upstream::Client;

/// The default of `max_feed_size`; the proxy would pass a larger feed through.
pub const LIMIT: usize = 32 << 20;
const REDIRECTS: usize = 5;
const AGENT: &str = concat!("deltafeed-bench/", env!("CARGO_PKG_VERSION"));

pub async fn download(text: &str) -> Result<Bytes, InputError> {
    let url = Url::parse(text).map_err(BoxError::from).and_then(checked);
    let url = url.map_err(|cause| InputError::Bad(format!("cannot use that URL: {cause}")))?;
    let fetched = tokio::time::timeout(MINUTE, follow(url)).await.unwrap_or(Err("it took over a minute".into()));
    fetched.map_err(|cause| InputError::Unreachable(format!("cannot fetch {text:?}: {cause}")))
}

fn checked(url: Url) -> Result<Url, BoxError> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err("only http and https are fetched".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("it has a user name or password; save the feed, and name the file".into());
    }
    Ok(url)
}

async fn follow(mut url: Url) -> Result<Bytes, BoxError> {
    for _ in 0..=REDIRECTS {
        let (head, body) = get(&url).await?.into_parts();
        if let Some(location) = head.headers.get(LOCATION).filter(|_| head.status.is_redirection()) {
            url = checked(url.join(&String::from_utf8_lossy(location.as_bytes()))?)?;
            continue;
        }
        if head.status != StatusCode::OK {
            return Err(format!("the answer is {}", head.status).into());
        }
        let coded = Limited::new(body, LIMIT).collect().await.map_err(|cause| {
            if cause.is::<LengthLimitError>() { format!("it is over {} MiB", LIMIT >> 20).into() } else { cause }
        })?;
        let coding = Received::of(&head.headers).ok_or("its content coding is unknown")?;
        return Ok(coding.decode(&coded.to_bytes(), LIMIT)?.into());
    }
    Err(format!("it redirects more than {REDIRECTS} times").into())
}

async fn get(url: &Url) -> Result<Response<Body>, BoxError> {
    let config = Config::for_upstream(&url[..Position::BeforePath])?;
    let upstream = config.upstreams.first().ok_or("it names no host")?;
    let request = Request::get(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, upstream.authority.as_str())
        .header(USER_AGENT, AGENT)
        .header(ACCEPT_ENCODING, "gzip")
        .body(Body::empty())?;
    Ok(Client::new(upstream, Clock::System)?.send(request, &upstream.settings("/", None)).await?)
}
