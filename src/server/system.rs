//! Socket activation, readiness notices to systemd, the limit on open files, and socket options.

use std::io;
use std::net::TcpListener;

use listenfd::ListenFd;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Inherited;
use crate::net::open_files::FileShares;

const MAX_PREALLOCATED_FILES: usize = 65_535;

/// Takes the sockets of sd_listen_fds(3). This changes the environment, so call it before there are threads.
pub fn inherited_sockets() -> io::Result<Vec<Inherited>> {
    let mut inherited = ListenFd::from_env();
    let sockets = (0..inherited.len()).filter_map(|index| inherited.take_tcp_listener(index).transpose());
    sockets.map(|socket| socket.map(Inherited::Activated)).collect()
}

/// Raises the soft limit on open files to the hard one, and warns if that is too low for `connections`. Call it before
/// there are threads.
pub fn raise_file_limit(connections: usize) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this fails, the warning below says so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let FileShares { connections: capacity, upstream, .. } = FileShares::of_this_process();
    // Once there are threads, Linux stalls a caller for 10 ms or more each time it enlarges the table of descriptors.
    let highest = (capacity.min(connections) + upstream).min(MAX_PREALLOCATED_FILES);
    let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), highest as i32);
    if capacity < connections {
        tracing::warn!(
            "the limit on open files leaves room for {capacity} connections, not the {connections} of [limits], \
             and for {upstream} origin sockets; raise it with LimitNOFILE or `ulimit -n`"
        );
    }
}

/// Where the service manager listens, if there is one.
pub fn notify_socket() -> Option<std::ffi::OsString> {
    std::env::var_os("NOTIFY_SOCKET").filter(|path| !path.is_empty())
}

/// Tells the service manager of our state, as sd_notify(3) does.
pub fn notify(state: &str) {
    if let Some(path) = notify_socket()
        && let Err(error) = send(&path, state)
    {
        tracing::warn!("cannot send {state} to NOTIFY_SOCKET: {error}");
    }
}

fn send(path: &std::ffi::OsStr, state: &str) -> io::Result<usize> {
    use std::os::unix::net::UnixDatagram;

    let socket = UnixDatagram::unbound()?;
    #[cfg(target_os = "linux")]
    if let Some(name) = path.as_encoded_bytes().strip_prefix(b"@") {
        use std::os::linux::net::SocketAddrExt;
        let address = std::os::unix::net::SocketAddr::from_abstract_name(name)?;
        return socket.send_to_addr(state.as_bytes(), &address);
    }
    socket.send_to(state.as_bytes(), path)
}

/// Has the kernel keep a new connection for up to a second, until its first bytes are in. That saves a wake-up and
/// three system calls for each.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "neither socket2 nor rustix has TCP_DEFER_ACCEPT")]
pub(super) fn defer_accept(listener: &TcpListener) {
    use std::os::fd::AsRawFd;

    let seconds: libc::c_int = 1;
    let (value, length) = ((&raw const seconds).cast(), size_of_val(&seconds) as libc::socklen_t);
    // SAFETY: the descriptor is open while it is borrowed, and the kernel only reads `length` bytes at `value`.
    // If it refuses, connections are accepted as usual.
    unsafe { libc::setsockopt(listener.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_DEFER_ACCEPT, value, length) };
}
