//! How one kind of API departs from plain REST.

use anyhow::Result;
use futures_util::future::BoxFuture;

use super::{plan::RequestPlan, upstream::UpstreamCall};
use crate::{catalog::Error, config::SourceLocation, http_client::HttpResponse};

pub trait Dialect: Send + Sync {
    /// Validates and rewrites a plan when the configuration is loaded. `location` is that of its `path`.
    fn adjust_plan(&self, plan: &mut RequestPlan, location: &SourceLocation) -> Result<()>;

    /// Removes what the upstream appends to the body of a response.
    fn trim_body(&self, _plan: &RequestPlan, _body: &mut Vec<u8>) {}

    /// Rejects a response whose status does not reveal that it is wrong.
    fn check_response<'a>(
        &'a self,
        call: &'a UpstreamCall<'a>,
        response: &'a HttpResponse,
    ) -> BoxFuture<'a, Result<(), Error>>;
}
