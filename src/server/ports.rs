//! The listening sockets: those that we inherit by socket activation, and those that we bind.

use std::io;
use std::net::{SocketAddr, TcpListener};

use tokio::net::TcpSocket;

use super::StartError;
use crate::config::Config;

const BACKLOG: u32 = 4096;
#[cfg(target_os = "linux")]
const MAX_UNSENT: u32 = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Secure,
    Admin,
}

pub struct Port {
    pub role: Role,
    pub address: SocketAddr,
    pub listener: TcpListener,
}

/// An inherited socket takes the `listen` with its address, else the one with its port, else the first that is left.
pub fn open(config: &Config, inherited: Vec<TcpListener>) -> Result<Vec<Port>, StartError> {
    let wanted = [
        (Role::Plain, Some(config.listen)),
        (Role::Secure, config.tls.as_ref().map(|tls| tls.listen)),
        (Role::Admin, config.admin.listen),
    ];
    let wanted = || wanted.into_iter().filter_map(|(role, address)| Some((role, address?)));
    let (mut ports, mut unmatched) = (Vec::new(), Vec::new());
    for socket in inherited {
        let (listener, address) = prepare(socket).map_err(StartError::Inherited)?;
        // Whether the admin port needs a token depends on its address, so that must match exactly.
        let by_port = || wanted().find(|(role, named)| *role != Role::Admin && named.port() == address.port());
        match wanted().find(|(_, named)| *named == address).or_else(by_port) {
            Some((role, _)) => ports.push(Port { role, address, listener }),
            None => unmatched.push((listener, address)),
        }
    }
    let mut unmatched = unmatched.into_iter();
    for (role, address) in wanted() {
        if !ports.iter().any(|port| port.role == role) {
            let spare = if role == Role::Admin { None } else { unmatched.next() };
            let (listener, address) = spare.map_or_else(|| bind(address), Ok)?;
            ports.push(Port { role, address, listener });
        }
    }
    // Connections inherit both options. Without the first, the kernel queues megabytes,
    // which hides a slow reader's progress.
    #[cfg(target_os = "linux")]
    for port in &ports {
        let _ = socket2::SockRef::from(&port.listener).set_tcp_notsent_lowat(MAX_UNSENT);
        let _ = socket2::SockRef::from(&port.listener).set_tcp_nodelay(true);
        // Our answer to a ClientHello acknowledges it, which saves a packet. A client that writes twice before it reads
        // could wait 40 ms for that, as one may with a plain request's head and body, or with a PROXY header.
        if port.role == Role::Secure && config.proxy_protocol.is_empty() {
            let _ = socket2::SockRef::from(&port.listener).set_tcp_quickack(false);
        }
    }
    unmatched.next().map_or(Ok(ports), |(_, address)| Err(StartError::Unmatched(address)))
}

fn prepare(socket: TcpListener) -> io::Result<(TcpListener, SocketAddr)> {
    socket.set_nonblocking(true)?;
    let address = socket.local_addr()?;
    Ok((socket, address))
}

fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr), StartError> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // This lets a restart bind the same port at once.
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        Ok((socket.listen(BACKLOG)?.into_std()?, bound))
    };
    bind().map_err(|cause| StartError::Listen { address, cause })
}
