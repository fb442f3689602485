//! The listening sockets: those that we inherit, and those that we bind.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use socket2::{Domain, SockRef, Socket, Type};

use super::StartError;
use crate::config::{Config, Listen, overlap};

pub const BACKLOG: i32 = 4096;
#[cfg(target_os = "linux")]
const MAX_UNSENT: u32 = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Secure,
    Admin,
}

/// A socket that is listening already.
pub enum Inherited {
    /// It came by socket activation, and is used whatever its address.
    Activated(TcpListener),
    /// It came from the process before us, and is used if its address is still configured.
    Taken(TcpListener),
}

pub struct Port {
    pub role: Role,
    pub address: SocketAddr,
    pub listener: TcpListener,
}

impl Port {
    /// Its address, and `0.0.0.0` too if it is a `[::]` that takes IPv4.
    pub fn by_family(&self) -> impl Iterator<Item = SocketAddr> {
        let is_dual_stack = self.address.ip() == Ipv6Addr::UNSPECIFIED
            && SockRef::from(&self.listener).only_v6().is_ok_and(|only_v6| !only_v6);
        let ipv4 = is_dual_stack.then(|| (Ipv4Addr::UNSPECIFIED, self.address.port()).into());
        std::iter::once(self.address).chain(ipv4)
    }
}

pub fn wanted(config: &Config) -> impl Iterator<Item = (Role, &Listen)> {
    let tls = config.tls.as_ref().map(|tls| (Role::Secure, &tls.listen));
    let admin = config.admin.listen.as_ref().map(|listen| (Role::Admin, listen));
    std::iter::once((Role::Plain, &config.listen)).chain(tls).chain(admin)
}

pub fn open(config: &Config, inherited: Vec<Inherited>) -> Result<Vec<Port>, StartError> {
    let (mut activated, mut taken) = (Vec::new(), Vec::new());
    for socket in inherited {
        match socket {
            Inherited::Activated(listener) => activated.push(listener),
            Inherited::Taken(listener) => taken.push(listener),
        }
    }
    let is_activated = !activated.is_empty();
    let mut ports = assign(config, activated)?;
    let replaced = reuse(config, taken, &mut ports).map_err(StartError::Inherited)?;
    let inherited = ports.len();
    for (role, listen) in wanted(config) {
        let given: Vec<_> = ports.iter().filter(|port| port.role == role).flat_map(Port::by_family).collect();
        // Sockets at other addresses than those listed stand in for the whole list.
        if given.iter().any(|&given| !listen.by_family().any(|address| overlap(address, given))) {
            continue;
        }
        for &address in listen.iter() {
            let is_dual_stack = listen.is_dual_stack(address);
            let ipv4 = (Ipv4Addr::UNSPECIFIED, address.port()).into();
            let is_served = |&given: &SocketAddr| match is_activated {
                true => overlap(address, given) || (is_dual_stack && overlap(ipv4, given)),
                false => given == address,
            };
            if given.iter().any(is_served) {
                continue;
            }
            let kept = ports[..inherited].iter().filter(|port| port.role == role && !is_activated);
            let earlier: Vec<_> = kept.map(|port| &port.listener).chain(&replaced).collect();
            match bind(address, is_dual_stack && !given.contains(&ipv4), &earlier) {
                Ok((listener, address)) => ports.push(Port { role, address, listener }),
                Err(cause) if is_ipv6_off(address, &cause) && listen.iter().any(SocketAddr::is_ipv4) => {
                    tracing::warn!("IPv6 is turned off on this machine, so {address} is left out: {cause}");
                }
                Err(cause) => return Err(StartError::Listen { address, cause }),
            }
        }
    }
    #[cfg(target_os = "linux")]
    ports.iter().for_each(|port| tune(port, config));
    Ok(ports)
}

