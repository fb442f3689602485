//! A reader's TCP connection. Most bring one request and take one small answer, so a socket is registered with
//! the runtime only once there is something to wait for.

use std::io::{self, IoSlice, Read};
use std::net::{IpAddr, Shutdown};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use socket2::{SockRef, Socket};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, Interest, ReadBuf};
use tokio::net::TcpStream;

/// The runtime cannot make an unregistered socket yield to others, so one gets only this many system calls.
const DIRECT_CALLS: u8 = 3;
const FIRST_READ: usize = 1024;
#[cfg(target_os = "linux")]
const MORE_TO_SEND: i32 = libc::MSG_MORE;
#[cfg(not(target_os = "linux"))]
const MORE_TO_SEND: i32 = 0;

pub struct Listener(AsyncFd<Socket>);

impl Listener {
    #[expect(deprecated, reason = "its successor is unsafe, for types that may swap their descriptor; this one can't")]
    pub fn new(listener: std::net::TcpListener) -> io::Result<Self> {
        AsyncFd::with_interest(listener.into(), Interest::READABLE).map(Self)
    }

    pub async fn accept(&self) -> io::Result<(LazyStream, IpAddr)> {
        self.0.async_io(Interest::READABLE, |_| self.try_accept()).await
    }

    /// Fails with `WouldBlock` if the backlog is empty.
    pub fn try_accept(&self) -> io::Result<(LazyStream, IpAddr)> {
        let (socket, peer) = accept(self.0.get_ref())?;
        let peer = peer.as_socket().ok_or(io::ErrorKind::ConnectionAborted)?.ip().to_canonical();
        Ok((LazyStream::Unregistered(socket, DIRECT_CALLS), peer))
    }
}

/// The connection inherits `TCP_NODELAY` from the listener.
#[cfg(target_os = "linux")]
fn accept(listener: &Socket) -> io::Result<(Socket, socket2::SockAddr)> {
    listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)
}

#[cfg(not(target_os = "linux"))]
fn accept(listener: &Socket) -> io::Result<(Socket, socket2::SockAddr)> {
    let (socket, peer) = listener.accept()?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    Ok((socket, peer))
}

/// A TCP stream that registers with the runtime when it first has to wait.
#[derive(Default)]
pub enum LazyStream {
    /// The number says how many direct calls are left.
    Unregistered(Socket, u8),
    Registered(TcpStream),
    /// Registration failed, which closed the socket.
    #[default]
    Failed,
}

impl LazyStream {
    pub fn into_stream(self) -> io::Result<TcpStream> {
        match self {
            Self::Unregistered(socket, _) => TcpStream::from_std(socket.into()),
            Self::Registered(stream) => Ok(stream),
            Self::Failed => Err(io::ErrorKind::NotConnected.into()),
        }
    }

    pub fn registered(&mut self) -> io::Result<&mut TcpStream> {
        if let Self::Unregistered(..) = self {
            *self = Self::Registered(std::mem::take(self).into_stream()?);
        }
        if let Self::Registered(stream) = self { Ok(stream) } else { Err(io::ErrorKind::NotConnected.into()) }
    }

    /// Makes a system call without the runtime. Returns `None` if it would block, or no direct call is left.
    fn try_direct<T>(&mut self, call: impl FnOnce(&Socket) -> io::Result<T>) -> Option<io::Result<T>> {
        let Self::Unregistered(socket, calls @ 1..) = self else { return None };
        *calls -= 1;
        Some(call(socket)).filter(|result| !would_block(result))
    }

    pub fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let room = buffer.remaining().min(FIRST_READ);
        match self.try_direct(|mut socket| socket.read(buffer.initialize_unfilled_to(room))) {
            Some(read) => Poll::Ready(read.map(|length| buffer.advance(length))),
            None => Pin::new(self.registered()?).poll_read(cx, buffer),
        }
    }

    /// With `has_more`, the last bytes wait to share a packet with the next, or with `shutdown`. `writev` would go by
    /// way of the kernel's file layer, which costs a twentieth of a 304.
    pub fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
        has_more: bool,
    ) -> Poll<io::Result<usize>> {
        let flags = if has_more { MORE_TO_SEND } else { 0 };
        let send = |socket: &Socket| match parts {
            [only] => socket.send_with_flags(only, flags),
            _ => socket.send_vectored_with_flags(parts, flags),
        };
        if let Some(sent) = self.try_direct(send) {
            return Poll::Ready(sent);
        }
        let stream = &*self.registered()?;
        loop {
            ready!(stream.poll_write_ready(cx))?;
            let sent = stream.try_io(Interest::WRITABLE, || send(&SockRef::from(stream)));
            if !would_block(&sent) {
                return Poll::Ready(sent);
            }
        }
    }

    /// Sends the bytes that wait for more, as setting this option does (tcp(7)).
    pub fn push(&mut self) -> io::Result<()> {
        self.registered()?.set_nodelay(true)
    }

    pub fn shutdown(&self) -> io::Result<()> {
        let done = match self {
            Self::Unregistered(socket, _) => socket.shutdown(Shutdown::Write),
            Self::Registered(stream) => SockRef::from(stream).shutdown(Shutdown::Write),
            Self::Failed => Ok(()),
        };
        done.or_else(|error| if error.kind() == io::ErrorKind::NotConnected { Ok(()) } else { Err(error) })
    }
}

fn would_block<T>(result: &io::Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}
