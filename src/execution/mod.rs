//! Runs one [`Invocation`] through authorization, rate limit, validation, admission, approval, journal and timeout.

mod admission;
mod approval;
mod cache;
mod change_tools;
mod executor;
mod invocation;
mod recorder;
mod review;
mod run;
mod snapshot;
mod upload_links;
mod write;

pub use self::{
    approval::CONFIRMATION_KEY,
    change_tools::{create_list_changes_tool, create_undo_change_tool},
    executor::{Executor, Outcome},
    invocation::Invocation,
    snapshot::ConfigSnapshot,
};