/// An inherited socket takes the `listen` with its address, else the one with its port, else the first that is left.
fn assign(config: &Config, inherited: Vec<TcpListener>) -> Result<Vec<Port>, StartError> {
    let (mut ports, mut unmatched) = (Vec::new(), Vec::new());
    // Whether the admin port needs a token depends on its address, so that must match exactly.
    let public = || wanted(config).filter(|(role, _)| *role != Role::Admin);
    for listener in inherited {
        listener.set_nonblocking(true).map_err(StartError::Inherited)?;
        let address = listener.local_addr().map_err(StartError::Inherited)?;
        let by_port = || public().find(|(_, listen)| listen.iter().any(|named| named.port() == address.port()));
        match wanted(config).find(|(_, listen)| listen.contains(&address)).or_else(by_port) {
            Some((role, _)) => ports.push(Port { role, address, listener }),
            None => unmatched.push((listener, address)),
        }
    }
    for (listener, address) in unmatched {
        let sibling = ports.iter().find(|port| port.role != Role::Admin && port.address.port() == address.port());
        let left = || public().map(|(role, _)| role).find(|role| !ports.iter().any(|port| port.role == *role));
        let role = sibling.map(|port| port.role).or_else(left).ok_or(StartError::Unmatched(address))?;
        ports.push(Port { role, address, listener });
    }
    Ok(ports)
}

/// Adds the sockets that take nothing but what is configured to `ports`, and returns the others. One on
/// `127.0.0.1:80` is kept beside a new `0.0.0.0:80`, because it gets its connections up to the moment that it closes.
fn reuse(config: &Config, taken: Vec<TcpListener>, ports: &mut Vec<Port>) -> io::Result<Vec<TcpListener>> {
    let addresses = taken.iter().map(TcpListener::local_addr).collect::<io::Result<Vec<_>>>()?;
    let mut replaced = Vec::new();
    for (listener, &address) in taken.into_iter().zip(&addresses) {
        let port = Port { role: Role::Plain, address, listener };
        let fits = |listen: &Listen| {
            let ipv4 = (Ipv4Addr::UNSPECIFIED, address.port()).into();
            let has_ipv4 = addresses.contains(&ipv4) || port.by_family().any(|own| own == ipv4);
            let lacks_ipv4 = listen.is_dual_stack(address) && !has_ipv4;
            let covers = |named: SocketAddr, own| named == own || (named.ip().is_unspecified() && overlap(named, own));
            !lacks_ipv4 && port.by_family().all(|own| listen.by_family().any(|named| covers(named, own)))
        };
        match wanted(config).find(|(_, listen)| fits(listen)) {
            Some((role, _)) => ports.push(Port { role, ..port }),
            None => replaced.push(port.listener),
        }
    }
    Ok(replaced)
}

/// If one of the `earlier` sockets is in the way, as `127.0.0.1:80` is of `0.0.0.0:80`, `SO_REUSEPORT` is set for just
/// this moment.
fn bind(address: SocketAddr, is_dual_stack: bool, earlier: &[&TcpListener]) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    // This lets a restart bind the same port at once.
    socket.set_reuse_address(true)?;
    if address.ip() == Ipv6Addr::UNSPECIFIED && !is_dual_stack {
        socket.set_only_v6(true)?;
    }
    let is_on_port = |old: &&TcpListener| old.local_addr().is_ok_and(|old| old.port() == address.port());
    let share = |is_on| {
        let mut in_the_way = earlier.iter().copied().filter(is_on_port);
        in_the_way.try_for_each(|old| SockRef::from(old).set_reuse_port(is_on).and(socket.set_reuse_port(is_on)))
    };
    let listening = share(true).and_then(|()| socket.bind(&address.into())).and_then(|()| socket.listen(BACKLOG));
    listening.and(share(false))?;
    let listener = TcpListener::from(socket);
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}

/// Every machine with IPv6 has `[::]` and `[::1]`. Any other address that is missing may be a slip.
fn is_ipv6_off(address: SocketAddr, error: &io::Error) -> bool {
    let is_everywhere = address.ip() == Ipv6Addr::UNSPECIFIED || address.ip() == Ipv6Addr::LOCALHOST;
    is_everywhere && matches!(error.raw_os_error(), Some(libc::EAFNOSUPPORT | libc::EADDRNOTAVAIL))
}

/// Connections inherit these options.
#[cfg(target_os = "linux")]
fn tune(port: &Port, config: &Config) {
    let socket = SockRef::from(&port.listener);
    // Without this, the kernel queues megabytes, which hides a slow reader's progress.
    let _ = socket.set_tcp_notsent_lowat(MAX_UNSENT);
    let _ = socket.set_tcp_nodelay(true);
    // Our answer to a ClientHello acknowledges it, which saves a packet. A client that writes twice before it reads
    // could wait 40 ms for that, as one may with a plain request's head and body, or with a PROXY header.
    if port.role == Role::Secure && config.proxy_protocol.is_empty() {
        let _ = socket.set_tcp_quickack(false);
    }
}
