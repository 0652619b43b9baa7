//! The API behind an HTTP source, and one caller's request to it.

use std::{sync::Arc, time::Instant};

use http::{HeaderMap, StatusCode};
use tokio::sync::OwnedSemaphorePermit;

use super::{access_token::TokenProvider, plan::RequestPlan, redact::Redactor, request::RequestBuilder};
use crate::{
    catalog::{Context, Error, ErrorKind},
    config::{credential::Credential, limits::Limits},
    http_client::{HttpClient, HttpRequest, HttpResponse, RequestOptions, UpstreamError},
    protocol::Object,
    runtime::FairSemaphore,
};

pub struct Upstream {
    pub source_name: String,
    /// Has no trailing slash.
    pub base_url: String,
    pub credential: Option<Credential>,
    pub token_provider: Option<Arc<TokenProvider>>,
    /// Sent with every request.
    pub headers: HeaderMap,
    pub client: Arc<HttpClient>,
    /// The pool connects only when it has no idle connection, so this also bounds its size.
    pub connection_permits: FairSemaphore,
    pub limits: Limits,
}

impl Upstream {
    pub fn create_redactor<'a>(&'a self, context: &'a Context) -> Redactor<'a> {
        let tokens = self.token_provider.as_ref().and_then(|provider| provider.get_redacted_tokens());
        Redactor([context.0.caller.get_credential(&self.source_name), self.credential.as_ref()], tokens)
    }

    /// The caller's own credential takes precedence over the source's.
    fn select_credential<'a>(&'a self, plan: &RequestPlan, context: &'a Context) -> Option<&'a Credential> {
        context
            .0
            .caller
            .get_credential(&self.source_name)
            .or(self.credential.as_ref())
            .filter(|_| plan.sends_credential)
    }

    pub fn build_request(
        &self,
        plan: &RequestPlan,
        arguments: &Object,
        context: &Context,
    ) -> Result<HttpRequest, Error> {
        let (credential, source_credential) = (self.select_credential(plan, context), self.credential.as_ref());
        let (base_url, fixed_headers) = (&self.base_url, &self.headers);
        RequestBuilder { base_url, plan, arguments, credential, source_credential, fixed_headers }.build_request()
    }
}

/// A call that holds one of the upstream's connections.
#[derive(Clone, Copy)]
pub struct UpstreamCall<'a> {
    pub upstream: &'a Upstream,
    pub plan: &'a RequestPlan,
    pub is_write: bool,
    pub context: &'a Context,
    pub connection_permit: &'a Arc<OwnedSemaphorePermit>,
}

impl UpstreamCall<'_> {
    pub fn sends_credential(&self) -> bool {
        self.upstream.select_credential(self.plan, self.context).is_some()
    }

    pub fn has_personal_credential(&self) -> bool {
        self.context.0.caller.get_credential(&self.upstream.source_name).is_some()
    }

    pub async fn send_request(&self, request: HttpRequest) -> Result<HttpResponse, Error> {
        match &self.upstream.token_provider {
            Some(provider) if self.plan.sends_credential && !self.has_personal_credential() => {
                Box::pin(self.send_with_token(provider, request)).await
            }
            _ => self.send_once(request).await,
        }
    }

    /// A 401 means that the request had no effect, so even a write is sent once more with a new token.
    async fn send_with_token(
        &self,
        provider: &Arc<TokenProvider>,
        mut request: HttpRequest,
    ) -> Result<HttpResponse, Error> {
        let token = provider.get_token(None).await?;
        request.headers_mut().extend(token.to_headers());
        let is_rejection = |response: &HttpResponse| response.head.status == StatusCode::UNAUTHORIZED;
        match self.send_once(request.clone()).await? {
            response if !is_rejection(&response) || !provider.should_renew_after_rejection() => return Ok(response),
            rejection => drop(rejection),
        }
        request.headers_mut().extend(provider.get_token(Some(&token)).await?.to_headers());
        let response = self.send_once(request).await?;
        if is_rejection(&response) {
            provider.record_new_token_rejection();
        }
        Ok(response)
    }

    async fn send_once(&self, request: HttpRequest) -> Result<HttpResponse, Error> {
        let (Self { upstream, context, .. }, state) = (self, &self.context.0);
        let options = RequestOptions {
            control: &state.control,
            is_write: self.is_write,
            max_body_bytes: upstream.limits.response_size.0,
            connection_permit: self.connection_permit,
            memory: &state.memory.upstream_bodies,
            memory_owner: &upstream.source_name,
        };
        let started = Instant::now();
        let result = upstream.client.send_request(request, &options).await;
        context.add_upstream_time(started);
        result.map_err(|error| {
            if error.has_cause() {
                let cause = error.describe_for_operator(state.timeout, upstream.limits.response_size);
                let cause = upstream.create_redactor(context).redact_for_log(&cause);
                log::warn!("source {}: {cause}", upstream.source_name);
            }
            let kind = match error {
                UpstreamError::ResponseTimeout | UpstreamError::BodyTimeout => ErrorKind::TimedOut,
                UpstreamError::MemoryExhausted => ErrorKind::Overloaded,
                _ => ErrorKind::Failed,
            };
            Error::with_kind(kind, error.describe_for_model(state.timeout, upstream.limits.response_size))
                .with_unknown_outcome(self.is_write && state.control.is_committed())
        })
    }
}
