//! Memory for large answers, from their first byte until the reader has taken the last.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::net::body::Body;

/// Answers below this are not counted: the limit on connections bounds them.
pub const PORTION: usize = 256 << 10;

pub struct Pool {
    portions: usize,
    free: Arc<Semaphore>,
}

impl Pool {
    pub fn new(bytes: u64) -> Self {
        let portions = usize::try_from(bytes / PORTION as u64).unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        Self { portions, free: Arc::new(Semaphore::new(portions)) }
    }

    /// Enlarges `share` to cover `bytes`, if there is room. One answer may be larger than the pool, as long as it
    /// has that to itself.
    pub fn cover(&self, share: &mut Share, bytes: usize) -> bool {
        while share.0.len() < (bytes / PORTION).min(self.portions) {
            let Ok(portion) = Arc::clone(&self.free).try_acquire_owned() else { return false };
            share.0.push(portion);
        }
        true
    }
}

/// One answer's part of a pool, given back when dropped.
#[derive(Default)]
pub struct Share(Vec<OwnedSemaphorePermit>);

struct Counted {
    bytes: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Share {
    /// A connection drops a body as soon as it has queued the bytes, so the share must go with those.
    pub fn tie_to(self, bytes: Bytes) -> Bytes {
        if self.0.is_empty() { bytes } else { Bytes::from_owner(Counted { bytes, _share: self }) }
    }

    /// For an answer whose body is in memory.
    pub async fn until_sent(self, answer: Response<Body>) -> Response<Body> {
        if self.0.is_empty() {
            return answer;
        }
        let (parts, body) = answer.into_parts();
        let bytes = body.collect().await.map(|whole| whole.to_bytes()).unwrap_or_default();
        Response::from_parts(parts, self.tie_to(bytes).into())
    }
}
