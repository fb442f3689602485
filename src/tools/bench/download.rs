//! Fetching the one feed that a URL names.

use bytes::Bytes;
use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderValue, StatusCode};
use url::Url;

use super::input::InputError;
use crate::net::body::BoxError;
use crate::runtime::clock::Clock;
use crate::tools::client::{Client, Manners, Reach, web_address};

pub async fn download(text: &str) -> Result<Bytes, InputError> {
    let url = web_address(text, None).map_err(|cause| InputError::Bad(format!("cannot use that URL: {cause}")))?;
    get(&url).await.map_err(|cause| InputError::Unreachable(format!("cannot fetch {text:?}: {cause}")))
}

async fn get(url: &Url) -> Result<Bytes, BoxError> {
    let headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("gzip"))]);
    let answer = Client::new(Reach::new([url], false), Manners::ONE_FEED, Clock::System)?.get(url, &headers).await?;
    if answer.status != StatusCode::OK {
        return Err(format!("the answer is {}", answer.status).into());
    }
    Ok(answer.body()?)
}
