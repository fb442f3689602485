//! Why an exchange with an origin failed, and whose fault that is.

use std::error::Error;
use std::io;
use std::time::Duration;

use http::StatusCode;
use http::uri::Authority;

use crate::net::client::{causes, explain};
use crate::net::open_files::OutOfFiles;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect to {origin}: {cause}")]
    Unreachable { origin: Authority, cause: String },
    #[error("no socket is left for {origin}: {cause}")]
    NoSocket { origin: Authority, cause: String },
    #[error("connecting to {origin} timed out: {cause}")]
    ConnectTimeout { origin: Authority, cause: String },
    #[error("{origin} timed out: it sent nothing for {limit:?}")]
    ReadTimeout { origin: Authority, limit: Duration },
    #[error("bad answer from {origin}: {cause}")]
    BadResponse { origin: Authority, cause: String },
    #[error("the client's request to {origin} is broken: {cause}")]
    BadRequest { origin: Authority, cause: String },
    #[error("the client's upload to {origin} stalled for {limit:?}")]
    UploadStalled { origin: Authority, limit: Duration },
}

impl Failure {
    /// The status to answer the client with (RFC 9110 §15.5.1, §15.5.9, §15.6.3 to §15.6.5).
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Unreachable { .. } | Self::BadResponse { .. } => StatusCode::BAD_GATEWAY,
            Self::NoSocket { .. } => StatusCode::SERVICE_UNAVAILABLE,
            Self::ConnectTimeout { .. } | Self::ReadTimeout { .. } => StatusCode::GATEWAY_TIMEOUT,
            Self::BadRequest { .. } => StatusCode::BAD_REQUEST,
            Self::UploadStalled { .. } => StatusCode::REQUEST_TIMEOUT,
        }
    }

    pub(super) fn of(origin: &Authority, error: &hyper_util::client::legacy::Error) -> Self {
        // The outermost error only names a step inside the library.
        let (origin, cause) = (origin.clone(), explain(error.source().unwrap_or(error)));
        if causes(error).any(|cause| cause.is::<OutOfFiles>()) {
            return Self::NoSocket { origin, cause };
        }
        let timed_out = causes(error)
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|cause| cause.kind() == io::ErrorKind::TimedOut);
        match (error.is_connect(), timed_out) {
            (true, true) => Self::ConnectTimeout { origin, cause },
            (true, false) => Self::Unreachable { origin, cause },
            (false, _) => Self::BadResponse { origin, cause },
        }
    }
}
