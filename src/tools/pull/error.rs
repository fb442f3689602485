//! Why a pull did not start, or did not finish.

use std::io;
use std::path::Path;

use http::StatusCode;
use url::Url;

use crate::tools::client::WebError;
use crate::tools::discovery;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller named the wrong folder.
    #[error("{0}")]
    WrongFolder(String),
    #[error("another pull is working in {0}")]
    Locked(String),
    #[error("cannot use {path}: {cause}")]
    Disk { path: String, cause: io::Error },
    #[error(transparent)]
    Web(#[from] WebError),
    #[error(transparent)]
    Discovery(discovery::Error),
    #[error("{url} answers {status}")]
    Status { url: String, status: StatusCode },
    #[error("cannot use {url}: {cause}")]
    Unusable { url: String, cause: String },
    #[error("the server does not offer {0} for this feed; leave out --via to use what it does offer")]
    NotOffered(&'static str),
    #[error("stopped after {0}; the next pull goes on from there")]
    Limit(String),
    #[error("interrupted; what arrived is kept, and the next pull goes on from there")]
    Interrupted,
    #[error("the feed is gone for good; the copy is kept, and --force asks again")]
    Gone,
}

impl From<discovery::Error> for Error {
    fn from(error: discovery::Error) -> Self {
        // A pause that the server asks for is remembered, whichever request met it.
        if let discovery::Error::Web(error) = error { Self::Web(error) } else { Self::Discovery(error) }
    }
}

impl Error {
    pub(super) fn disk(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Disk { path: path.display().to_string(), cause }
    }

    pub(super) fn unusable(url: &Url, cause: impl ToString) -> Self {
        Self::Unusable { url: url.to_string(), cause: cause.to_string() }
    }
}
