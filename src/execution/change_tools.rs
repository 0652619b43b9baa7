//! The tools `list_changes` and `undo_change`.

use serde::Deserialize;
use serde_json::json;

use crate::{
    catalog::{Context, DefinitionError, Entry, Error, Tool},
    journal::{Change, ChangeFilter, ChangeState, Inverse, UndoTarget},
    protocol::{content::Output, truncate_text},
    runtime::run_on_thread,
};

const PAGE_SIZE: usize = 20;
const MAX_LISTED_OUTCOME_BYTES: usize = 300;

#[derive(Deserialize)]
struct ListArguments {
    id: Option<String>,
    before: Option<String>,
}

pub fn create_list_changes_tool() -> Result<Entry, DefinitionError> {
    let schema = json!({
        "type": "object",
        "properties": {
            "id": { "type": "string", "description": "Only this change, with its whole outcome." },
            "before": { "type": "string", "description": "The next page's `before`." },
        },
        "additionalProperties": false,
    });
    let description = "Lists your changes, newest first, with their states and outcomes. Use it to see whether the \
        user has approved a pending change.";
    let mut tool = Tool::with_schema("list_changes", description, schema, list_changes).restricted();
    (tool.0.policy.sends_no_client_messages, tool.0.policy.is_change_tool) = (true, true);
    tool.into_entry()
}

/// The executor replaces a call of this tool with the call of the change's inverse.
pub fn create_undo_change_tool() -> Result<Entry, DefinitionError> {
    let schema = json!({
        "type": "object",
        "properties": { "id": { "type": "string", "description": "The `change_id` of a write." } },
        "required": ["id"],
        "additionalProperties": false,
    });
    let description = "Undoes one of your changes. It refuses if the object was modified since.";
    let reject_call = async |_: serde_json::Value, _| Err::<Output, _>(Error::new("This server has no journal."));
    let mut tool = Tool::with_schema("undo_change", description, schema, reject_call).writes();
    (tool.0.policy.sends_no_client_messages, tool.0.policy.is_change_tool) = (true, true);
    tool.into_entry()
}

async fn list_changes(ListArguments { id, before }: ListArguments, context: Context) -> Result<Output, Error> {
    let (journal, caller) = context.0.journal.as_deref().cloned().ok_or(Error::new("This server has no journal."))?;
    let is_single = id.is_some();
    let read_summaries = move || {
        let filter = ChangeFilter::Caller(&caller);
        match id {
            Some(id) => Ok(Vec::from_iter(journal.get_change(&id, filter)?.map(|change| change.to_summary_json()))),
            None => {
                let changes = journal.iter_changes(filter, before.as_deref())?.take(PAGE_SIZE + 1);
                let summarize = |mut change: Change| {
                    change.outcome = change.outcome.map(|text| truncate_text(&text, MAX_LISTED_OUTCOME_BYTES).into());
                    change.to_summary_json()
                };
                changes.map(|change| change.map(summarize)).collect()
            }
        }
    };
    let mut summaries = run_on_thread(read_summaries).await.map_err(Error::from_store_error)?;
    if is_single && summaries.is_empty() {
        return Err(create_not_found_error());
    }
    let next_before = (summaries.len() > PAGE_SIZE).then(|| summaries[PAGE_SIZE - 1]["id"].clone());
    summaries.truncate(PAGE_SIZE);
    let mut result = json!({ "changes": summaries });
    next_before.into_iter().for_each(|id| result["before"] = id);
    Ok(result.into())
}

pub(super) fn create_not_found_error() -> Error {
    Error::not_found("There is no such change. It may belong to someone else, or be too old.")
}

/// Returns the call that undoes `change`, or why there is none.
pub(super) fn get_inverse(change: Change) -> Result<(Inverse, UndoTarget), Error> {
    let reason = match change.state {
        _ if change.can_undo() => {
            let original_tool = change.undoes.map_or(change.tool, |target| target.original_tool);
            let inverse = change.preview.inverse.expect("`can_undo` requires it");
            return Ok((inverse, UndoTarget { id: change.id, original_tool }));
        }
        _ if change.is_running() => "it is still being sent",
        ChangeState::Applied | ChangeState::Unknown => "its tool provides no inverse",
        ChangeState::Undone => "it is undone already",
        _ => "it was never applied",
    };
    Err(Error::conflict(format!("Change {} cannot be undone, because {reason}.", change.id)))
}
