//! What responses are counted by: their outcome, their status, and why they were no delta or were degraded.

use crate::core::http::status::StatusClass;
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::degradation::Degradation;

/// An enum by whose variants responses are counted. `name` is stored, and is the value of a Prometheus label.
pub trait Label: Copy + PartialEq + 'static {
    const ALL: &[Self];
    fn name(self) -> &'static str;
    fn meaning(self) -> String;
}

impl Label for NoDelta {
    const ALL: &[Self] = &Self::ALL;

    fn name(self) -> &'static str {
        self.name()
    }

    fn meaning(self) -> String {
        self.to_string()
    }
}

impl Label for Degradation {
    const ALL: &[Self] = &Self::ALL;

    fn name(self) -> &'static str {
        self.name()
    }

    fn meaning(self) -> String {
        self.to_string()
    }
}

impl Label for AnswerKind {
    const ALL: &[Self] = &Self::ALL;

    fn name(self) -> &'static str {
        self.name()
    }

    fn meaning(self) -> String {
        let meaning = match self {
            Self::NotModified => "nothing new (304)",
            Self::Delta => "only the items that the reader lacked",
            Self::ByteDelta => "only the bytes that changed",
            Self::Whole => "the whole feed",
            Self::View => "a page of the history",
            Self::Gone => "the feed has ended",
            Self::Moved => "the feed has moved",
            Self::NotFound => "no such feed (404)",
            Self::Throttled => "asked to wait (429)",
            Self::Passed => "the origin's own answer",
            Self::Service => "a purge, or a redirect to HTTPS",
            Self::Error => "an error of our own",
        };
        meaning.to_owned()
    }
}

impl Label for StatusClass {
    const ALL: &[Self] = &Self::ALL;

    fn name(self) -> &'static str {
        self.name()
    }

    fn meaning(self) -> String {
        let meaning = match self {
            Self::Informational => "a switch of protocol (1xx)",
            Self::Success => "success (2xx)",
            Self::Redirection => "nothing new, or a redirect (3xx)",
            Self::ClientError => "refused or not found (4xx)",
            Self::ServerError => "a server's error (5xx)",
        };
        meaning.to_owned()
    }
}
