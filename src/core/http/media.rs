//! `Content-Type` (RFC 9110 §8.3), and what each type allows the proxy to do.

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};

/// The two parts of a `Content-Type` that change how a body is read, in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MediaType {
    #[serde(rename = "essence")]
    pub essence: String,
    #[serde(rename = "charset")]
    pub charset: Option<String>,
}

impl MediaType {
    pub fn of(headers: &HeaderMap) -> Self {
        headers
            .get(CONTENT_TYPE)
            .map(|value| Self::parse(&String::from_utf8_lossy(value.as_bytes())))
            .unwrap_or_default()
    }

    pub fn parse(value: &str) -> Self {
        let value = value.to_ascii_lowercase();
        let mut parts = value.split(';');
        let essence = parts.next().unwrap_or_default().trim().to_owned();
        let charset = parts
            .filter_map(|parameter| parameter.split_once('='))
            .find(|(name, _)| name.trim() == "charset")
            .map(|(_, label)| label.trim().trim_matches(['"', '\'']).to_owned());
        Self { essence, charset }
    }

    /// Whether this is a type under which feeds are served on purpose.
    pub fn suggests_feed(&self) -> bool {
        let subtype = self.essence.strip_prefix("application/").or_else(|| self.essence.strip_prefix("text/"));
        subtype.is_some_and(|subtype| {
            let subtype = subtype.strip_prefix("x-").unwrap_or(subtype);
            matches!(subtype, "xml" | "rss" | "rss+xml" | "atom" | "atom+xml" | "rdf+xml" | "feed+json")
        })
    }

    /// OPML has no registered type. The callers match those that end in `+xml` anyway.
    fn is_opml(&self) -> bool {
        matches!(self.essence.as_str(), "text/x-opml" | "text/opml" | "application/x-opml" | "application/opml")
    }

    /// Whether a body of this type is sniffed: the types of feeds and OPML lists, and those that feeds get by accident.
    pub fn may_be_feed(&self) -> bool {
        let is_text = self.essence.starts_with("application/") || self.essence.starts_with("text/");
        self.suggests_feed()
            || self.is_opml()
            || (is_text && self.essence.ends_with("+xml"))
            || matches!(
                self.essence.as_str(),
                "" | "text/html"
                    | "text/plain"
                    | "text/json"
                    | "application/json"
                    | "application/octet-stream"
                    | "binary/octet-stream"
            )
    }

    pub fn is_event_stream(&self) -> bool {
        self.essence == "text/event-stream"
    }

    pub fn is_compressible(&self) -> bool {
        let essence = self.essence.as_str();
        (essence.starts_with("text/") && !self.is_event_stream())
            || essence.ends_with("+xml")
            || essence.ends_with("+json")
            || self.is_opml()
            || matches!(
                essence,
                "application/json"
                    | "application/xml"
                    | "application/javascript"
                    | "application/x-javascript"
                    | "application/wasm"
                    | "font/ttf"
                    | "font/otf"
                    | "image/x-icon"
                    | "image/vnd.microsoft.icon"
            )
    }
}
