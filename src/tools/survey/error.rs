//! Why a step, or one of its requests, fails.

use std::io;
use std::path::PathBuf;

use http::StatusCode;

use crate::core::feed::markup::date;
use crate::core::time::Time;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}; `deltafeed survey {1}` comes first")]
    TooEarly(String, &'static str),
    #[error("{0} is not a survey's file, and is left as it is")]
    Foreign(PathBuf),
    #[error("{0} has format {1}, which this version of deltafeed does not know; it is left as it is")]
    Format(PathBuf, i32),
    #[error("another step is running on {0}")]
    InUse(PathBuf),
    #[error("cannot open {0}: {1}")]
    File(PathBuf, io::Error),
    #[error("cannot use the survey's file: {0}")]
    Sql(#[from] rusqlite::Error),
    #[error("cannot use the survey's file: {0}")]
    Damaged(String),
    #[error("cannot list {from}: {cause}")]
    Source { from: String, cause: String },
    #[error(transparent)]
    Web(#[from] crate::tools::client::WebError),
    /// A site gave no usable response. A crawl stores this as the site's result, and goes on.
    #[error("{1}")]
    Site(Option<StatusCode>, String),
    /// A crawl stores nothing for this request, so the next run tries it again.
    #[error("its host wants a pause until {}", date(*.0))]
    Deferred(Time),
}
