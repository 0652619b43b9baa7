//! One record of the journal. Its fields are a stored format.

use std::{
    fmt,
    time::{Duration, UNIX_EPOCH},
};

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{diff::escape_invisible, preview::Preview};
use crate::{
    protocol::{Object, truncate_text},
    store::{generate_random_bytes, get_unix_time},
};

/// An id is hexadecimal: the time in milliseconds, hashes of its person and its caller, and a random part. So the journal
/// can be sorted, filtered and expired without reading its records.
const ID_TIME_DIGITS: usize = 11;
const MAX_DISCARDED_ARGUMENT_BYTES: usize = 200;
const MAX_DISCARDED_OBJECTS: usize = 10;
const MAX_OUTCOME_BYTES: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeState {
    Pending,
    Applied,
    Failed,
    /// Stored before a write is sent, so it remains if the process dies.
    Unknown,
    Rejected,
    Expired,
    Undone,
}

impl fmt::Display for ChangeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub id: String,
    pub state: ChangeState,
    pub caller: Caller,
    pub tool: String,
    /// The tool's fingerprint when the change was requested.
    pub fingerprint: String,
    /// `secret` params are masked.
    pub arguments: Object,
    /// The defaults and fixed values that are sent too.
    #[serde(default)]
    pub implicit_arguments: Object,
    /// The queue that has this change, while it is pending.
    pub queue_name: Option<String>,
    /// The values of the `secret` params, while the change is pending.
    pub sealed_secrets: Option<String>,
    #[serde(flatten)]
    pub preview: Preview,
    /// When a pending change expires, or by when a running one must have ended.
    pub deadline: u64,
    pub reviewer: Option<String>,
    /// The result's text or the error. On a pending change, why its last approval did not run it.
    pub outcome: Option<String>,
    pub undoes: Option<UndoTarget>,
    /// The undo that has claimed this change. It may have failed since.
    pub undone_by: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    pub id: String,
    pub name: String,
    pub origin: CallerOrigin,
}

/// How a caller was authenticated, which is verified again when its change is approved.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CallerOrigin {
    Anonymous,
    Owner,
    Token { hash: String },
    Grant { person: String, client_name: String },
    External { issuer: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UndoTarget {
    pub id: String,
    /// The tool that began the chain of undos. The caller must be allowed to use it.
    pub original_tool: String,
}

impl Caller {
    /// Identifies the person behind an OAuth grant, across their grants.
    pub fn get_person(&self) -> Option<&str> {
        if let CallerOrigin::Grant { person, .. } = &self.origin { Some(person) } else { None }
    }

    pub fn get_client_name(&self) -> Option<&str> {
        if let CallerOrigin::Grant { client_name, .. } = &self.origin { Some(client_name) } else { None }
    }

    /// The part of an id that all changes of this caller share. It starts with the hash of its person, if any.
    pub(super) fn build_id_hashes(&self) -> String {
        hash_id_part(self.get_person().unwrap_or_default()) + &hash_id_part(&self.id)
    }

    pub fn generate_change_id(&self) -> String {
        let (millis, [a, b, c]) = (UNIX_EPOCH.elapsed().unwrap_or_default().as_millis(), generate_random_bytes());
        format!("{millis:0ID_TIME_DIGITS$x}{}{a:02x}{b:02x}{c:02x}", self.build_id_hashes())
    }
}

pub(super) fn hash_id_part(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref()[..2].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn has_id_hashes(id: &str, hashes: &str) -> bool {
    id.get(ID_TIME_DIGITS..).is_some_and(|rest| rest.starts_with(hashes))
}

/// Returns Unix time, or `None` for a name that is not a change's id.
pub(super) fn parse_id_time(id: &str) -> Option<u64> {
    Some(u64::from_str_radix(id.get(..ID_TIME_DIGITS)?, 16).ok()? / 1000)
}

impl Change {
    pub fn format_time(&self) -> String {
        let time = UNIX_EPOCH + Duration::from_secs(parse_id_time(&self.id).unwrap_or_default());
        humantime::format_rfc3339_seconds(time).to_string()
    }

    pub fn is_running(&self) -> bool {
        self.state == ChangeState::Unknown && self.outcome.is_none() && get_unix_time() <= self.deadline
    }

    pub fn can_undo(&self) -> bool {
        let may_be_applied = matches!(self.state, ChangeState::Applied | ChangeState::Unknown) && !self.is_running();
        may_be_applied && self.preview.inverse.is_some()
    }

    pub fn iter_shown_arguments(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.arguments.iter().chain(&self.implicit_arguments)
    }

    /// An upstream may echo a secret in any encoding, so masking it would not be enough.
    pub fn set_outcome(&mut self, text: &str, has_secrets: bool) {
        let text = if has_secrets { "The result is not stored, because the call has a secret argument." } else { text };
        self.outcome = Some(truncate_text(text, MAX_OUTCOME_BYTES).into());
    }

    pub fn describe_outcome(&self) -> Option<&str> {
        self.outcome.as_deref().or(match self.state {
            ChangeState::Unknown if self.is_running() => Some("It is being sent."),
            ChangeState::Unknown => Some("It was interrupted, and may have happened. It will not be sent again."),
            _ => None,
        })
    }

    /// Keeps only a small record of a change that never ran, so that proposals cannot displace history.
    pub(super) fn discard_proposal(&mut self, state: ChangeState) {
        (self.state, self.outcome, self.sealed_secrets, self.preview.inverse) = (state, None, None, None);
        self.shorten_arguments(MAX_DISCARDED_ARGUMENT_BYTES);
        self.preview.objects.truncate(MAX_DISCARDED_OBJECTS);
        self.preview.objects.iter_mut().for_each(|object| object.fields.clear());
    }

    pub fn shorten_arguments(&mut self, max_value_bytes: usize) {
        for value in self.arguments.values_mut() {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            if text.len() > max_value_bytes {
                *value = format!("{} ({} bytes)", truncate_text(&text, max_value_bytes), text.len()).into();
            }
        }
    }

    /// For `list_changes` and `changes list --json`.
    pub fn to_summary_json(&self) -> Value {
        let mut summary = json!({
            "id": self.id,
            "state": self.state,
            "time": self.format_time(),
            "tool": self.tool,
            "caller": self.caller.name,
            "summary": self.preview.summary,
            "can_undo": self.can_undo(),
        });
        self.describe_outcome().into_iter().for_each(|outcome| summary["outcome"] = outcome.into());
        summary
    }

    /// The summary and the diffs, or the arguments if the tool gave no diffs.
    pub fn format_details(&self) -> String {
        let mut text = escape_invisible(&self.preview.summary) + &self.preview.format_objects();
        for (name, value) in self.iter_shown_arguments().filter(|_| self.preview.objects.is_empty()) {
            text += &format!("\n{}: {}", name.escape_debug(), escape_invisible(&value.to_string()));
        }
        text
    }
}
