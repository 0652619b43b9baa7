//! Runs one declared call: the precondition, the request, then the decoding and filtering of the response.

use std::sync::Arc;

use futures_util::FutureExt;
use http::{HeaderMap, Method, StatusCode, header};
use indexmap::IndexMap;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    dialect::Dialect,
    error_response::convert_error_response,
    pagination::describe_next_page,
    plan::RequestPlan,
    redirect::Redirect,
    response::{decode_payload, get_header_text},
    upstream::{Upstream, UpstreamCall},
};
use crate::{
    catalog::{Context, Error, HandlerFuture, UploadParam},
    config::param::Location,
    http_client::{HttpRequest, HttpResponse},
    protocol::Object,
    runtime::{MemoryPermit, SMALL_BUFFER_BYTES},
    source::{
        interface::Operation,
        payload::{OperationOutput, Payload},
        transform_step::run_transform,
    },
    transform::{Filter, FilterInput},
};

pub struct HttpOperation {
    pub upstream: Arc<Upstream>,
    pub dialect: Option<Arc<dyn Dialect>>,
    pub precondition: Option<Precondition>,
    pub step: Arc<RequestStep>,
}

pub struct Precondition {
    pub step: Arc<RequestStep>,
    pub error_message: String,
}

/// One request, and how its response is processed.
pub struct RequestStep {
    pub plan: RequestPlan,
    pub filter: Option<Arc<Filter>>,
    pub is_write: bool,
    /// Sends no body if no body param has a value.
    pub omits_empty_body: bool,
}

/// One call of an operation.
struct Execution<'a> {
    operation: &'a HttpOperation,
    arguments: &'a Object,
    context: &'a Context,
}

impl Operation for HttpOperation {
    fn run(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<OperationOutput> {
        async move { Execution { operation: &self, arguments: &arguments, context: &context }.run_steps().await }
            .boxed()
    }

    /// A link supplies one file, so it is that of the first file param.
    fn get_upload_param(&self) -> Option<UploadParam> {
        let mut params = self.step.plan.bindings.iter().map(|binding| &binding.param);
        let param =
            params.find(|param| self.step.is_write && param.options.file && param.schema["type"] == "object")?;
        let (name, alternatives) = (format!("{}.base64", param.name), vec![format!("{}.text", param.name)]);
        Some(UploadParam { name, alternatives, attachment_name: None })
    }
}

impl Execution<'_> {
    async fn run_steps(&self) -> Result<OperationOutput, Error> {
        let (HttpOperation { upstream, precondition, step, .. }, context) = (self.operation, self.context);
        let mut request = upstream.build_request(&step.plan, self.arguments, context)?;
        let mut body_bindings = step.plan.bindings.iter().filter(|binding| binding.location == Location::Body);
        if step.omits_empty_body && body_bindings.all(|binding| binding.param.get_value(self.arguments).is_none()) {
            request.headers_mut().remove(header::CONTENT_TYPE);
            request.body_mut().iter_mut().for_each(Vec::clear);
        }
        let is_range_request = request.headers().contains_key(header::RANGE);
        // One permit covers both requests, so that the write follows its precondition without queueing again.
        let permit = Arc::new(context.acquire_permit(&upstream.connection_permits).await?);
        if let Some(precondition) = precondition {
            Box::pin(self.check_precondition(precondition, &permit)).await?;
        }
        let (call, mut redirect_note) = (self.create_call(step, &permit), None);
        let mut response = call.send_request(request).await?;
        if response.head.status.is_redirection()
            && let Some((request, note)) = self.plan_redirect(&response)
        {
            drop(response);
            (response, redirect_note) = (Box::pin(call.send_request(request)).await?, note);
        }
        let response = self.check_response(&call, response, is_range_request).await?;
        drop(permit);
        let (mut output, memory) = self.process_response(step, response).await?;
        output.notes.extend(redirect_note);
        context.retain_output_memory(memory, output.payload.count_bytes());
        Ok(output)
    }

    async fn check_precondition(
        &self,
        Precondition { step, error_message }: &Precondition,
        permit: &Arc<OwnedSemaphorePermit>,
    ) -> Result<(), Error> {
        let request = self.operation.upstream.build_request(&step.plan, self.arguments, self.context)?;
        let call = self.create_call(step, permit);
        let response = self.check_response(&call, call.send_request(request).await?, false).await?;
        match self.process_response(step, response).await?.0.payload {
            Payload::Json(json) if json == "true" => Ok(()),
            _ => Err(Error::new(error_message)),
        }
    }

