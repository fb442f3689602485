//! The routes that change something.

use std::collections::HashMap;
use std::sync::Arc;

use http::request::Parts;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::reply::{Content, Refusal};

use crate::jobs::erase::{EraseScope, Erased, Eraser, FeedLocation, Takedown};

const MAX_BODY: usize = 32 << 10;

/// The parameters of a purge or an erasure, from the query and from a body in JSON or as a form.
pub struct Command(HashMap<String, String>);

fn refuse(cause: impl Into<String>) -> Refusal {
    Refusal::Parameter(cause.into())
}

impl Command {
    pub async fn read(request: &Parts, body: Incoming) -> Result<Self, Refusal> {
        let body = Limited::new(body, MAX_BODY).collect().await;
        let body = body.map_err(|error| refuse(format!("cannot read the body: {error}")))?.to_bytes();
        let mut members: HashMap<String, String> = if body.trim_ascii_start().starts_with(b"{") {
            serde_json::from_slice(&body)
                .map_err(|error| refuse(format!("the body is no JSON object of strings: {error}")))?
        } else {
            form_urlencoded::parse(body.trim_ascii()).into_owned().collect()
        };
        for (name, value) in form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()) {
            if members.insert(name.to_string(), value.into_owned()).is_some() {
                return Err(refuse(format!("{name:?} is given twice")));
            }
        }
        Ok(Self(members))
    }

    fn take(&mut self, name: &str) -> Result<String, Refusal> {
        self.0
            .remove(name)
            .filter(|value| !value.trim().is_empty())
            .ok_or_else(|| refuse(format!("`{name}` is missing")))
    }

    /// Takes the last parameter. Any other is refused, because it may be a slip and an erasure can't be undone.
    fn into_location(mut self) -> Result<FeedLocation, Refusal> {
        let url = self.take("url")?;
        if let Some(name) = self.0.keys().next() {
            return Err(refuse(format!("{name:?} has no meaning here")));
        }
        url.parse().map_err(|help| refuse(format!("`url` is {url:?}; {help}")))
    }

    pub async fn purge(self, eraser: &Arc<Eraser>) -> Result<Content, Refusal> {
        Content::json(&json!({ "feeds": eraser.purge_host(&self.into_location()?).await? }))
    }

    pub async fn erase(mut self, eraser: &Arc<Eraser>) -> Result<Content, Refusal> {
        let scope = match self.take("scope")?.as_str() {
            "item" => EraseScope::Item(self.take("item")?),
            "feed" => EraseScope::Feed,
            "host" => EraseScope::Host,
            other => return Err(refuse(format!("`scope` is {other:?}, but must be item, feed or host"))),
        };
        match eraser.erase(self.into_location()?, scope).await? {
            Erased::Feeds(feeds) => Content::json(&json!({ "feeds": feeds })),
            Erased::Item(takedown) => Content::json(&takedown_json(&takedown)),
        }
    }
}

pub fn takedown_json(Takedown { erased, not_erased }: &Takedown) -> Value {
    let not_erased = not_erased.iter().map(|(feed, cause)| json!({ "feed": feed, "error": cause.to_string() }));
    json!({ "feeds": erased.len(), "erased": erased, "not_erased": not_erased.collect::<Vec<_>>() })
}
