//! The admin port's answers. All of them get the headers that keep a browser safe.

use bytes::Bytes;
use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Response, StatusCode};
use serde::Serialize;
use tokio::task::JoinError;

use super::guard;
use super::page::refusal;
use crate::jobs::erase::EraseError;
use crate::net::body::Body;
use crate::runtime::task::TaskError;
use crate::stats::StatsError;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const JSON: &str = "application/json";
const ALWAYS: [(&str, &str); 7] = [
    ("cache-control", "no-store"),
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub struct Content {
    media: &'static str,
    bytes: Bytes,
}

impl Content {
    pub fn new(media: &'static str, bytes: impl Into<Bytes>) -> Self {
        Self { media, bytes: bytes.into() }
    }

    pub fn json(value: &impl Serialize) -> Result<Self, Refusal> {
        let text = serde_json::to_string(value).map_err(|error| Refusal::Failed(error.to_string()))?;
        Ok(Self::new(JSON, text + "\n"))
    }

    /// hyper leaves out the body for a HEAD.
    pub fn into_response(self) -> Response<Body> {
        let length = self.bytes.len();
        let mut response = Response::new(self.bytes.into());
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(self.media));
        headers.insert(header::CONTENT_LENGTH, length.into());
        headers.extend(ALWAYS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
        response
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Parameter(String),
    #[error("this needs the admin token, as `Authorization: Bearer TOKEN` or as the password")]
    NoToken,
    #[error("this is not the admin token")]
    WrongToken,
    #[error("`Host` is not localhost or a loopback address; to use another name, set `token` under [admin]")]
    ForeignHost,
    #[error("the request comes from a page of another site")]
    ForeignPage,
    #[error("there is nothing at this path")]
    NoRoute,
    #[error("no feed has this id; /api/feeds lists them")]
    NoFeed,
    #[error("no feed has this host; /api/hosts lists them")]
    NoHost,
    #[error("this path takes only {allowed}")]
    Method { allowed: &'static str },
    #[error("not ready: {0}")]
    NotReady(&'static str),
    #[error(transparent)]
    Statistics(#[from] StatsError),
    #[error(transparent)]
    Erase(#[from] EraseError),
    #[error("{0}")]
    Failed(String),
}

impl From<JoinError> for Refusal {
    fn from(error: JoinError) -> Self {
        Self::Failed(TaskError::from(error).to_string())
    }
}

impl Refusal {
    fn status(&self) -> StatusCode {
        match self {
            Self::Parameter(_) => StatusCode::BAD_REQUEST,
            Self::NoToken | Self::WrongToken => StatusCode::UNAUTHORIZED,
            Self::ForeignHost | Self::ForeignPage => StatusCode::FORBIDDEN,
            Self::NoRoute | Self::NoFeed | Self::NoHost => StatusCode::NOT_FOUND,
            Self::Method { .. } => StatusCode::METHOD_NOT_ALLOWED,
            Self::Erase(EraseError::Unknown(_) | EraseError::NoItem { .. }) => StatusCode::NOT_FOUND,
            Self::Erase(error) if error.is_conflict() => StatusCode::CONFLICT,
            Self::NotReady(_) | Self::Statistics(_) | Self::Erase(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    fn json(&self) -> Content {
        let mut members = match self {
            Self::Erase(EraseError::Incomplete(takedown)) => super::commands::takedown_json(takedown),
            _ => serde_json::json!({}),
        };
        members["error"] = self.to_string().into();
        Content::new(JSON, format!("{members}\n"))
    }

    /// A person who is refused entry in a browser gets a page. All else is JSON.
    pub fn into_response(self, request: &Parts) -> Response<Body> {
        let page = refusal::page(&self).filter(|_| guard::is_visit(request));
        let mut response = page.unwrap_or_else(|| self.json().into_response());
        *response.status_mut() = self.status();
        let mut add = |name, value| response.headers_mut().append(name, HeaderValue::from_static(value));
        match self {
            Self::NoToken | Self::WrongToken => {
                add(header::WWW_AUTHENTICATE, "Basic realm=\"deltafeed\"");
                add(header::WWW_AUTHENTICATE, "Bearer realm=\"deltafeed\"");
            }
            Self::Method { allowed } => {
                add(header::ALLOW, allowed);
            }
            _ => {}
        }
        response
    }
}
