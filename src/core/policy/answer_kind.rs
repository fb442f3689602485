//! What became of a request, in the words that the access log, the metrics and the dashboard share.

/// The kind of answer that a request got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AnswerKind {
    NotModified,
    /// Only the items that the reader lacks.
    Delta,
    /// `vcdiff`, `dcz` or `dcb`.
    ByteDelta,
    Whole,
    /// A page of the history, under a `df-` parameter.
    View,
    Gone,
    Moved,
    /// A 404 that we repeat for the origin.
    NotFound,
    Throttled,
    /// The origin's own answer: the rest of the site.
    Passed,
    /// The answer to a purge or an ACME challenge, or a redirect to HTTPS.
    Service,
    /// Our own 4xx or 5xx.
    Error,
}

impl AnswerKind {
    pub const ALL: [Self; 12] = [
        Self::NotModified,
        Self::Delta,
        Self::ByteDelta,
        Self::Whole,
        Self::View,
        Self::Gone,
        Self::Moved,
        Self::NotFound,
        Self::Throttled,
        Self::Passed,
        Self::Service,
        Self::Error,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::NotModified => "not_modified",
            Self::Delta => "delta",
            Self::ByteDelta => "byte_delta",
            Self::Whole => "whole",
            Self::View => "view",
            Self::Gone => "gone",
            Self::Moved => "moved",
            Self::NotFound => "not_found",
            Self::Throttled => "throttled",
            Self::Passed => "passed",
            Self::Service => "service",
            Self::Error => "error",
        }
    }
}
