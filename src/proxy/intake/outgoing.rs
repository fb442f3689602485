//! Large bodies of kept feeds that are being sent. A slow reader keeps one in memory after the caches have let it go.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use parking_lot::Mutex;

use super::pool::{PORTION, Pool, Share};
use crate::net::body::Body;

pub struct Outgoing {
    pool: Pool,
    /// By address and length: a body counts once, however many readers are taking it.
    bodies: Mutex<HashMap<(usize, usize), Weak<Bytes>>>,
}

struct Lent(Arc<Bytes>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Outgoing {
    pub fn new(bytes: u64) -> Self {
        Self { pool: Pool::new(bytes), bodies: Mutex::default() }
    }

    /// `None` if there is no room for the answer's body, which must be in memory.
    pub async fn admit(&self, answer: Response<Body>) -> Option<Response<Body>> {
        if answer.body().size_hint().lower() < PORTION as u64 {
            return Some(answer);
        }
        let (parts, body) = answer.into_parts();
        let bytes = Box::pin(body.collect()).await.ok()?.to_bytes();
        Some(Response::from_parts(parts, Bytes::from_owner(self.lend(bytes)?).into()))
    }

    fn lend(&self, bytes: Bytes) -> Option<Lent> {
        let (mut bodies, place) = (self.bodies.lock(), (bytes.as_ptr().addr(), bytes.len()));
        if let Some(counted) = bodies.get(&place).and_then(Weak::upgrade) {
            return Some(Lent(counted));
        }
        bodies.retain(|_, body| body.strong_count() > 0);
        let mut share = Share::default();
        let counted = self.pool.cover(&mut share, bytes.len()).then(|| Arc::new(share.tie_to(bytes)))?;
        bodies.insert(place, Arc::downgrade(&counted));
        Some(Lent(counted))
    }
}
