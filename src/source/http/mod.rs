//! The `http` source: a call becomes one request to a REST API.

mod access_token;
mod dialect;
mod error_response;
mod multipart;
mod operation;
mod pagination;
mod plan;
mod planner;
mod redact;
mod redirect;
mod request;
mod response;
mod source;
mod style;
mod upstream;

pub use self::{
    dialect::Dialect,
    error_response::convert_error_response,
    plan::{METHOD_OVERRIDE_NAMES, PathPart, RequestPlan, WHOLE_BODY, normalize_php_key},
    planner::is_reserved_header,
    response::get_header_text,
    source::{HttpSource, open_source},
    upstream::{Upstream, UpstreamCall},
};
