//! A reader's connection, until it is known which HTTP it speaks.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::crowd::{Crowd, Seat};
use super::front::Front;
use super::socket::{Exchange, Socket};
use super::wire::Wire;
use super::{balancer, http1, http2};
use crate::net::tls::CHALLENGE_PROTOCOL;
use crate::proxy::Peer;

/// For the PROXY header, and again for the TLS handshake.
const GREETING: Duration = Duration::from_secs(10);
/// How long a new connection that is asked to leave has for getting its first request in.
pub const GRACE: Duration = Duration::from_secs(1);
const TOO_MANY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 10\r\nconnection: close\r\n\
    content-type: text/plain\r\ncontent-length: 22\r\n\r\nToo many connections.\n";

/// The limits that were in force when a connection began.
#[derive(Clone, Copy)]
pub struct Terms {
    pub peer: Peer,
    pub timeout: Duration,
    pub header_size: usize,
}

/// All but plain HTTP/1 is boxed, so that an idle connection stays small.
pub async fn serve(mut wire: Wire, peer: Peer, front: Arc<Front>) {
    let (mut terms, most, is_balancer) = {
        let config = front.proxy.config();
        (
            Terms { peer, timeout: config.reader_timeout, header_size: config.limits.header_size },
            config.limits.connections.min(front.capacity),
            config.proxy_protocol.iter().any(|network| network.contains(&peer.address)),
        )
    };
    let _seat = match front.crowd.seat(most) {
        Some(seat) => seat,
        None => match Box::pin(queue(&mut wire, peer, &front.crowd, most)).await {
            Some(seat) => seat,
            None => return,
        },
    };
    if is_balancer {
        let Some(client) = Box::pin(balanced_client(&mut wire, terms, &front.crowd)).await else { return };
        terms.peer.address = client;
    }

    let exchange = Arc::new(Exchange::default());
    let socket = Socket::new(wire, Arc::clone(&exchange), terms.timeout);
    if peer.secure {
        Box::pin(serve_securely(socket, &exchange, terms, &front)).await;
    } else {
        http1::serve(socket, &exchange, terms, &front).await;
    }
}

async fn serve_securely(socket: Socket, exchange: &Arc<Exchange>, terms: Terms, front: &Arc<Front>) {
    let Some(https) = &front.https else { return };
    let stream = match greet(Box::pin(https.acceptor.accept(socket)), terms, &front.crowd).await {
        Some(Ok(stream)) => Box::new(stream),
        Some(Err(error)) => return tracing::debug!("a TLS handshake failed: {error}"),
        None => return tracing::debug!("a TLS handshake took too long"),
    };
    match stream.get_ref().1.alpn_protocol() {
        Some(b"h2") => Box::pin(http2::serve(stream, terms, front)).await,
        Some(CHALLENGE_PROTOCOL) => {}
        _ => http1::serve(stream, exchange, terms, front).await,
    }
}

async fn balanced_client(wire: &mut Wire, terms: Terms, crowd: &Crowd) -> Option<IpAddr> {
    let balancer = terms.peer.address;
    let client = greet(balancer::client(wire.stream().ok()?, balancer), terms, crowd).await?;
    client.inspect_err(|error| tracing::debug!(cause = ?error.to_string(), "no PROXY header from {balancer}")).ok()
}

/// `None` if `greeting` takes too long.
async fn greet<T>(greeting: impl Future<Output = T>, terms: Terms, crowd: &Crowd) -> Option<T> {
    let mut greeting = pin!(timeout(GREETING.min(terms.timeout), greeting));
    tokio::select! {
        biased;
        done = &mut greeting => return done.ok(),
        () = crowd.asked_to_leave() => crowd.ask_another(),
    }
    timeout(GRACE, greeting).await.ok()?.ok()
}

async fn queue<'a>(wire: &mut Wire, peer: Peer, crowd: &'a Crowd, most: usize) -> Option<Seat<'a>> {
    let at_door = match crowd.wait_for_seat(most).await {
        Ok(seat) => return Some(seat),
        Err(at_door) => at_door,
    };
    // Over TLS, saying why would cost a handshake.
    if at_door.is_some() && !peer.secure {
        let refusal = async {
            let stream = wire.stream()?;
            stream.write_all(TOO_MANY).await?;
            stream.shutdown().await?;
            // Closing on an unread request would reset the connection.
            tokio::io::copy(stream, &mut tokio::io::sink()).await
        };
        let _ = timeout(GRACE, refusal).await;
    }
    None
}
