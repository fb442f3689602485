//! Why an erasure was not carried out, in words for the operator.

use super::takedown::Takedown;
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
    #[error(
        "an item of {feed} has the same id or link, but may be another post; if it is the same, erase {name:?} too"
    )]
    Doubtful { feed: String, name: String },
    #[error("the item is named in a document of {0} that cannot be split into items; erase the whole feed")]
    InOpaque(String),
    #[error("{cause}. Next time, name it as {name:?}: this feed doesn't know it by the name that you gave")]
    Renamed { cause: Box<EraseError>, name: String },
    #[error("the item is not erased from {} of the site's feeds:{}", .0.not_erased.len(), causes(.0))]
    Incomplete(Takedown),
    #[error("{0}; the work may be unfinished, so do it again")]
    Store(#[from] StoreError),
    #[error("{0}; the history is erased, but they may still name the feed")]
    Statistics(String),
    #[error("{0}; the work may be unfinished, so do it again")]
    Panicked(TaskError),
    #[error("the proxy is stopping; the work may be unfinished, so do it again")]
    Interrupted,
}

fn causes(takedown: &Takedown) -> String {
    takedown.not_erased.iter().map(|(feed, cause)| format!("\n  {feed}: {cause}")).collect()
}

impl EraseError {
    /// Whether the operator has to change something first, as opposed to a failure that may pass.
    pub fn is_conflict(&self) -> bool {
        match self {
            Self::Ambiguous { .. } | Self::Doubtful { .. } => true,
            Self::StillServed(_) | Self::InLastDocument { .. } | Self::InOpaque(_) => true,
            Self::Renamed { cause, .. } => cause.is_conflict(),
            Self::Incomplete(takedown) => takedown.not_erased.iter().all(|(_, cause)| cause.is_conflict()),
            _ => false,
        }
    }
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
