//! Single-use links that supply the file of a call, so that it need not pass through a model.

use base64::prelude::*;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    executor::{Executor, Outcome},
    invocation::Invocation,
    run::Completion,
};
use crate::{
    auth::{
        Principal,
        seal::{get_usage_record_name, open_value, seal_value},
        tokens::generate_random_text,
    },
    catalog::{ClientChannel, EntryOutput, Error, ErrorKind, WriteOutcome},
    config::Settings,
    journal::{Caller, Journal},
    protocol::{Object, content::Output},
    runtime::{MemoryPermit, run_on_thread},
    store::{RecordKind, get_unix_time},
};

const LINK_LIFETIME_SECONDS: u64 = 15 * 60;
const SEAL_PURPOSE: &str = "upload link";
/// The stages of a write copy the file, as Base64, a few times.
const MEMORY_BYTES_PER_FILE_BYTE: usize = 8;

/// The call that runs when its file arrives.
#[derive(Serialize, Deserialize)]
struct UploadCall {
    caller: Caller,
    tool: String,
    fingerprint: String,
    arguments: Object,
}

/// The call is sealed, because its arguments may be secret.
#[derive(Serialize, Deserialize)]
struct LinkRecord {
    sealed_call: String,
}

/// `token` is `EXPIRES.SECRET`. Only a hash of it is stored.
fn derive_record_name(token: &str) -> Result<String, Error> {
    let expires = token.split('.').next().and_then(|time| time.parse().ok()).filter(|time| *time > get_unix_time());
    expires.map(|expires| get_usage_record_name(token, expires)).ok_or_else(create_unknown_link_error)
}

fn create_unknown_link_error() -> Error {
    Error::not_found("This upload link has expired or was used. Ask the assistant for a new one.")
}

impl Executor {
    pub(super) async fn create_upload_link(
        &self,
        invocation: &Invocation,
        settings: &Settings,
    ) -> Result<Completion, Error> {
        let message = "The call has no file, and an upload link needs `server.url`, which the operator has not set.";
        let url = settings.public_url.as_ref().ok_or_else(|| Error::bad_arguments(message))?;
        let call = UploadCall {
            caller: invocation.principal.to_caller(),
            tool: invocation.entry.name.to_string(),
            fingerprint: invocation.entry.fingerprint.clone(),
            arguments: Object::clone(&invocation.arguments),
        };
        let token = format!("{}.{}", get_unix_time() + LINK_LIFETIME_SECONDS, generate_random_text());
        let name = derive_record_name(&token)?;
        let store_link = move |Journal { records, .. }: &Journal| {
            records.create(
                RecordKind::Ephemeral,
                &name,
                &LinkRecord { sealed_call: seal_value(records, SEAL_PURPOSE, &call)? },
            )
        };
        self.run_journal_task(store_link).await?;
        let result = json!({
            "upload_url": format!("{}/uploads/{token}", url.as_str().trim_end_matches('/')),
            "expires_in": LINK_LIFETIME_SECONDS,
            "max_bytes": settings.limits.request_size.0,
            "instructions": "Nothing is uploaded yet. Ask the user to open upload_url and choose the file, or send it \
                with `curl -T FILE upload_url`. The link works once, and responds with this tool's result.",
        });
        let output = EntryOutput::Tool(Output::from_compact_json(result.to_string()));
        Ok(Completion { output: output.into(), memory: MemoryPermit::default() })
    }

    /// Returns the caller who requested the link, with its current permissions.
    pub async fn authenticate_upload_link(&self, token: &str) -> Result<Principal, Error> {
        self.restore_caller(self.read_upload_call(token).await?.caller).await
    }

    async fn read_upload_call(&self, token: &str) -> Result<UploadCall, Error> {
        let name = derive_record_name(token)?;
        let read_call = move |Journal { records, .. }: &Journal| match records.get(RecordKind::Ephemeral, &name)? {
            Some(LinkRecord { sealed_call }) => open_value(records, SEAL_PURPOSE, &sealed_call),
            None => Ok(None),
        };
        self.run_journal_task(read_call).await?.ok_or_else(create_unknown_link_error)
    }

    /// Runs the call of a link, and returns the text of its result. The link stays valid if the file is refused.
    pub async fn complete_upload(&self, token: &str, file: Bytes) -> Result<String, Error> {
        let UploadCall { caller, tool, fingerprint, mut arguments } = self.read_upload_call(token).await?;
        let (entry, principal) = (self.get_snapshot().find_write_tool(&tool)?, self.restore_caller(caller).await?);
        let param = entry.policy.upload_param.as_ref().filter(|_| entry.fingerprint == fingerprint);
        let param = param.ok_or_else(|| Error::new("The tool was redefined after this link was created."))?;
        let _memory = self.memory.parsed_requests.reserve(&principal.id, file.len() * MEMORY_BYTES_PER_FILE_BYTE).await;
        param.insert_file(&mut arguments, run_on_thread(move || BASE64_STANDARD.encode(file)).await);

        let record = self.swap_link_record(token, None).await?.ok_or_else(create_unknown_link_error)?;
        let mut invocation = self.create_invocation(principal.into(), entry, arguments, ClientChannel::new_absent());
        invocation.validates_on_thread = true;
        match self.execute(&mut invocation).await {
            Outcome::Completed(Completion { output, .. }) => match &*output {
                EntryOutput::Tool(output) => Ok(output.to_text()),
                _ => Ok(String::new()),
            },
            Outcome::Failed(error) => {
                if error.get_write_outcome() == WriteOutcome::NotApplied && error.kind() != ErrorKind::ApprovalPending {
                    self.swap_link_record(token, Some(record)).await?;
                }
                Err(error)
            }
            Outcome::InputRequired(_) => {
                Err(Error::new("The tool needs input from its client, which is not connected."))
            }
        }
    }

    /// Atomically replaces the sealed call of a link, and returns the previous one.
    async fn swap_link_record(&self, token: &str, sealed_call: Option<String>) -> Result<Option<String>, Error> {
        let name = derive_record_name(token)?;
        let swap = move |record: &mut Option<LinkRecord>| {
            std::mem::replace(record, sealed_call.clone().map(|sealed_call| LinkRecord { sealed_call }))
        };
        let previous =
            self.run_journal_task(move |journal| journal.records.update(RecordKind::Ephemeral, &name, swap)).await?;
        Ok(previous.map(|record| record.sealed_call))
    }
}
