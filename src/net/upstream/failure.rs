//! Why an exchange with an origin failed, and whose fault that is.

use std::error::Error;
use std::time::Duration;
use std::{io, iter};

use http::StatusCode;
use http::uri::Authority;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect to {origin}: {cause}")]
    Unreachable { origin: Authority, cause: String },
    #[error("connecting to {origin} timed out: {cause}")]
    ConnectTimeout { origin: Authority, cause: String },
    #[error("{origin} timed out: it sent nothing for {limit:?}")]
    Silent { origin: Authority, limit: Duration },
    #[error("bad answer from {origin}: {cause}")]
    BadAnswer { origin: Authority, cause: String },
    #[error("the client's request to {origin} is broken: {cause}")]
    BadRequest { origin: Authority, cause: String },
    #[error("the client's upload to {origin} stalled for {limit:?}")]
    UploadStalled { origin: Authority, limit: Duration },
}

impl Failure {
    /// What to tell the client.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Unreachable { .. } | Self::BadAnswer { .. } => StatusCode::BAD_GATEWAY,
            Self::ConnectTimeout { .. } | Self::Silent { .. } => StatusCode::GATEWAY_TIMEOUT,
            Self::BadRequest { .. } => StatusCode::BAD_REQUEST,
            Self::UploadStalled { .. } => StatusCode::REQUEST_TIMEOUT,
        }
    }

    pub(super) fn of(origin: &Authority, error: &hyper_util::client::legacy::Error) -> Self {
        // The outermost error only names a step inside the library.
        let (origin, cause) = (origin.clone(), explain(error.source().unwrap_or(error)));
        let timed_out = causes(error)
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|cause| cause.kind() == io::ErrorKind::TimedOut);
        match (error.is_connect(), timed_out) {
            (true, true) => Self::ConnectTimeout { origin, cause },
            (true, false) => Self::Unreachable { origin, cause },
            (false, _) => Self::BadAnswer { origin, cause },
        }
    }
}

pub(super) fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// The whole chain of causes, since hyper's own messages leave out the one that matters.
pub(super) fn explain(error: &(dyn Error + 'static)) -> String {
    causes(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
