//! The output of `mcpman doctor`, one line for each check.

use anyhow::{Result, ensure};

use crate::cli::output::print;

#[derive(Default)]
pub struct Report {
    failure_count: usize,
}

impl Report {
    /// Returns whether the check passed.
    pub fn record_check(&mut self, name: &str, result: Result<String>) -> bool {
        match &result {
            Ok(detail) => Self::print_line("ok", name, detail),
            Err(error) => Self::print_line("BROKEN", name, &format!("{error:#}")),
        }
        self.failure_count += usize::from(result.is_err());
        result.is_ok()
    }

    pub fn record_skip(&self, name: &str, reason: &str) {
        Self::print_line("skipped", name, reason);
    }

    /// For a feature that is disabled, which is not a failure.
    pub fn record_disabled(&self, name: &str, consequence: &str) {
        Self::print_line("off", name, consequence);
    }

    /// Ignores a closed pipe, so that all checks run and the exit status is accurate.
    fn print_line(status: &str, name: &str, detail: &str) {
        _ = print(format_args!("{status:7} {name}: {}", detail.replace(char::is_control, " ")));
    }

    pub fn into_result(self) -> Result<()> {
        ensure!(
            self.failure_count == 0,
            "failed checks: {}. Fix the first, as it may cause the others",
            self.failure_count
        );
        Ok(())
    }
}
