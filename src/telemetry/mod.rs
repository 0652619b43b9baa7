//! The log and the metrics.

mod call_record;
pub mod logger;
mod metrics;

pub use self::{
    call_record::{CallOutcome, CallRecord, format_arguments},
    metrics::Metrics,
};
