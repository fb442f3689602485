//! Relays a connection that has switched protocols (RFC 9110 §7.8), such as a WebSocket, without reading it.

use std::io;
use std::time::Duration;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};

use crate::core::time::Time;
use crate::runtime::clock::Clock;

const BUFFER: usize = 8 << 10;

/// A 101 carries this among its extensions. The client's connection runs it once the 101 is sent.
#[derive(Clone)]
pub struct Tunnel {
    pub(super) reader: OnUpgrade,
    pub(super) origin: OnUpgrade,
    pub(super) clock: Clock,
    pub(super) idle: Duration,
}

impl Tunnel {
    /// Copies both ways, until either side ends or both are silent for `idle`.
    pub async fn run(self) {
        let Self { reader, origin, clock, idle } = self;
        let activity = Activity { last: Mutex::new(clock.now()), clock };
        tokio::select! {
            ended = relay(reader, origin, &activity) => {
                if let Err(error) = ended {
                    tracing::debug!("a tunnel broke: {error}");
                }
            }
            () = activity.silence(idle) => tracing::debug!("closed a tunnel that was silent for {idle:?}"),
        }
    }
}

struct Activity {
    clock: Clock,
    last: Mutex<Time>,
}

impl Activity {
    async fn silence(&self, idle: Duration) {
        loop {
            let last = *self.last.lock();
            self.clock.sleep(idle.saturating_sub(self.clock.now().since(last))).await;
            if *self.last.lock() == last {
                return;
            }
        }
    }
}

async fn relay(reader: OnUpgrade, origin: OnUpgrade, activity: &Activity) -> io::Result<()> {
    let (reader, origin) = tokio::try_join!(reader, origin).map_err(io::Error::other)?;
    let (from_reader, to_reader) = split(TokioIo::new(reader));
    let (from_origin, to_origin) = split(TokioIo::new(origin));
    tokio::select! {
        ended = copy(from_reader, to_origin, activity) => ended,
        ended = copy(from_origin, to_reader, activity) => ended,
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    activity: &Activity,
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER];
    loop {
        let length = from.read(&mut buffer).await?;
        if length == 0 {
            return to.shutdown().await;
        }
        *activity.last.lock() = activity.clock.now();
        to.write_all(&buffer[..length]).await?;
        // TLS holds bytes back until told otherwise.
        to.flush().await?;
    }
}
