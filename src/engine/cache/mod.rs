//! What is held in memory. [`FeedCache`] is the entry point, and is all that a 304 needs.

mod bases;
mod bodies;
mod feeds;
mod negative;
mod purges;

pub use bases::{BaseIndex, page_cursor, stored_validator};
pub use bodies::{BodyCache, BodyKey, EncodedBody, Epoch};
pub use feeds::{CacheEntry, FeedCache, RefreshResult};
pub use negative::NegativeEntry;
pub use purges::Purges;
