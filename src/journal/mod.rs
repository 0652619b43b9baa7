//! The record of every write, and of the writes that await approval. Every method that uses the store blocks.

mod change;
mod diff;
mod preview;
mod proposals;
mod retention;
mod storage;

pub use self::{
    change::{Caller, CallerOrigin, Change, ChangeState, UndoTarget},
    diff::{compute_diff, create_diff_deadline, escape_invisible},
    preview::{FieldChange, Inverse, ObjectChange, Preview},
    proposals::{PendingChangeKey, ProposalError},
    storage::{ChangeFilter, Journal},
};
