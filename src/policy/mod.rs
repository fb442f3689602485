//! Decisions: from a request, an origin's answer and the time, to what we do.

pub mod alone;
pub mod answer;
pub mod heads;
pub mod hints;
pub mod key;
pub mod outcome;
pub mod privacy;
pub mod purge;
pub mod redact;
pub mod status;
pub mod throttle;
