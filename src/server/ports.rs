//! The listening sockets: those that we are handed, and those that we bind.

use std::io;
use std::net::{SocketAddr, TcpListener};

use tokio::net::TcpSocket;

use super::StartError;
use crate::config::Config;

const BACKLOG: u32 = 4096;
#[cfg(target_os = "linux")]
const MOST_UNSENT: u32 = 128 << 10;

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

/// A handed socket serves for the setting with its address, else with its port, else for the first that has none.
pub fn open(config: &Config, handed: Vec<TcpListener>) -> Result<Vec<Port>, StartError> {
    let wanted = [
        (Role::Plain, Some(config.listen)),
        (Role::Secure, config.tls.as_ref().map(|tls| tls.listen)),
        (Role::Admin, config.admin.listen),
    ];
    let wanted = || wanted.into_iter().filter_map(|(role, address)| Some((role, address?)));
    let (mut ports, mut strays) = (Vec::new(), Vec::new());
    for socket in handed {
        let (listener, address) = adopt(socket).map_err(StartError::Handed)?;
        // Whether the admin port needs a token depends on its address, so nothing else will do for it.
        let by_port = || wanted().find(|(role, named)| *role != Role::Admin && named.port() == address.port());
        match wanted().find(|(_, named)| *named == address).or_else(by_port) {
            Some((role, _)) => ports.push(Port { role, address, listener }),
            None => strays.push((listener, address)),
        }
    }
    let mut strays = strays.into_iter();
    for (role, address) in wanted() {
        if !ports.iter().any(|port| port.role == role) {
            let stray = if role == Role::Admin { None } else { strays.next() };
            let (listener, address) = stray.map_or_else(|| bind(address), Ok)?;
            ports.push(Port { role, address, listener });
        }
    }
    // Otherwise the kernel queues megabytes for a slow reader, whose progress we then don't see. Connections inherit it.
    #[cfg(target_os = "linux")]
    for port in &ports {
        let _ = socket2::SockRef::from(&port.listener).set_tcp_notsent_lowat(MOST_UNSENT);
        let _ = socket2::SockRef::from(&port.listener).set_tcp_nodelay(true);
    }
    strays.next().map_or(Ok(ports), |(_, address)| Err(StartError::Stray(address)))
}

fn adopt(socket: TcpListener) -> io::Result<(TcpListener, SocketAddr)> {
    socket.set_nonblocking(true)?;
    let address = socket.local_addr()?;
    Ok((socket, address))
}

fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr), StartError> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // For a restart on the same port.
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        Ok((socket.listen(BACKLOG)?.into_std()?, bound))
    };
    bind().map_err(|cause| StartError::Listen { address, cause })
}
