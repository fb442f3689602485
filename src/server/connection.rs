//! The start of a reader's connection: its permit, PROXY header and TLS handshake, and the choice of HTTP version.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use rustls::server::Acceptor;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use super::coalesce::ClosingTogether;
use super::limiter::{Generation, Permit};
use super::socket::{ClientSocket, RequestState};
use super::tcp::LazyStream;
use super::{ServerState, http1, http2, proxy_protocol};
use crate::net::tls::CHALLENGE_PROTOCOL;
use crate::proxy::Peer;

/// The time allowed for the PROXY header, and again for the TLS handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A new connection that is asked to close has this long to send its first request.
pub const GRACE: Duration = Duration::from_secs(1);
/// An overloaded server answers 503, and may add `Retry-After` (RFC 9110 §15.6.4).
const TOO_MANY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 10\r\nconnection: close\r\n\
    content-type: text/plain\r\ncontent-length: 22\r\n\r\nToo many connections.\n";

/// A connection's peer, and the limits that were in force when it began.
#[derive(Clone, Copy)]
pub struct ConnParams {
    pub peer: Peer,
    pub generation: Generation,
    pub timeout: Duration,
    pub send_timeout: Duration,
    pub header_size: usize,
}

/// Every path but plain HTTP/1 is boxed, so that the task of an idle connection stays small.
pub async fn serve(mut stream: LazyStream, peer: Peer, generation: Generation, state: Arc<ServerState>) {
    let (mut params, limit, is_balancer) = {
        let config = state.app.config();
        let params = ConnParams {
            peer,
            generation,
            timeout: config.reader_timeout,
            send_timeout: config.send_timeout,
            header_size: config.limits.header_size,
        };
        let is_balancer = config.proxy_protocol.iter().any(|network| network.contains(&peer.address));
        (params, config.limits.connections.min(state.capacity), is_balancer)
    };
    let _permit = match state.limiter.try_acquire(limit) {
        Some(permit) => permit,
        None => match Box::pin(queue(&mut stream, peer, &state, limit)).await {
            Some(permit) => permit,
            None => return,
        },
    };
    if is_balancer {
        let Some(client) = Box::pin(read_proxy_header(&mut stream, params, &state)).await else { return };
        params.peer.address = client;
    }

    let current = Arc::new(RequestState::default());
    let socket = ClientSocket::new(stream, Arc::clone(&current), params.send_timeout);
    if peer.secure {
        Box::pin(serve_tls(socket, &current, params, &state)).await;
    } else {
        http1::serve(socket, &current, params, &state).await;
    }
}

async fn serve_tls(socket: ClientSocket, current: &Arc<RequestState>, params: ConnParams, state: &Arc<ServerState>) {
    let Some(https) = &state.https else { return };
    let handshake = async {
        let start = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
        let config = https.certificates.server_config(&start.client_hello());
        start.into_stream(config).await
    };
    let stream = match with_timeout(Box::pin(handshake), params, state).await {
        Some(Ok(stream)) => Box::new(ClosingTogether { stream, current: Arc::clone(current) }),
        Some(Err(error)) => return tracing::debug!("a TLS handshake failed: {error}"),
        None => return tracing::debug!("a TLS handshake took too long"),
    };
    match stream.stream.get_ref().1.alpn_protocol() {
        Some(b"h2") => Box::pin(http2::serve(stream, current, params, state)).await,
        Some(CHALLENGE_PROTOCOL) => {}
        _ => http1::serve(stream, current, params, state).await,
    }
}

async fn read_proxy_header(stream: &mut LazyStream, params: ConnParams, state: &ServerState) -> Option<IpAddr> {
    let balancer = params.peer.address;
    let client = with_timeout(proxy_protocol::read_client(stream.registered().ok()?, balancer), params, state).await?;
    client.inspect_err(|error| tracing::debug!(cause = ?error.to_string(), "no PROXY header from {balancer}")).ok()
}

pub async fn with_timeout<T>(handshake: impl Future<Output = T>, params: ConnParams, state: &ServerState) -> Option<T> {
    let mut handshake = pin!(timeout(HANDSHAKE_TIMEOUT.min(params.timeout), handshake));
    tokio::select! {
        biased;
        done = &mut handshake => return done.ok(),
        () = state.limiter.close_requested(params.generation) => state.limiter.evict_another(),
    }
    timeout(GRACE, handshake).await.ok()?.ok()
}

async fn queue<'a>(stream: &mut LazyStream, peer: Peer, state: &'a ServerState, limit: usize) -> Option<Permit<'a>> {
    let queue_slot = match state.limiter.acquire(limit).await {
        Ok(permit) => return Some(permit),
        Err(queue_slot) => queue_slot,
    };
    // Over TLS, the 503 would cost a handshake.
    if queue_slot.is_some() && !peer.secure {
        let refusal = async {
            let stream = stream.registered()?;
            stream.write_all(TOO_MANY).await?;
            stream.shutdown().await?;
            // Closing on an unread request would reset the connection (RFC 9112 §9.6).
            tokio::io::copy(stream, &mut tokio::io::sink()).await
        };
        let _ = timeout(GRACE, refusal).await;
    }
    None
}
