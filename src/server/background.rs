//! The background loop, whose ticks fetch due feeds, sweep the store and renew certificates.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::{Mode, ServerState, log_panic};
use crate::core::time::SECOND;

/// A request for a tick, which is answered when the tick has ended.
pub type TickRequest = oneshot::Sender<()>;

/// A tick doesn't wait for the one before, in which a fetch may hang.
pub async fn run(state: Arc<ServerState>, mode: Mode, mut requests: mpsc::UnboundedReceiver<TickRequest>) {
    let mut running = JoinSet::new();
    loop {
        let request = tokio::select! {
            () = state.clock.sleep(SECOND), if mode == Mode::Live => None,
            Some(request) = requests.recv() => Some(request),
            else => return,
        };
        while running.try_join_next().is_some() {}
        let state = Arc::clone(&state);
        running.spawn(log_panic("a background tick", async move {
            state.tick().await;
            let _ = request.map(|request| request.send(()));
        }));
    }
}
