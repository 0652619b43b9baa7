//! The metrics that `/mcp/metrics` reports.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::{Arc, LazyLock},
    time::Duration,
};

use prometheus_client::{
    encoding::{EncodeLabelSet, LabelSetEncoder, text::encode},
    metrics::{counter::Counter, family::Family, gauge::ConstGauge, histogram::Histogram},
    registry::Registry,
};

/// Global, because the logger is.
pub static DROPPED_LOG_LINES: LazyLock<Counter> = LazyLock::new(Counter::default);

const BUCKET_SECONDS: [f64; 11] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 5.0, 15.0];

#[derive(Clone, Debug, PartialEq, Eq)]
struct Labels {
    kind: &'static str,
    name: Arc<str>,
    outcome: Option<&'static str>,
}

/// Each call hashes its labels three times, and the name alone distributes them well.
impl Hash for Labels {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.name.as_bytes());
    }
}

impl EncodeLabelSet for Labels {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        let outcome = self.outcome.map(|outcome| ("outcome", outcome));
        [("kind", self.kind), ("name", &self.name)].into_iter().chain(outcome).collect::<Vec<_>>().encode(encoder)
    }
}

pub struct Metrics {
    calls: Family<Labels, Counter>,
    call_time: Family<Labels, Histogram>,
    upstream_time: Family<Labels, Histogram>,
    refusals: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        let times = || Family::new_with_constructor((|| Histogram::new(BUCKET_SECONDS)) as fn() -> _);
        Self { calls: Family::default(), call_time: times(), upstream_time: times(), refusals: Family::default() }
    }
}

impl Metrics {
    pub fn count_call(
        &self,
        kind: &'static str,
        name: &Arc<str>,
        outcome: &'static str,
        time: Duration,
        upstream: Duration,
    ) {
        let entry = Labels { kind, name: name.clone(), outcome: None };
        self.call_time.get_or_create(&entry).observe(time.as_secs_f64());
        if !upstream.is_zero() {
            self.upstream_time.get_or_create(&entry).observe(upstream.as_secs_f64());
        }

        self.calls.get_or_create(&Labels { outcome: Some(outcome), ..entry }).inc();
    }

    pub fn count_rejection(&self, reason: &'static str) {
        self.refusals.get_or_create(&[("reason", reason)]).inc();
    }

    /// Returns the OpenMetrics text format. Each gauge is a name, a help text and a value, if known.
    pub fn render_report(&self, gauges: &[(&str, &str, Option<usize>)]) -> String {
        let mut registry = Registry::with_prefix("mcpman");
        registry.register("calls", "Calls that have ended", self.calls.clone());
        registry.register("call_seconds", "Duration of calls", self.call_time.clone());
        registry.register("upstream_seconds", "Time that calls waited for their source", self.upstream_time.clone());
        registry.register("refusals", "Rejected requests and calls", self.refusals.clone());
        registry.register("dropped_log_lines", "Log lines that were dropped", DROPPED_LOG_LINES.clone());
        for &(name, help, value) in gauges {
            value.inspect(|value| registry.register(name, help, ConstGauge::new(*value as i64)));
        }
        let mut text = String::new();
        _ = encode(&mut text, &registry);
        text
    }
}