    fn create_call<'a>(
        &'a self,
        step: &'a RequestStep,
        connection_permit: &'a Arc<OwnedSemaphorePermit>,
    ) -> UpstreamCall<'a> {
        let (upstream, context) = (&*self.operation.upstream, self.context);
        UpstreamCall { upstream, plan: &step.plan, is_write: step.is_write, context, connection_permit }
    }

    /// Returns the request that follows a redirect, and a note if it has other arguments.
    fn plan_redirect(&self, response: &HttpResponse) -> Option<(HttpRequest, Option<String>)> {
        let HttpOperation { upstream, precondition, step, .. } = self.operation;
        if step.is_write || !step.plan.method.is_safe() {
            return None;
        }
        let build_request = |arguments| upstream.build_request(&step.plan, arguments, self.context).ok();
        let sent = build_request(self.arguments)?;
        let redirect = Redirect::parse(&response.head, sent.uri(), &upstream.base_url, &step.plan, self.arguments)?;
        let changes = Some(&redirect.changed_arguments).filter(|changes| !changes.is_empty());
        // The precondition was checked for the original arguments only.
        if changes.is_some() && precondition.is_some() {
            return None;
        }
        let arguments = self.arguments.clone().into_iter().chain(redirect.changed_arguments.clone()).collect();
        let mut request = build_request(&arguments)?;
        *request.uri_mut() = redirect.adjust_uri(request.uri())?;
        let note =
            changes.map(|changes| format!("The upstream redirected this call, so it was made with {}", json!(changes)));
        Some((request, note.map(|note| upstream.create_redactor(self.context).redact_data(&note).into_owned())))
    }

    /// Returns only a successful, complete response.
    async fn check_response(
        &self,
        call: &UpstreamCall<'_>,
        mut response: HttpResponse,
        is_range_request: bool,
    ) -> Result<HttpResponse, Error> {
        if let Some(dialect) = &self.operation.dialect {
            dialect.trim_body(call.plan, &mut response.body);
            dialect.check_response(call, &response).await?;
        }
        match response.head.status {
            StatusCode::PARTIAL_CONTENT if !is_range_request && !is_item_range(&response.head.headers) => {
                let message = "The upstream sent only part of its response (206), although no range was requested.";
                Err(Error::new(message).with_unknown_outcome(call.is_write))
            }
            // The request succeeded, and its result is at another address.
            StatusCode::SEE_OTHER if !call.plan.method.is_safe() => Ok(HttpResponse { body: Vec::new(), ..response }),
            status if status.is_success() => Ok(response),
            _ => Err(convert_error_response(call, &response)),
        }
    }

    async fn process_response(
        &self,
        step: &Arc<RequestStep>,
        HttpResponse { head, body, memory }: HttpResponse,
    ) -> Result<(OperationOutput, MemoryPermit), Error> {
        let (upstream, context) = (&self.operation.upstream, self.context);
        let (payload, head) = if body.len() <= SMALL_BUFFER_BYTES {
            (decode_payload(upstream, &step.plan, &head.headers, body, context), head)
        } else {
            let decoding_memory = Box::pin(context.reserve_memory(&context.0.memory.transforms, body.len())).await;
            let decoding_memory = decoding_memory.map_err(|error| error.with_unknown_outcome(step.is_write))?;
            let (upstream, step) = (upstream.clone(), step.clone());
            Box::pin(context.run_blocking(move |context| {
                let _decoding_memory = decoding_memory;
                (decode_payload(&upstream, &step.plan, &head.headers, body, context), head)
            }))
            .await
        };
        let payload = payload.map_err(|error| error.with_unknown_outcome(step.is_write))?;

        let mut notes = Vec::new();
        let location = self.get_location(head.status, &head.headers);
        // A filter that reads the headers reports the paging itself.
        if step.plan.method != Method::HEAD && !step.filter.as_ref().is_some_and(|filter| filter.uses_headers()) {
            let note = describe_next_page(&step.plan, self.arguments, &head.headers, payload.as_ref());
            notes.extend(note.map(|note| upstream.create_redactor(context).redact_data(&note).into_owned()));
        }
        let is_status_only = payload.is_none() && step.filter.is_none();
        if let Some(location) = location.as_ref().filter(|_| !is_status_only) {
            notes.push(format!("The upstream returned {}, with the location {location}", head.status));
        }
        let (payload, memory) = match (payload, &step.filter) {
            (payload, Some(filter)) => Box::pin(self.apply_filter(step, filter, payload, &head.headers)).await?,
            (Some(payload), None) => (payload, memory),
            (None, None) => {
                let mut status = json!({ "status": head.status.as_u16() });
                location.into_iter().for_each(|location| status["location"] = location.into());
                (Payload::Json(status.to_string()), memory)
            }
        };
        Ok((OperationOutput { payload, notes }, memory))
    }

    /// Returns the `Location` of a created resource or a job. The upstream's origin is omitted, as it may be internal.
    fn get_location(&self, status: StatusCode, headers: &HeaderMap) -> Option<String> {
        if !matches!(status, StatusCode::CREATED | StatusCode::ACCEPTED | StatusCode::SEE_OTHER) {
            return None;
        }
        let upstream = &self.operation.upstream;
        let location = Some(get_header_text(headers, header::LOCATION)).filter(|location| !location.is_empty())?;
        let origin = url::Url::parse(&upstream.base_url).ok()?.origin().ascii_serialization();
        let location = location.strip_prefix(&origin).filter(|path| path.starts_with('/')).unwrap_or(location);
        Some(upstream.create_redactor(self.context).redact_data(location).into_owned())
    }

    async fn apply_filter(
        &self,
        step: &RequestStep,
        filter: &Arc<Filter>,
        payload: Option<Payload>,
        headers: &HeaderMap,
    ) -> Result<(Payload, MemoryPermit), Error> {
        let redactor = self.operation.upstream.create_redactor(self.context);
        let prefix = if step.is_write { "The change was made" } else { "The upstream responded" };
        let create_error = |reason: &str| {
            let reason = redactor.redact_for_model(reason);
            Error::new(format!("{prefix}, but the tool's `select` failed: {}.", reason.trim_end_matches('.')))
                .with_applied_outcome(step.is_write)
        };
        let (input, is_json) = match payload.unwrap_or_else(|| Payload::Json("null".into())) {
            Payload::Json(json) => (json, true),
            Payload::Text { text, .. } => (text, false),
            Payload::Binary { media_type, .. } => return Err(create_error(&format!("it cannot read {media_type}"))),
        };
        let join_values = |name: &header::HeaderName| {
            let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            (name.to_string(), redactor.redact_data(&values.collect::<Vec<_>>().join(", ")).into())
        };
        let headers = json!(filter.uses_headers().then(|| headers.keys().map(join_values).collect::<Object>()));
        let arguments = serde_json::to_string(&filter.uses_arguments().then(|| self.collect_arguments()))?;
        let (headers, filter) = (headers.to_string(), filter.clone());
        let input_bytes = input.len() + arguments.len();
        let estimated_bytes = filter.estimate_memory(input_bytes);
        let max_output_bytes = self.operation.upstream.limits.response_size.0;
        let result = run_transform(self.context, input_bytes, estimated_bytes, max_output_bytes, move |limits| {
            let input = if is_json { FilterInput::Json(&input) } else { FilterInput::Text(&input) };
            filter.run(input, &headers, &arguments, limits)
        });
        let result = result.await.map_err(|error| create_error(&error.to_string()))?;
        result.map(|(json, memory)| (Payload::Json(json), memory)).map_err(|error| create_error(&error.to_string()))
    }

    /// Includes defaults and fixed values.
    fn collect_arguments(&self) -> IndexMap<&str, &Value> {
        let params = self.operation.step.plan.bindings.iter().map(|binding| &binding.param);
        params.filter_map(|param| Some((param.name.as_str(), param.get_value(self.arguments)?))).collect()
    }
}

/// Some APIs, such as PostgREST, return 206 for a page of a list, which is a complete document.
fn is_item_range(headers: &HeaderMap) -> bool {
    let range = get_header_text(headers, header::CONTENT_RANGE);
    !range.is_empty() && !range.to_ascii_lowercase().starts_with("bytes")
}
