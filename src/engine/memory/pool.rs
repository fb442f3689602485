//! Counts the memory of large bodies, from their first byte until the client has taken the last.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::net::body::Body;

/// Memory is reserved in units of this size. Smaller bodies are not counted: the limit on connections bounds them.
pub const UNIT: usize = 256 << 10;

pub struct MemoryPool {
    units: usize,
    free: Arc<Semaphore>,
}

impl MemoryPool {
    pub fn new(bytes: u64) -> Self {
        let units = usize::try_from(bytes / UNIT as u64).unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        Self { units, free: Arc::new(Semaphore::new(units)) }
    }

    /// Grows the reservation to `bytes`, if there is room. A body may be larger than the pool, as long as it has the
    /// pool to itself.
    pub fn try_reserve(&self, reservation: &mut Reservation, bytes: usize) -> bool {
        while reservation.0.len() < (bytes / UNIT).min(self.units) {
            let Ok(unit) = Arc::clone(&self.free).try_acquire_owned() else { return false };
            reservation.0.push(unit);
        }
        true
    }
}

/// One body's part of a pool. Dropping it gives that back.
#[derive(Default)]
pub struct Reservation(Vec<OwnedSemaphorePermit>);

struct ReservedBytes {
    bytes: Bytes,
    _reservation: Reservation,
}

impl AsRef<[u8]> for ReservedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Reservation {
    /// A connection drops a body as soon as it has queued the bytes, so the reservation must travel with those.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        if self.0.is_empty() { bytes } else { Bytes::from_owner(ReservedBytes { bytes, _reservation: self }) }
    }

    /// The response's body must be in memory.
    pub async fn hold_until_sent(self, response: Response<Body>) -> Response<Body> {
        if self.0.is_empty() {
            return response;
        }
        let (parts, body) = response.into_parts();
        let bytes = body.collect().await.map(|whole| whole.to_bytes()).unwrap_or_default();
        Response::from_parts(parts, self.attach(bytes).into())
    }
}
