//! Finds out when an origin that took no connection takes them again, so that a quiet site's alert ends by itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::core::time::Time;
use crate::engine::{Engine, Origin, Upstreams};
use crate::runtime::clock::Clock;

const INTERVAL: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 32;

pub struct Recheck {
    upstreams: Arc<Upstreams>,
    clock: Clock,
    last: Time,
}

impl Recheck {
    pub fn new(engine: &Engine) -> Self {
        Self { upstreams: engine.upstreams.clone(), clock: engine.clock.clone(), last: engine.clock.now() }
    }

    /// Opens one connection for all the upstreams that name the same server, and sends nothing on it.
    pub async fn tick(&mut self) {
        let now = self.clock.now();
        if now.is_within(INTERVAL, self.last) {
            return;
        }
        self.last = now;
        let mut by_server = HashMap::<_, Vec<Arc<Origin>>>::new();
        for origin in &self.upstreams.current().origins {
            if origin.health.outage().is_some_and(|outage| outage.is_unreachable) {
                let upstream = &origin.upstream;
                let addresses: Vec<_> = upstream.addresses.iter().map(ToString::to_string).collect();
                by_server.entry((upstream.name(), addresses, upstream.ca.clone())).or_default().push(origin.clone());
            }
        }
        stream::iter(by_server.into_values()).for_each_concurrent(AT_ONCE, |origins| check(origins, &self.clock)).await;
    }
}

async fn check(origins: Vec<Arc<Origin>>, clock: &Clock) {
    if let Some(first) = origins.first()
        && first.client.can_connect().await
    {
        origins.iter().for_each(|origin| origin.health.note_connection(clock.now()));
    }
}
