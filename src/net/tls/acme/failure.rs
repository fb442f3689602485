//! Why a request to the authority failed, and which hosts the same would befall.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use instant_acme::{Error, Problem};

use super::pauses::Scope;
use crate::core::http::caching;
use crate::core::time::{DAY, Time};
use crate::net::client::explain;
use crate::net::tls::identity::CertificateError;

/// The longest period of Let's Encrypt's limits.
const MAX_RETRY_AFTER: Duration = DAY.saturating_mul(7);
/// Room for the link in Let's Encrypt's message about a paused host.
const MAX_CAUSE: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The host's challenge failed, so the other challenge may do better.
    Validation,
    /// The authority refused this request for another reason.
    Rejected,
    RateLimited,
    /// The authority, the account or our folder is out of order, which is not the host's fault.
    Outage,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub kind: Kind,
    /// It quotes the authority, on one line and without control characters.
    pub cause: String,
    pub status: Option<StatusCode>,
    pub retry_after: Option<Duration>,
    /// The `type` of the problem document (RFC 8555 §6.7).
    problem: Option<String>,
}

impl Failure {
    pub fn new(kind: Kind, cause: impl Display) -> Self {
        let cause = cause.to_string().chars().take(MAX_CAUSE).map(|c| if c.is_control() { ' ' } else { c }).collect();
        Self { kind, cause, status: None, retry_after: None, problem: None }
    }

    /// Returns `None` for a success.
    pub fn of_response(response: &Response<Bytes>, now: Time) -> Option<Self> {
        let status = Some(response.status()).filter(|status| !status.is_success())?;
        let problem = serde_json::from_slice(response.body()).ok().filter(|it: &Problem| it.r#type.is_some());
        let said = problem.as_ref().map(|problem| format!(": {}", describe(problem))).unwrap_or_default();
        let mut failure = Self::new(Kind::Rejected, format!("the authority answered {status}{said}"));
        (failure.status, failure.problem) = (Some(status), problem.and_then(|problem| problem.r#type));
        let is_too_many = status == StatusCode::TOO_MANY_REQUESTS;
        // A 429 without a problem document comes from a load balancer, which knows nothing of hosts.
        if status.is_server_error() || (is_too_many && failure.problem.is_none()) {
            failure.kind = Kind::Outage;
        } else if is_too_many || failure.is("rateLimited") {
            failure.kind = Kind::RateLimited;
        }
        Some(failure.retrying_after(caching::retry_after(response.headers(), now)))
    }

    pub fn retrying_after(self, wait: Option<Duration>) -> Self {
        Self { retry_after: wait.map(|wait| wait.min(MAX_RETRY_AFTER)), ..self }
    }

    /// The same failure, where it would befall every host.
    pub fn into_outage(self) -> Self {
        Self { kind: Kind::Outage, ..self }
    }

    /// Whether the problem has this type, such as `badNonce`.
    pub fn is(&self, name: &str) -> bool {
        self.problem.as_deref().and_then(|it| it.strip_prefix("urn:ietf:params:acme:error:")) == Some(name)
    }

    /// Whether the same request may succeed later.
    pub fn is_temporary(&self) -> bool {
        matches!(self.kind, Kind::RateLimited | Kind::Outage)
    }

    /// The hosts that the failure of `host` holds for, or `None` if the authority doesn't say.
    pub fn scope(&self, host: &str, is_renewal: bool) -> Option<Scope> {
        match self.kind {
            Kind::Validation | Kind::Rejected => Some(Scope::Host(host.to_owned())),
            Kind::Outage => self.retry_after.map(|_| Scope::All),
            Kind::RateLimited => self.scope_of_limit(host, is_renewal),
        }
    }

    /// ACME has one problem type for all limits, so this goes by the words of Let's Encrypt's messages.
    fn scope_of_limit(&self, host: &str, is_renewal: bool) -> Option<Scope> {
        let says = |words| self.cause.contains(words);
        let quoted = self.cause.split('"').nth(1).filter(|domain| Scope::domains_of(host).any(|it| it == *domain));
        if says("too many new orders") {
            Some(if is_renewal { Scope::All } else { Scope::FirstOrders })
        } else if let Some(domain) = quoted.filter(|_| says("too many certificates")) {
            Some(Scope::Domain(domain.to_owned()))
        } else if says("exact set") || says(host) {
            Some(Scope::Host(host.to_owned()))
        } else {
            None
        }
    }
}

/// The authority's words, and those of the problem's parts (RFC 8555 §6.7.1).
pub fn describe(problem: &Problem) -> String {
    let parts = problem.subproblems.iter().map(|part| &part.detail);
    let details: Vec<&str> = [&problem.detail].into_iter().chain(parts).flatten().map(String::as_str).collect();
    format!("{} ({})", details.join("; "), problem.r#type.as_deref().unwrap_or("no type"))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Api(problem) => Self::new(Kind::Rejected, describe(&problem)),
            Error::Other(other) => match other.downcast::<Self>() {
                Ok(failure) => *failure,
                Err(other) => Self::new(Kind::Rejected, explain(&*other)),
            },
            other => Self::new(Kind::Rejected, other),
        }
    }
}

impl From<CertificateError> for Failure {
    fn from(error: CertificateError) -> Self {
        Self::new(Kind::Outage, error)
    }
}
