//! The division of the process's limit on open files, so that no use of descriptors can take those of another.
//!
//! Clients get two thirds. Origin sockets, tunnels among them, share the other third with spool files. A request
//! that finds that third used up waits and is then refused, while feeds are still served from the cache.

use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::runtime::threads;

/// This outlasts the second for which a client that has left can keep its origin socket.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// For the listeners, the admin port's connections, the store and the logs.
const RESERVED: usize = 96;
const RESERVED_PER_CORE: usize = 4;
/// The most sockets that are set aside for clients over the connection limit, which wait or are sent a 503.
const MAX_OVERFLOW: usize = 512;

static UPSTREAM: LazyLock<(Semaphore, usize)> = LazyLock::new(|| {
    let share = FileShares::of_this_process().upstream;
    (Semaphore::new(share), share)
});

/// How many descriptors each use may hold.
#[derive(Clone, Copy, Debug)]
pub struct FileShares {
    /// Clients' connections that are served.
    pub connections: usize,
    /// Those, and the ones that are accepted only to wait or be refused.
    pub accepted: usize,
    /// Origin sockets and spool files.
    pub upstream: usize,
}

impl FileShares {
    pub fn of_this_process() -> Self {
        let files = getrlimit(Resource::Nofile).current.and_then(|files| usize::try_from(files).ok());
        Self::of(files.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS), threads::cores())
    }

    fn of(files: usize, cores: usize) -> Self {
        let usable = files - (RESERVED + RESERVED_PER_CORE * cores + files / 64).min(files / 2);
        let upstream = usable / 3;
        let accepted = usable - upstream;
        Self { connections: accepted - (accepted / 8).min(MAX_OVERFLOW), accepted, upstream }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the limit on open files leaves room for {0} origin sockets and spool files, and all are in use; \
     raise it with LimitNOFILE or `ulimit -n`"
)]
pub struct OutOfFiles(usize);

/// The right to keep one origin socket or spool file open.
pub struct FilePermit {
    _permit: SemaphorePermit<'static>,
    /// More than half of the share was free. Only then may a descriptor be kept that no request depends on, so idle
    /// sockets and spool files together never hold more than half.
    pub is_spare: bool,
}

impl FilePermit {
    /// Waits its turn for a socket.
    pub async fn acquire() -> Result<Self, OutOfFiles> {
        let (free, share) = &*UPSTREAM;
        match tokio::time::timeout(MAX_WAIT, free.acquire()).await {
            Ok(Ok(permit)) => Ok(Self::new(permit)),
            _ => Err(OutOfFiles(*share)),
        }
    }

    pub fn spare() -> Option<Self> {
        UPSTREAM.0.try_acquire().ok().map(Self::new).filter(|permit| permit.is_spare)
    }

    fn new(permit: SemaphorePermit<'static>) -> Self {
        let (free, share) = &*UPSTREAM;
        Self { _permit: permit, is_spare: free.available_permits() >= share.div_ceil(2) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn the_shares_leave_a_reserve_under_any_limit() {
        for (files, cores) in [(64, 2), (256, 64), (1024, 2), (1024, 128), (524_288, 16), (Semaphore::MAX_PERMITS, 2)] {
            let FileShares { connections, accepted, upstream } = FileShares::of(files, cores);
            assert!(0 < upstream && upstream < connections && connections < accepted, "{files}");
            assert!(files - accepted - upstream >= RESERVED.min(files / 2), "{files}");
        }
    }

    #[test]
    fn the_limit_of_the_systemd_unit_is_enough_for_the_default_connections() {
        let (shares, config) = (FileShares::of(65_536, 64), Config::for_upstream("http://127.0.0.1:1").unwrap());
        assert!(shares.upstream.min(shares.connections) >= config.limits.connections);
    }
}
