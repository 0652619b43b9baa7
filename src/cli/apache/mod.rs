//! Reads the configuration of Debian's Apache, for `setup` and `doctor`.

mod authorization;
mod directives;
mod dump;
mod virtual_host;

pub use self::{
    authorization::{PASS_AUTHORIZATION_DIRECTIVE, drops_authorization},
    dump::Apache,
    virtual_host::{INCLUDE_FILE, VirtualHost},
};
