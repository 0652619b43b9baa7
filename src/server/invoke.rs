//! `tools/call`, `prompts/get` and `resources/read`: each builds an invocation, and writes its outcome.

use std::sync::Arc;

use super::request_context::RequestContext;
use crate::{
    catalog::{ClientChannel, Entry, EntryKind, EntryOutput, Error, ErrorKind, ProgressReporter},
    execution::Outcome,
    protocol::{Object, content::write_tool_error, error::RpcError},
    telemetry::CallRecord,
};

/// A handler that requests input under a new key each time would never finish.
pub(super) const MAX_INPUT_ROUNDS: usize = 64;

pub(super) enum InvokeError {
    Call(Error),
    Protocol(RpcError),
}

impl From<Error> for InvokeError {
    fn from(error: Error) -> Self {
        Self::Call(error)
    }
}

impl From<RpcError> for InvokeError {
    fn from(error: RpcError) -> Self {
        Self::Protocol(error)
    }
}

impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidArguments | ErrorKind::InvalidInput | ErrorKind::NotFound => {
                Self::invalid_params(error.to_string())
            }
            ErrorKind::StoreUnavailable => Self::unavailable(error.to_string()),
            _ => Self::internal(error.to_string()),
        }
    }
}

impl From<InvokeError> for RpcError {
    fn from(error: InvokeError) -> Self {
        match error {
            InvokeError::Call(error) => error.into(),
            InvokeError::Protocol(error) => error,
        }
    }
}

impl RequestContext<'_> {
    pub async fn call_tool(&mut self) -> Result<(), RpcError> {
        let arguments = self.request.take_object("arguments")?;
        let target = match self.snapshot.catalog.find_discovery_tool(self.request.get_string("name")?) {
            None => Ok(Some((self.find_named_entry(EntryKind::Tool)?, arguments))),
            Some(tool) if tool.is_indirect_call() => self.resolve_indirect_call(tool, arguments).map(Some),
            Some(tool) => Box::pin(self.query_catalog(tool, arguments)).await.map(|()| None),
        };
        let result = match target {
            Ok(Some((tool, arguments))) => self.invoke_entry(tool, arguments).await,
            other => other.map(drop).map_err(InvokeError::Call),
        };
        let is_shown_to_model = |error: &Error, context: &Self| match error.kind() {
            ErrorKind::InvalidArguments => context.client.revision.shows_bad_arguments_to_the_model(),
            kind => !matches!(kind, ErrorKind::InvalidInput | ErrorKind::StoreUnavailable),
        };
        match result {
            Err(InvokeError::Call(error)) if is_shown_to_model(&error, self) => {
                write_tool_error(&mut self.result, &error.to_string());
                Ok(())
            }
            result => Ok(result?),
        }
    }

    pub async fn get_prompt(&mut self) -> Result<(), RpcError> {
        let (prompt, mut arguments) =
            (self.find_named_entry(EntryKind::Prompt)?, self.request.take_object("arguments")?);
        // Clients show a form, and also send the fields that were left blank.
        arguments.retain(|name, value| value != "" || prompt.arguments.is_required(name));
        Ok(self.invoke_entry(prompt, arguments).await?)
    }

    pub async fn read_resource(&mut self) -> Result<(), RpcError> {
        let (uri, principal) = (self.request.get_string("uri")?, &self.peer.principal);
        let not_found = RpcError::resource_not_found(uri, self.client.revision);
        let resource = self.snapshot.catalog.find_resource(uri).filter(|(resource, _)| principal.can_use(resource));
        let Some((resource, arguments)) = resource else {
            CallRecord::log_unknown_entry(&principal.name, "resource", uri);
            return Err(not_found);
        };
        match self.invoke_entry(resource.clone(), arguments).await {
            Err(InvokeError::Call(error)) if error.kind() == ErrorKind::NotFound => Err(not_found),
            result => Ok(result?),
        }
    }

    fn find_named_entry(&self, kind: EntryKind) -> Result<Arc<Entry>, RpcError> {
        let (name, principal) = (self.request.get_string("name")?, &self.peer.principal);
        let entry = self.snapshot.catalog.get_entry(kind, name).filter(|entry| principal.can_use(entry));
        entry.cloned().ok_or_else(|| {
            CallRecord::log_unknown_entry(&principal.name, kind.as_str(), name);
            RpcError::invalid_params(self.describe_unknown_entry(kind, name))
        })
    }

    /// Writes the entry's output or, on a stateless revision, its input requests to the result.
    async fn invoke_entry(&mut self, entry: Arc<Entry>, arguments: Object) -> Result<(), InvokeError> {
        let executor = &self.server.executor;
        let progress = self.request.get_meta("progressToken").and_then(ProgressReporter::from_token);
        let channel = ClientChannel { client: self.client, messages: self.peer.messages.clone(), progress };
        let mut invocation = executor.create_invocation(self.peer.principal.clone(), entry, arguments, channel);
        invocation.inexact_argument = self.request.inexact_argument.take();
        invocation.validates_on_thread = !self.request_memory.is_empty();
        let may_request_input = !invocation.entry.policy.sends_no_client_messages || invocation.entry.is_write();
        if may_request_input {
            return Box::pin(self.invoke_with_input(invocation)).await;
        }
        let outcome = executor.execute(&mut invocation).await;
        self.write_outcome(&invocation.entry, outcome)
    }

    pub(super) fn write_outcome(&mut self, entry: &Entry, outcome: Outcome) -> Result<(), InvokeError> {
        let completion = match outcome {
            Outcome::Completed(completion) => completion,
            Outcome::Failed(error) => return Err(error.into()),
            Outcome::InputRequired(_) => {
                return Err(Error::new(format!("The handler requested input {MAX_INPUT_ROUNDS} times.")).into());
            }
        };
        let revision = self.client.revision;
        match &*completion.output {
            // An output schema would reject a quoted integer.
            EntryOutput::Tool(output) => output.write_to(&mut self.result, !entry.has_output_schema()),
            EntryOutput::Prompt(turns) => {
                let messages: Vec<_> = turns.iter().map(|turn| turn.to_json(revision)).collect();
                self.result.write_field("messages", &messages);
            }
            EntryOutput::Resource(contents) => {
                let contents = [contents.to_json(self.request.get_string("uri")?)];
                self.result.write_field("contents", &contents).write_cache_hints(0, false);
            }
        }
        self.response_memory = completion.memory;
        Ok(())
    }
}
