//! Accepts connections, within `limits.connections`.

use std::{io, os::fd::AsFd, sync::Arc, time::Duration};

use tokio::{
    io::Interest,
    sync::{Notify, Semaphore},
};

use super::{listener::Listener, systemd};
use crate::{
    endpoint::{Endpoint, ListenerKind},
    transport::{Socket, fastcgi, http, register_descriptor},
};

const ACCEPT_BACKOFF: Duration = Duration::from_millis(250);

/// The future runs until shutdown begins.
pub fn accept_connections(mut listener: Listener, endpoint: Arc<Endpoint>) -> io::Result<impl Future<Output = ()>> {
    listener.set_nonblocking()?;
    let (kind, server) = (listener.kind, endpoint.server.clone());
    let mut inherited_connections = std::mem::take(&mut listener.inherited_connections);
    let permits = Arc::new(Semaphore::new(server.get_snapshot().settings.limits.connections));
    // Idle connections wait on this in FIFO order, so a notification closes the one that has been idle longest.
    let eviction = Arc::new(Notify::new());
    let (shutdown_token, listener) =
        (server.shutdown_token.clone(), register_descriptor(listener, Interest::READABLE)?);
    let accept_loop = async move {
        loop {
            let accepted = match inherited_connections.pop() {
                Some(socket) => socket.set_nonblocking(true).map(|()| (socket, None)),
                None => listener.async_io(Interest::READABLE, Listener::accept).await,
            };
            let (socket, address) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    // Usually the process is out of descriptors. The connection stays in the backlog meanwhile.
                    log::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                    continue;
                }
            };
            if permits.available_permits() == 0 {
                log::warn!("limits.connections is reached, so the oldest idle connection is closed");
                eviction.notify_one();
            }
            let Ok(permit) = permits.clone().acquire_owned().await else { return };
            let socket = Socket::new(socket, server.get_snapshot().settings.limits.client_timeout.0);
            let (endpoint, eviction) = (endpoint.clone(), eviction.clone());
            server.connection_tasks.spawn(async move {
                if kind != ListenerKind::FastCgi {
                    Box::pin(http::serve_connection(socket, endpoint, kind, address, &eviction)).await;
                } else if let Some(idle) = Box::pin(fastcgi::serve_connection(socket, endpoint, &eviction)).await {
                    systemd::store_fd(idle.as_fd());
                }
                drop(permit);
            });
        }
    };
    Ok(async move { _ = shutdown_token.run_until_cancelled(accept_loop).await })
}
