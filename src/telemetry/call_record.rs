//! The log line and the metrics of one call, written when the call ends, however it ends.

use std::{
    io::Write,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::metrics::Metrics;
use crate::protocol::truncate_text;

/// Enough for any id, however many arguments share the line.
const MIN_VALUE_BYTES: usize = 40;
/// Bounds the line of a call that has very many unknown arguments.
const MAX_ARGUMENT_COUNT: usize = 200;

#[derive(Clone, Copy)]
pub enum CallOutcome {
    Ok,
    Error,
    Invalid,
    InputRequired,
    Pending,
    Cancelled,
}

impl CallOutcome {
    fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Invalid => "invalid",
            Self::InputRequired => "input-required",
            Self::Pending => "pending",
            Self::Cancelled => "cancelled",
        }
    }
}

pub struct CallRecord {
    metrics: Arc<Metrics>,
    caller_name: String,
    kind: &'static str,
    name: Arc<str>,
    arguments: String,
    started: Instant,
    state: Mutex<RecordState>,
}

struct RecordState {
    outcome: CallOutcome,
    /// Formatted for the log line, or empty.
    reason: String,
    upstream_time: Duration,
}

impl CallRecord {
    pub fn new(
        metrics: Arc<Metrics>,
        caller_name: &str,
        kind: &'static str,
        name: Arc<str>,
        arguments: String,
    ) -> Self {
        let state =
            RecordState { outcome: CallOutcome::Cancelled, reason: String::new(), upstream_time: Duration::ZERO };
        let (caller_name, state) = (caller_name.into(), state.into());
        Self { metrics, caller_name, kind, name, arguments, started: Instant::now(), state }
    }

    pub fn set_outcome(&self, outcome: CallOutcome, reason: Option<&str>) {
        let mut state = self.state.lock();
        state.outcome = outcome;
        state.reason = reason.map(|reason| format!(" reason={:?}", truncate_text(reason, 300))).unwrap_or_default();
    }

    pub fn add_upstream_time(&self, duration: Duration) {
        self.state.lock().upstream_time += duration;
    }

    /// Logs a call to an entry that does not exist, or that the caller may not use.
    pub fn log_unknown_entry(caller_name: &str, kind: &str, name: &str) {
        log::info!("call caller={caller_name} {kind}={:?} outcome=unknown", truncate_text(name, 100));
    }
}

impl Drop for CallRecord {
    fn drop(&mut self) {
        let Self { metrics, caller_name, kind, name, arguments, started, state } = self;
        let RecordState { outcome, reason, upstream_time } = state.get_mut();
        let (outcome, duration) = (outcome.as_str(), started.elapsed());
        metrics.count_call(kind, name, outcome, duration, *upstream_time);
        let (millis, micros) = (duration.as_millis() as u64, duration.subsec_micros() % 1000);
        log::info!(
            "call caller={caller_name} {kind}={name} arguments={arguments} outcome={outcome}{reason} duration={millis}.{micros:03}ms"
        );
    }
}

/// Formats arguments as a JSON object of about `max_bytes`. Long values are truncated, and every name is kept.
pub fn format_arguments<'a>(arguments: impl Iterator<Item = (&'a str, &'a Value)> + Clone, max_bytes: usize) -> String {
    let max_value_bytes = (max_bytes / arguments.clone().count().max(1)).max(MIN_VALUE_BYTES);
    let mut output = Vec::with_capacity(64);
    output.push(b'{');
    for (index, (name, value)) in arguments.enumerate() {
        output.extend((index > 0).then_some(b','));
        if index == MAX_ARGUMENT_COUNT {
            output.extend("…".bytes());
            break;
        }
        write_truncated(&mut output, name, 2 * MIN_VALUE_BYTES);
        output.push(b':');
        write_truncated(&mut output, value, max_value_bytes);
    }
    output.push(b'}');
    String::from_utf8(output).expect("values are truncated at character boundaries")
}

/// Stops serializing at `max_bytes`, so a large value costs no more than a small one.
fn write_truncated(output: &mut Vec<u8>, value: &(impl Serialize + ?Sized), max_bytes: usize) {
    let start = output.len();
    if serde_json::to_writer(BoundedWriter { output, max_length: start + max_bytes }, value).is_err() {
        let valid_length = output[start..].utf8_chunks().next().map_or(0, |chunk| chunk.valid().len());
        output.truncate(start + valid_length);
        output.extend(if output.get(start) == Some(&b'"') { "…\"" } else { "…" }.bytes());
    }
}

struct BoundedWriter<'a> {
    output: &'a mut Vec<u8>,
    max_length: usize,
}

impl Write for BoundedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.output.write(&bytes[..bytes.len().min(self.max_length - self.output.len())])
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn long_values_are_truncated_at_a_character_boundary_and_every_name_is_kept() {
        let arguments = json!({ "content": "한".repeat(500), "tags": vec![1; 500], "id": 7 });
        let pairs = arguments.as_object().unwrap().iter().map(|(name, value)| (name.as_str(), value));
        let expected = format!(r#"{{"content":"{}…","tags":[{}…,"id":7}}"#, "한".repeat(13), "1,".repeat(20));
        assert_eq!(format_arguments(pairs, 123), expected);
    }
}
