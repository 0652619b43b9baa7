//! A running server: its assembly, listeners, reloads, signals and shutdown.

mod accept;
pub mod build;
pub mod listener;
pub mod privileges;
mod reload;
mod shutdown;
mod startup;
mod systemd;

pub use self::{
    reload::reload_on_sighup,
    shutdown::ShutdownSignals,
    startup::{create_runtime, start_listeners},
};
