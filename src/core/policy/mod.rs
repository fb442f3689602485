//! The cache's decisions: from a request, an origin's answer, the settings and the time, to what the proxy does.
//!
//! `answer` decides between 304, 226 and 200. `key` and `privacy` say which requests share a feed, `status`,
//! `validation` and `pace` when and how the origin is asked, and `headers` what an answer carries.

pub mod answer;
pub mod answer_kind;
pub mod baseline;
pub mod degradation;
pub mod headers;
pub mod hints;
pub mod key;
pub mod pace;
pub mod patterns;
pub mod privacy;
pub mod purge;
pub mod redact;
pub mod relay;
pub mod settings;
pub mod status;
pub mod throttle;
pub mod unshared;
pub mod validation;
