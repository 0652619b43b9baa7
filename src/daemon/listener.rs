//! Binds listening sockets, or inherits them from systemd.

use std::{
    fmt, fs, io,
    net::{IpAddr, TcpListener},
    os::fd::{AsRawFd, RawFd},
    os::unix::{
        fs::{FileTypeExt, lchown},
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use nix::{
    fcntl::AT_FDCWD,
    sys::{
        socket::SockFlag,
        stat::{FchmodatFlags, Mode, fchmodat},
    },
    unistd::Group,
};

use super::systemd;
use crate::endpoint::ListenerKind;

pub const DEFAULT_SOCKET: &str = "/run/php/mcpman.sock";
const WEB_SERVER_GROUP: &str = "www-data";

pub struct Listener {
    // Dropped first, while the socket still keeps another daemon from replacing the file.
    owned_file: Option<OwnedSocketFile>,
    socket: socket2::Socket,
    pub kind: ListenerKind,
    /// Connections that the previous daemon stored with systemd.
    pub(super) inherited_connections: Vec<socket2::Socket>,
}

/// A socket file that this process created, and removes when dropped.
struct OwnedSocketFile(PathBuf);

impl Drop for OwnedSocketFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

impl Listener {
    /// `address` is a path, or `HOST:PORT`.
    pub fn bind_fastcgi(address: &str) -> Result<Self> {
        let ends_in_port = address.rsplit(':').next().is_some_and(|port| port.parse::<u32>().is_ok());
        let is_tcp = address.contains("://") || (ends_in_port && !address.contains('/'));
        let bound = if is_tcp { bind_tcp(address, ListenerKind::FastCgi) } else { bind_unix(Path::new(address)) };
        bound.with_context(|| format!("cannot listen on {address}"))
    }

    pub fn bind_http(address: &str) -> Result<Self> {
        bind_tcp(address, ListenerKind::Http).with_context(|| format!("cannot listen on {address}"))
    }

    /// Returns the FastCGI sockets that systemd passed, if any.
    pub fn inherit_from_systemd() -> Result<Vec<Self>> {
        let mut passed = listenfd::ListenFd::from_env();
        let (mut listeners, mut inherited_connections) = (Vec::new(), Vec::new());
        for index in 0..passed.len() {
            let socket = match passed.take_unix_listener(index) {
                Ok(socket) => socket.map(socket2::Socket::from),
                Err(_) => passed
                    .take_tcp_listener(index)
                    .context("systemd passed a socket that is not a ListenStream")?
                    .map(socket2::Socket::from),
            };
            match socket {
                Some(socket) if socket.is_listener()? => listeners.push(Self::new(socket, ListenerKind::FastCgi)),
                connection => inherited_connections.extend(connection),
            }
        }
        if let Some(first) = listeners.first_mut().filter(|_| !inherited_connections.is_empty()) {
            first.inherited_connections = inherited_connections;
            systemd::release_stored_fds();
        }
        Ok(listeners)
    }

    fn new(socket: socket2::Socket, kind: ListenerKind) -> Self {
        Self { owned_file: None, socket, kind, inherited_connections: Vec::new() }
    }

    pub fn get_tcp_address(&self) -> Option<std::net::SocketAddr> {
        self.socket.local_addr().ok()?.as_socket()
    }

    pub(super) fn set_nonblocking(&self) -> io::Result<()> {
        self.socket.set_nonblocking(true)
    }

    pub(super) fn accept(&self) -> io::Result<(socket2::Socket, Option<IpAddr>)> {
        let (socket, peer) = self.socket.accept4((SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK).bits())?;
        let address = peer.as_socket().map(|peer| peer.ip());
        if address.is_some() {
            socket.set_tcp_nodelay(true)?;
        }
        Ok((socket, address))
    }
}

impl AsRawFd for Listener {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

fn bind_tcp(address: &str, kind: ListenerKind) -> Result<Listener> {
    match address.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() => {
            Ok(Listener::new(TcpListener::bind(address)?.into(), kind))
        }
        _ => bail!("expected HOST:PORT, such as 127.0.0.1:8765"),
    }
}

fn bind_unix(path: &Path) -> Result<Listener> {
    if let Ok(existing) = fs::symlink_metadata(path) {
        match UnixStream::connect(path) {
            _ if !existing.file_type().is_socket() => bail!("{} exists and is not a Unix socket", path.display()),
            Ok(_) => bail!("another process still serves it; stop the PHP pool, or the other mcpman, first"),
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            Err(error) => return Err(error.into()),
        }
    }
    let mut listener = Listener::new(UnixListener::bind(path)?.into(), ListenerKind::FastCgi);
    listener.owned_file = Some(OwnedSocketFile(std::path::absolute(path)?));
    // The web server owns /run/php and could swap the socket for a link, so links are not followed.
    fchmodat(AT_FDCWD, path, Mode::from_bits_truncate(0o660), FchmodatFlags::NoFollowSymlink)?;
    if let Ok(Some(group)) = Group::from_name(WEB_SERVER_GROUP) {
        // Only root and the group's members may do this.
        _ = lchown(path, None, Some(group.gid.as_raw()));
    }
    Ok(listener)
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = || Some(self.socket.local_addr().ok()?.as_pathname()?.display().to_string());
        let address = self.get_tcp_address().map(|address| address.to_string()).or_else(path).unwrap_or_default();
        match self.kind {
            ListenerKind::FastCgi => write!(f, "{address} (FastCGI)"),
            ListenerKind::Http => write!(f, "http://{address}"),
            ListenerKind::UnauthenticatedHttp => write!(f, "http://{address} (no token needed)"),
        }
    }
}
