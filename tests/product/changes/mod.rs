//! The journal, pending changes, the review page and undo.

mod approval;
mod fixture;
mod journal;
mod page;
mod undo;
