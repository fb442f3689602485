//! Decisions: from a request, an origin's answer and the time, to what we do.

pub mod answer;
pub mod answer_kind;
pub mod baseline;
pub mod headers;
pub mod hints;
pub mod key;
pub mod privacy;
pub mod purge;
pub mod redact;
pub mod status;
pub mod throttle;
