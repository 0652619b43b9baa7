//! Gets an invocation the input that it requests.
//!
//! On 2026-07-28 the request ends with `input_required`, and the client repeats it with the responses. On earlier
//! revisions the server sends requests of its own, and waits.

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    invoke::{InvokeError, MAX_INPUT_ROUNDS},
    request_context::RequestContext,
    request_state::RequestState,
};
use crate::{
    catalog::{Error, Input},
    execution::{CONFIRMATION_KEY, Invocation, Outcome},
    protocol::{Object, error::RpcError},
    store::get_unix_time,
};

type Inputs = Vec<(String, Input)>;

fn is_confirmation(key: &str) -> bool {
    key.starts_with(CONFIRMATION_KEY)
}

impl RequestContext<'_> {
    pub(super) async fn invoke_with_input(&mut self, mut invocation: Invocation) -> Result<(), InvokeError> {
        let result = if self.client.revision.is_stateless() {
            self.invoke_stateless(&mut invocation).await
        } else {
            self.invoke_in_session(&mut invocation).await
        };
        match &result {
            Ok(()) => {}
            Err(InvokeError::Call(error)) => invocation.record_error(error),
            Err(InvokeError::Protocol(error)) => invocation.record_error(&Error::new(&error.message)),
        }
        result
    }

    async fn invoke_in_session(&mut self, invocation: &mut Invocation) -> Result<(), InvokeError> {
        let mut round = 0;
        loop {
            round += 1;
            match self.server.executor.execute(invocation).await {
                Outcome::InputRequired(inputs) if round < MAX_INPUT_ROUNDS => {
                    self.check_capabilities(&inputs).map_err(|error| Error::new(error.message))?;
                    let confirmation_key = inputs.iter().map(|(key, _)| key.clone()).find(|key| is_confirmation(key));
                    match (self.request_inputs(inputs).await, confirmation_key) {
                        // A confirmation that gets no response leaves the change pending, as a cancelled one does.
                        (Err(_), Some(key)) => {
                            _ = invocation.input_responses.insert(key, json!({ "action": "cancel" }))
                        }
                        (responses, _) => invocation.input_responses.extend(responses?),
                    }
                }
                outcome => return self.write_outcome(&invocation.entry, outcome),
            }
        }
    }

    async fn request_inputs(&self, inputs: Inputs) -> Result<Vec<(String, Value)>, Error> {
        let (input_timeout, expires) = (self.snapshot.settings.limits.input_timeout, self.get_input_expiry());
        let requests = inputs.into_iter().map(async |(key, input)| {
            let request =
                self.server.client_requests.send_request(self.peer, input, expires, self.server.get_records());
            Ok((key, request.await?))
        });
        match self.peer.disconnect_token.run_until_cancelled(timeout(input_timeout.0, try_join_all(requests))).await {
            Some(Ok(responses)) => responses,
            Some(Err(_)) => Err(Error::new(format!("The client did not respond within {input_timeout}."))),
            None => Err(Error::new("The connection is closing, so the client cannot respond.")),
        }
    }

    async fn invoke_stateless(&mut self, invocation: &mut Invocation) -> Result<(), InvokeError> {
        // Sealed state opens for no other caller, entry or arguments.
        let mut subject = json!([self.peer.principal.id, invocation.entry.fingerprint, invocation.arguments]);
        subject.sort_all_objects();
        let subject = subject.to_string();
        let round = self.restore_state(invocation, &subject).await? + 1;
        let inputs = match self.server.executor.execute(invocation).await {
            Outcome::InputRequired(inputs) if round < MAX_INPUT_ROUNDS => inputs,
            outcome => return self.write_outcome(&invocation.entry, outcome),
        };
        self.check_capabilities(&inputs)?;
        let to_request =
            |(key, input): (String, Input)| (key, json!({ "method": input.get_method(), "params": input.params }));
        let requests: Object = inputs.into_iter().map(to_request).collect();
        let state = RequestState {
            expires: self.get_input_expiry(),
            round,
            requested_keys: requests.keys().cloned().collect(),
            responses: std::mem::take(&mut invocation.input_responses),
        };
        let sealed = state.seal(self.server.get_records(), subject).await?;
        self.result.write_input_required(&requests, &sealed);
        invocation.record_input_required();
        Ok(())
    }

    /// Adds the responses that a repeated request brings to `invocation`. Returns the number of earlier rounds.
    async fn restore_state(&mut self, invocation: &mut Invocation, subject: &str) -> Result<usize, InvokeError> {
        let mut responses = self.request.take_object("inputResponses")?;
        if self.request.params.get("requestState").is_none_or(Value::is_null) {
            // A client may respond in advance, except where the response is consent.
            responses.retain(|key, _| !is_confirmation(key));
            invocation.input_responses = responses;
            return Ok(0);
        }
        let sealed = self.request.get_string("requestState")?.to_owned();
        let (state, is_first_use) =
            RequestState::open(self.server.get_records(), subject.into(), sealed, invocation.entry.is_write()).await?;
        // A replayed state counts as a new call, or it would bypass the rate limit.
        invocation.is_rate_counted = is_first_use;
        invocation.input_responses = state.responses;
        invocation.input_responses.extend(responses.into_iter().filter(|(key, _)| state.requested_keys.contains(key)));
        Ok(state.round)
    }

    fn check_capabilities(&self, inputs: &Inputs) -> Result<(), RpcError> {
        let missing = inputs.iter().find_map(|(_, input)| input.find_missing_capability(self.client));
        missing.map_or(Ok(()), |capability| Err(RpcError::missing_capability(capability)))
    }

    fn get_input_expiry(&self) -> u64 {
        get_unix_time() + self.snapshot.settings.limits.input_timeout.0.as_secs().max(1)
    }
}
