//! How work on another task or thread fails.

use std::any::Any;

use tokio::task::JoinError;

/// Why a task gave no result. A panic is logged when this is made, so callers need not log it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TaskError {
    #[error("a task panicked: {0}")]
    Panicked(String),
    #[error("a task was cancelled")]
    Cancelled,
}

impl TaskError {
    pub fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let message = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        let error = Self::Panicked(message.unwrap_or("no message").escape_debug().to_string());
        tracing::error!("{error}; this is a bug in deltafeed");
        error
    }
}

impl From<JoinError> for TaskError {
    fn from(error: JoinError) -> Self {
        error.try_into_panic().map_or(Self::Cancelled, Self::from_panic)
    }
}
