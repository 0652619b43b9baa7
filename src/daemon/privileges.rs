//! Drops root privileges.

use std::ffi::CString;

use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User, initgroups, setresgid, setresuid, setuid};

pub const SERVICE_USER: &str = "mcpman";

pub fn find_user(name: &str) -> Result<User> {
    let user = User::from_name(name)?
        .with_context(|| format!("there is no user {name}; create it with `useradd --system {name}`"))?;
    ensure!(is_root() || user.uid == Uid::effective(), "only root can switch to the user {name}");
    Ok(user)
}

pub fn is_root() -> bool {
    Uid::effective().is_root()
}

/// Irreversible: the saved ids change too.
pub fn become_user(user: &User) -> Result<()> {
    if user.uid == Uid::effective() {
        return Ok(());
    }
    let switch = || {
        initgroups(&CString::new(user.name.as_str())?, user.gid)?;
        setresgid(user.gid, user.gid, user.gid)?;
        setresuid(user.uid, user.uid, user.uid)?;
        nix::sys::prctl::set_no_new_privs()?;
        ensure!(setuid(Uid::from_raw(0)).is_err(), "root could be regained");
        Ok(())
    };
    switch().with_context(|| format!("cannot switch to the user {}", user.name))
}
