//! What became of a request, in the terms of a cache (RFC 9211).

use std::fmt;
use std::time::Duration;

use http::{Response, StatusCode};

use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::baseline::OriginBaseline;
use crate::core::policy::degradation::Degradation;
use crate::core::policy::key::FeedId;
use crate::net::body::Body;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheStatus {
    /// The cache answered, and the origin was not asked.
    Hit,
    /// The cached feed was stale, and the reader waited for its refresh.
    Revalidated,
    /// The reader got the last good version.
    Stale(StaleReason),
    /// No feed was cached, so the request was forwarded and its response was examined.
    Miss,
    /// The request was forwarded, and nothing was cached.
    Pass(PassReason),
    /// Neither the cache nor the origin had a part in the response, as for a purge or a bad request.
    Synthetic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StaleReason {
    #[error("the origin took longer than stale_wait")]
    OriginSlow,
    #[error("the last fetch failed")]
    OriginFailing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PassReason {
    #[error("bypass is set")]
    Bypass,
    #[error("the request is no plain GET or HEAD")]
    Method,
    #[error("the request is private")]
    Private,
    #[error("the response is not a feed")]
    NotFeed,
    #[error("the response is over max_feed_size")]
    TooLarge,
    #[error("our own fetch gets no feed that may be shared")]
    Unshareable,
    #[error("a limit on feeds is reached")]
    NotAdmitted,
    #[error("no version may be served")]
    Unavailable,
    #[error("the store or a worker failed")]
    Error,
    #[error("the feed kept changing during the request")]
    Contended,
}

impl PassReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bypass => "bypass",
            Self::Method => "method",
            Self::Private => "private",
            Self::NotFeed => "not_feed",
            Self::TooLarge => "too_large",
            Self::Unshareable => "unshared",
            Self::NotAdmitted => "not_admitted",
            Self::Unavailable => "no_usable_version",
            Self::Error => "internal_error",
            Self::Contended => "contended",
        }
    }
}

impl CacheStatus {
    /// The names in the metrics, by `index`.
    pub const NAMES: [&str; 6] = ["hit", "revalidated", "stale", "miss", "pass", "synthetic"];

    pub fn index(self) -> usize {
        match self {
            Self::Hit => 0,
            Self::Revalidated => 1,
            Self::Stale(_) => 2,
            Self::Miss => 3,
            Self::Pass(_) => 4,
            Self::Synthetic => 5,
        }
    }

    /// Whether the request itself went to the origin.
    pub fn is_forwarded(self) -> bool {
        matches!(self, Self::Miss | Self::Pass(_))
    }
}

impl fmt::Display for CacheStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hit => write!(out, "hit"),
            Self::Revalidated => write!(out, "revalidated"),
            Self::Stale(reason) => write!(out, "stale ({reason})"),
            Self::Miss => write!(out, "miss"),
            Self::Pass(reason) => write!(out, "pass ({reason})"),
            Self::Synthetic => write!(out, "synthetic"),
        }
    }
}

/// What the origin said to the request, or else to the last fetch of its feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OriginStatus {
    Responded(u16),
    NoResponse,
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub cache: CacheStatus,
    pub origin_status: Option<OriginStatus>,
    /// The seconds for which the cached feed stays fresh. They are negative once it is stale.
    pub ttl: Option<i32>,
    pub kind: AnswerKind,
    /// Why the reader got a whole feed.
    pub no_delta: Option<NoDelta>,
    pub degradation: Option<Degradation>,
    /// It is `None` for private feeds and for the rest of the site.
    pub feed: Option<FeedId>,
    pub baseline: Option<OriginBaseline>,
    /// The reader got a body, although it named the origin's own current validator.
    pub lost_304: bool,
    /// The interval at which the response tells the reader to poll.
    pub hint: Option<Duration>,
    /// `throttle = "dry-run"` let the request through.
    pub would_throttle: bool,
    /// The items that came and went since the reader's version, and that it was not sent.
    pub missed_items: u64,
}

impl Outcome {
    pub fn is_stale(&self) -> bool {
        self.degradation.is_some_and(Degradation::is_stale)
    }
}

/// A response, and how it came about.
pub struct Answer {
    pub response: Response<Body>,
    pub outcome: Outcome,
}

impl Answer {
    /// Its status is `Synthetic` until `with_status` says otherwise.
    pub fn new(kind: AnswerKind, response: Response<Body>) -> Self {
        let cache = CacheStatus::Synthetic;
        let outcome = Outcome {
            cache,
            origin_status: None,
            ttl: None,
            kind,
            no_delta: None,
            degradation: None,
            feed: None,
            baseline: None,
            lost_304: false,
            hint: None,
            would_throttle: false,
            missed_items: 0,
        };
        Self { response, outcome }
    }

    pub fn with_status(mut self, cache: CacheStatus) -> Self {
        self.outcome.cache = cache;
        self
    }

    pub fn after_origin_status(mut self, status: StatusCode) -> Self {
        self.outcome.origin_status = Some(OriginStatus::Responded(status.as_u16()));
        self
    }

    pub fn degraded(mut self, cause: Degradation) -> Self {
        self.outcome.degradation = Some(cause);
        self
    }
}

/// The result of one attempt to answer a request from the cache.
#[expect(clippy::large_enum_variant, reason = "a box would cost each hit an allocation")]
pub enum Attempt {
    Answered(Answer),
    /// What is known of the URL has changed, so the request is looked up again.
    Retry {
        was_forwarded: bool,
    },
    Pass(PassReason),
}

impl Attempt {
    pub const RETRY: Self = Self::Retry { was_forwarded: false };
}
