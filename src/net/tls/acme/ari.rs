//! ACME Renewal Information (RFC 9773): the authority says when a certificate should be renewed.
//!
//! instant-acme's own call isn't used. It drops an answer that lacks `Retry-After`, and reads the system's clock.

use std::ops::Range;
use std::time::Duration;

use instant_acme::CertificateIdentifier;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::backoff::doubled;
use super::failure::{Failure, Kind};
use super::http::Http;
use crate::core::digest::Digest;
use crate::core::http::caching;
use crate::core::time::{DAY, HOUR, MINUTE, Time};
use crate::net::tls::identity::Identity;

/// The time between checks where the authority names none (RFC 9773 §4.3.3).
const DEFAULT_INTERVAL: Duration = HOUR.saturating_mul(6);
const DIRECTORY_LIFETIME: Duration = HOUR;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Directory {
    renewal_info: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RenewalInfo {
    suggested_window: Range<String>,
    #[serde(rename = "explanationURL")]
    explanation_url: Option<String>,
}

pub struct Suggestion {
    pub renewal: Time,
    pub explanation: Option<String>,
    retry_after: Option<Duration>,
}

/// The authority's `renewalInfo` resource.
#[derive(Default)]
pub struct Endpoint {
    /// When the directory was read, and the URL that it had.
    found: Mutex<Option<(Time, Option<String>)>>,
}

impl Endpoint {
    /// Returns `None` if the authority has no ARI.
    pub async fn ask(
        &self,
        http: &Http,
        directory: &str,
        id: &CertificateIdentifier<'_>,
    ) -> Result<Option<Suggestion>, Failure> {
        let Some(url) = self.url(http, directory).await.map_err(Failure::into_outage)? else { return Ok(None) };
        let response = http.get(&format!("{}/{id}", url.trim_end_matches('/'))).await?;
        let info: RenewalInfo = parse(response.body())?;
        let window = time(&info.suggested_window.start)?..time(&info.suggested_window.end)?;
        if window.is_empty() {
            return Err(Failure::new(Kind::Rejected, "the suggested window ends before it starts"));
        }
        // The time is uniform in the window (RFC 9773 §4.2), since serial numbers are random. As the certificate
        // decides it, a later check or a restart finds the same one.
        let share = Digest::of(id.to_string().as_bytes()).short() as f64 / u64::MAX as f64;
        Ok(Some(Suggestion {
            renewal: window.start + window.end.since(window.start).mul_f64(share),
            explanation: info.explanation_url,
            retry_after: caching::retry_after(response.headers(), http.clock.now()),
        }))
    }

    async fn url(&self, http: &Http, directory: &str) -> Result<Option<String>, Failure> {
        let (now, found) = (http.clock.now(), self.found.lock().clone());
        if let Some((_, url)) = found.filter(|(read, _)| now.is_within(DIRECTORY_LIFETIME, *read)) {
            return Ok(url);
        }
        let directory: Directory = parse(http.get(directory).await?.body())?;
        *self.found.lock() = Some((now, directory.renewal_info.clone()));
        Ok(directory.renewal_info)
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(json).map_err(|error| Failure::new(Kind::Rejected, format!("bad JSON: {error}")))
}

fn time(text: &str) -> Result<Time, Failure> {
    let time = text.parse::<jiff::Timestamp>().map_err(|error| Failure::new(Kind::Rejected, error))?;
    Ok(Time(time.as_millisecond()))
}

/// When one certificate is to be renewed, and when the authority is next asked about that.
#[derive(Default)]
pub struct RenewalPlan {
    suggested: Option<Time>,
    checked: Time,
    interval: Duration,
    failures: u32,
}

impl RenewalPlan {
    pub fn renewal(&self, held: &Identity) -> Time {
        // A window at the certificate's very end, or after it, would leave no time for an order that fails.
        let latest = held.not_after - held.lifetime() / 10;
        self.suggested.map_or_else(|| held.renewal(), |suggested| suggested.min(latest))
    }

    /// An expired certificate is not asked about (RFC 9773 §4.3).
    pub fn needs_check(&self, held: &Identity, now: Time) -> bool {
        !now.is_within(self.interval, self.checked) && now < held.not_after && held.id.is_some()
    }

    pub fn update(&mut self, held: &Identity, answer: &Result<Option<Suggestion>, Failure>, now: Time) {
        let interval = match answer {
            Ok(suggestion) => {
                (self.suggested, self.failures) = (suggestion.as_ref().map(|it| it.renewal), 0);
                suggestion.as_ref().and_then(|it| it.retry_after)
            }
            Err(failure) => {
                // An earlier suggestion may have been of a revocation, so it stands if it is the sooner.
                self.suggested = self.suggested.filter(|suggested| *suggested < held.renewal());
                let backoff = failure.is_temporary().then(|| doubled(MINUTE, self.failures, DEFAULT_INTERVAL));
                self.failures = self.failures.saturating_add(1);
                backoff.max(failure.retry_after)
            }
        };
        // These are the bounds that RFC 9773 §4.3.2 gives as an example.
        (self.checked, self.interval) = (now, interval.unwrap_or(DEFAULT_INTERVAL).clamp(MINUTE, DAY));
    }
}
