//! Collects what an import left out or shortened, and summarizes it.

use indexmap::IndexMap;

use crate::import::{generated_config::GeneratedConfig, writer::sanitize_line};

const MAX_LISTED_OMISSIONS: usize = 30;
const MAX_LISTED_NAMES: usize = 5;

#[derive(Default)]
pub struct Report {
    /// What cannot be imported, with the reason.
    omissions: Vec<(String, String)>,
    /// What the flags or the kind of an item exclude, by reason.
    exclusions: IndexMap<&'static str, Vec<String>>,
    /// Tool names, by what was done to them.
    adjustments: IndexMap<String, Vec<String>>,
}

impl Report {
    pub fn add_omission(&mut self, item: impl Into<String>, reason: impl Into<String>) {
        self.omissions.push((item.into(), reason.into()));
    }

    pub fn add_exclusion(&mut self, item: String, reason: &'static str) {
        self.exclusions.entry(reason).or_default().push(item);
    }

    pub fn add_adjustment(&mut self, tool_name: &str, adjustment: impl Into<String>) {
        self.adjustments.entry(adjustment.into()).or_default().push(tool_name.into());
    }

    pub fn write_notes(self, is_verbose: bool, config: &mut GeneratedConfig) {
        let mut is_abridged = false;
        let mut limit_count = |count: usize, max_count| {
            is_abridged |= !is_verbose && count > max_count;
            if is_verbose { count } else { count.min(max_count) }
        };
        for (reason, items) in &self.exclusions {
            match limit_count(items.len(), 1) < items.len() {
                true => config.report_omission(&format!("{} operations", items.len()), reason),
                false => items.iter().for_each(|item| config.report_omission(item, reason)),
            }
        }
        let (listed, rest) = self.omissions.split_at(limit_count(self.omissions.len(), MAX_LISTED_OMISSIONS));
        listed.iter().for_each(|(item, reason)| config.report_omission(item, reason));
        if !rest.is_empty() {
            config.add_note(format!("left out {} more that cannot be imported", rest.len()));
        }
        for (adjustment, names) in &self.adjustments {
            let (listed, rest) = names.split_at(limit_count(names.len(), MAX_LISTED_NAMES));
            let rest = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            config.notes.insert(format!("{}: {}{rest}", sanitize_line(adjustment, 300), listed.join(", ")));
        }
        if is_abridged {
            config.add_note("--verbose names each of them");
        }
    }
}
