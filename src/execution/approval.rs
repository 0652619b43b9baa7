//! Decides whether a write runs now, waits for its user's response, or becomes a pending change.

use serde_json::json;

use super::invocation::{ApprovalMode, Invocation};
use crate::{
    auth::tokens::hash_secret,
    catalog::{Error, Input},
    journal::{Change, PendingChangeKey},
    protocol::truncate_text,
};

/// Starts the key of the input request, which continues with `.PREVIEW_HASH`, and `.CHANGE_ID` if the call is pending.
pub const CONFIRMATION_KEY: &str = "confirm-destructive-call";
const MAX_MESSAGE_BYTES: usize = 4000;

#[derive(Clone, Copy, PartialEq)]
pub enum ApprovalDecision {
    NotRequired,
    Accepted,
    Declined,
    /// The client is asked, perhaps again because the preview has changed since.
    Elicit,
    Defer,
}

/// Also returns the id of the pending change that the user's or the reviewer's response is about.
pub fn decide_approval(invocation: &Invocation, change: &Change) -> Result<(ApprovalDecision, Option<String>), Error> {
    match &invocation.approval {
        ApprovalMode::PendingApproved { change: reviewed, .. } if hash_preview(reviewed) != hash_preview(change) => {
            return Err(Error::conflict("What this call would change is no longer what was shown, so it did not run."));
        }
        ApprovalMode::PendingApproved { change, .. } => {
            return Ok((ApprovalDecision::Accepted, Some(change.id.clone())));
        }
        ApprovalMode::Preapproved { .. } => return Ok((ApprovalDecision::NotRequired, None)),
        ApprovalMode::RequireReview { .. } => return Ok((ApprovalDecision::Defer, None)),
        ApprovalMode::AskCaller => {}
    }
    let can_elicit = invocation.channel.client.capabilities.elicitation;
    let latest_response = invocation.input_responses.iter().rfind(|(key, _)| key.starts_with(CONFIRMATION_KEY));
    let Some((key, response)) = latest_response else {
        let needs_confirmation = !invocation.entry.policy.is_confirmation_disabled
            && (invocation.entry.needs_confirmation() || change.preview.needs_confirmation);
        let decision = if can_elicit { ApprovalDecision::Elicit } else { ApprovalDecision::Defer };
        return Ok((if needs_confirmation { decision } else { ApprovalDecision::NotRequired }, None));
    };
    let mut key_parts = key.split('.').skip(1);
    let is_same_preview = key_parts.next() == Some(&hash_preview(change));
    let decision = match response["action"].as_str() {
        Some("accept") if is_same_preview => ApprovalDecision::Accepted,
        Some("accept") => ApprovalDecision::Elicit,
        Some("cancel") => ApprovalDecision::Defer,
        _ => ApprovalDecision::Declined,
    };
    Ok((decision, key_parts.next().map(str::to_owned)))
}

/// Computes diffs, so it may take long.
pub fn build_elicitation(change: &Change, pending_id: Option<&str>) -> (String, Input) {
    let details = change.format_details();
    let mut message = format!("Run {}?\n{}", change.tool, truncate_text(&details, MAX_MESSAGE_BYTES));
    if details.len() > MAX_MESSAGE_BYTES {
        message += "\nThe rest is not shown. Cancel to keep the change pending, and review it in full.";
    }
    let id_suffix = pending_id.map(|id| format!(".{id}")).unwrap_or_default();
    let key = format!("{CONFIRMATION_KEY}.{}{id_suffix}", hash_preview(change));
    (key, Input::elicit(message, json!({ "type": "object", "properties": {} })))
}

/// The same call, with the same preview, has the same hash.
pub fn derive_pending_key(invocation: &Invocation, change: &Change) -> PendingChangeKey {
    let undone_id = change.undoes.as_ref().map(|target| &target.id);
    let mut call = json!([change.fingerprint, invocation.arguments, hash_preview(change), undone_id]);
    call.sort_all_objects();
    // A reviewer has a separate queue, which a caller cannot fill.
    let queue_name = match &invocation.approval {
        ApprovalMode::RequireReview { reviewer_name } => hash_secret(&format!("reviewer {reviewer_name}")),
        _ => hash_secret(&change.caller.id),
    };
    PendingChangeKey { queue_name, call_hash: hash_secret(&call.to_string()) }
}

fn hash_preview(change: &Change) -> String {
    hash_secret(&json!([change.preview.summary, change.preview.objects]).to_string())
}
