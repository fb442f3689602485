//! Why an erasure was not carried out, in words for the operator.

use crate::jobs::notices::NoticeError;
use crate::runtime::task::TaskError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum EraseError {
    #[error("nothing is kept of {0}")]
    Unknown(String),
    #[error("the history of {feed} has no item with the id or link {name:?}")]
    NoItem { feed: String, name: String },
    #[error("{count} items of {feed} have this link; name one by its id")]
    Ambiguous { feed: String, count: usize },
    #[error("the origin still serves this item in {0}; remove it there, and then erase it again")]
    StillServed(String),
    #[error(
        "the item is in the last document that {feed} gave, and there is no newer one ({cause}); \
         erase it again once there is, or erase the whole feed"
    )]
    InLastDocument { feed: String, cause: String },
    #[error("{0}; the work may be unfinished, so do it again")]
    Store(#[from] StoreError),
    #[error("{0}; the history is erased, but they may still name the feed")]
    Statistics(String),
    #[error("{0}; the work may be unfinished, so do it again")]
    Panicked(TaskError),
    #[error("the proxy is stopping; the work may be unfinished, so do it again")]
    Interrupted,
}

impl From<TaskError> for EraseError {
    fn from(error: TaskError) -> Self {
        if error == TaskError::Cancelled { Self::Interrupted } else { Self::Panicked(error) }
    }
}

impl From<NoticeError> for EraseError {
    fn from(error: NoticeError) -> Self {
        match error {
            NoticeError::Store(error) => error.into(),
            NoticeError::Task(error) => error.into(),
            NoticeError::Statistics(message) => Self::Statistics(message),
        }
    }
}
