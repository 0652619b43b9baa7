//! Notifications to systemd: readiness, watchdog pings, and connections to keep across a restart.

use std::os::fd::BorrowedFd;

use sd_notify::NotifyState;

const CONNECTION_FD_NAME: NotifyState = NotifyState::FdName("connection");

pub fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        log::warn!("cannot notify systemd: {error}");
    }
}

/// Runs on the event loop, so that the watchdog fires if that is blocked.
pub async fn ping_watchdog_periodically() {
    let Some(timeout) = sd_notify::watchdog_enabled() else { return };
    loop {
        notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(timeout / 3).await;
    }
}

/// Apache returns 503 if a keep-alive connection closes just as it is reused. So the next daemon inherits it, still open.
pub fn store_fd(connection: BorrowedFd) {
    if let Err(error) = sd_notify::notify_with_fds(&[NotifyState::FdStore, CONNECTION_FD_NAME], &[connection]) {
        log::warn!("cannot store a connection with systemd: {error}");
    }
}

/// While systemd holds a copy of a connection, closing it has no effect.
pub fn release_stored_fds() {
    notify(&[NotifyState::FdStoreRemove, CONNECTION_FD_NAME]);
}
