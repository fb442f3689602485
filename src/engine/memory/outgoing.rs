//! Counts large cached bodies while they are sent, because a slow reader keeps one in memory after its eviction.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use parking_lot::Mutex;

use super::pool::{MemoryPool, Reservation, UNIT};
use crate::net::body::Body;

pub struct OutgoingBodies {
    pool: MemoryPool,
    /// Keyed by address and length, so that a body counts once, however many readers are taking it.
    bodies: Mutex<HashMap<(usize, usize), Weak<Bytes>>>,
}

struct SharedBytes(Arc<Bytes>);

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl OutgoingBodies {
    pub fn new(bytes: u64) -> Self {
        Self { pool: MemoryPool::new(bytes), bodies: Mutex::default() }
    }

    /// Returns `None` if there is no room for the response's body, which must be in memory.
    pub async fn admit(&self, response: Response<Body>) -> Option<Response<Body>> {
        if response.body().size_hint().lower() < UNIT as u64 {
            return Some(response);
        }
        let (parts, body) = response.into_parts();
        let bytes = Box::pin(body.collect()).await.ok()?.to_bytes();
        Some(Response::from_parts(parts, Bytes::from_owner(self.track(bytes)?).into()))
    }

    fn track(&self, bytes: Bytes) -> Option<SharedBytes> {
        let (mut bodies, address) = (self.bodies.lock(), (bytes.as_ptr().addr(), bytes.len()));
        if let Some(counted) = bodies.get(&address).and_then(Weak::upgrade) {
            return Some(SharedBytes(counted));
        }
        bodies.retain(|_, body| body.strong_count() > 0);
        let mut reservation = Reservation::default();
        let counted =
            self.pool.try_reserve(&mut reservation, bytes.len()).then(|| Arc::new(reservation.attach(bytes)))?;
        bodies.insert(address, Arc::downgrade(&counted));
        Some(SharedBytes(counted))
    }
}
