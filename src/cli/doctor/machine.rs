//! Local checks: the store and the listeners.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{Uid, User, getegid, getgroups, setegid, seteuid, setgroups};
use tokio::net::TcpStream;

use super::request::CHECK_TIMEOUT;
use crate::{
    cli::{runtime::block_on, system_command::run_command},
    config::Storage,
    daemon::{listener::DEFAULT_SOCKET, privileges},
    store::{RecordKind, Records},
    transport::fastcgi::client::{send_request, send_request_on_stream},
};

/// Root passes every permission check, so `task` runs with the effective ids of the user `name`, if it exists.
pub fn run_as_user<T>(name: &str, task: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(user) = User::from_name(name)?.filter(|_| privileges::is_root()) else { return task() };
    let (group, groups) = (getegid(), getgroups()?);
    nix::unistd::initgroups(&std::ffi::CString::new(name)?, user.gid)?;
    setegid(user.gid)?;
    seteuid(user.uid)?;
    let result = task();
    seteuid(Uid::from_raw(0))?;
    setegid(group)?;
    setgroups(&groups)?;
    result
}

fn get_user_name() -> String {
    let uid = Uid::effective();
    User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

pub fn check_state(storage: &Storage) -> Result<String> {
    let user = get_user_name();
    for directory in storage.list_directories() {
        let children = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
        // The daemon creates a missing directory, which needs write access to its ancestor.
        let existing_ancestor = directory.ancestors().find(|path| path.exists()).unwrap_or(Path::new(".")).to_owned();
        for path in [existing_ancestor]
            .into_iter()
            .chain(children.filter(|path| path.is_dir() && !path.ends_with("lost+found")))
        {
            if let Err(error) = tempfile::tempfile_in(&path).and_then(|mut file| file.write_all(b"?")) {
                let fix = match error.kind() {
                    ErrorKind::PermissionDenied => format!("mkdir -p {0} && chown -R {user}: {0}", directory.display()),
                    _ => "free disk space, or change state_dir".into(),
                };
                bail!("{user} cannot write in {} ({}). Fix: {fix}", path.display(), error.kind());
            }
        }
    }
    let records = Records::open(storage)?;
    if let Err(error) = records.list_names(RecordKind::Tokens) {
        bail!("the store cannot be reached ({error}). Fix: start it, or correct `url` under [store]");
    }
    if let Err(error) = records.check_durability() {
        bail!("{records} can lose tokens and revocations. Fix: {error}");
    }
    Ok(format!("{user} can use {records}"))
}

/// Returns the addresses of the socket unit, or the default socket if there is no such unit.
pub fn list_service_addresses() -> Vec<String> {
    let listeners = run_command(&["systemctl", "show", "--value", "--property=Listen", "mcpman.socket"]);
    let listeners = listeners.unwrap_or_default();
    let addresses: Vec<_> =
        listeners.lines().filter_map(|line| line.strip_suffix(" (Stream)")).map(Into::into).collect();
    if addresses.is_empty() { vec![DEFAULT_SOCKET.into()] } else { addresses }
}

/// `address` is a path, or `HOST:PORT`.
pub fn check_socket(address: &str, endpoint_path: &str) -> Result<String> {
    let (user, health) = (get_user_name(), format!("{endpoint_path}/health"));
    // With no SCRIPT_FILENAME, a PHP pool runs nothing.
    let params = [("REQUEST_METHOD", "GET"), ("SCRIPT_NAME", health.as_str()), ("REQUEST_URI", health.as_str())];
    let request = async {
        if address.contains(':') && !address.contains('/') {
            send_request_on_stream(TcpStream::connect(address).await?, &params, b"").await
        } else {
            send_request(address.as_ref(), &params, b"").await
        }
    };
    let response = block_on(async { Ok(tokio::time::timeout(CHECK_TIMEOUT.0, request).await?) });
    let log_hint = "Fix: read `journalctl -u mcpman`, then `systemctl restart mcpman`";
    let body = match response
        .ok()
        .with_context(|| format!("{address} did not respond within {CHECK_TIMEOUT}. {log_hint}"))?
    {
        Ok((_, body)) => body,
        Err(error) => match error.kind() {
            ErrorKind::NotFound => bail!("there is no {address}. Fix: systemctl enable --now mcpman.socket mcpman"),
            ErrorKind::ConnectionRefused => bail!("nothing listens on {address}. Fix: systemctl restart mcpman.socket"),
            ErrorKind::PermissionDenied => bail!(
                "{user} may not open {address}. Fix: give it the web server's group and mode 660, \
                 as `systemctl restart mcpman.socket` does, and let that group traverse its directory"
            ),
            _ => bail!("the connection to {address} failed ({error}). {log_hint}"),
        },
    };
    ensure!(
        body == "ok\n" || body.starts_with('{'),
        "another program listens on {address}, such as a PHP pool. Fix: `mcpman setup https://HOST` replaces the pool"
    );
    ensure!(body == "ok\n", "health check failed: GET {health} returned {body:.200}. {log_hint}");
    Ok(format!("mcpman responds to {user} on {address}"))
}
