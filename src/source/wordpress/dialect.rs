//! Detects the failures that WordPress does not report in its status.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::{FutureExt, future::BoxFuture};
use http::{StatusCode, header};
use parking_lot::Mutex;

use super::{
    routing::{self, FALLBACK_PROBE_ROUTE},
    stray_output::{describe_foreign_response, measure_json},
};
use crate::{
    catalog::Error,
    config::SourceLocation,
    http_client::HttpResponse,
    source::http::{Dialect, RequestPlan, UpstreamCall, get_header_text},
};

const PASSWORD_CHECK_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct WordPressDialect {
    last_check: Mutex<PasswordCheck>,
}

#[derive(Clone, Copy, Default)]
struct PasswordCheck {
    /// When the source's own password was last accepted.
    passed_at: Option<Instant>,
    /// Whether an authenticated response had the `no-cache` directive. A proxy may remove it.
    site_sends_no_cache: bool,
}

impl Dialect for WordPressDialect {
    fn adjust_plan(&self, plan: &mut RequestPlan, location: &SourceLocation) -> Result<()> {
        routing::adjust_plan(plan, location)
    }

    fn trim_body(&self, plan: &RequestPlan, body: &mut Vec<u8>) {
        if plan.accept.is_none() {
            body.truncate(measure_json(body));
        }
    }

    fn check_response<'a>(
        &'a self,
        call: &'a UpstreamCall<'a>,
        response: &'a HttpResponse,
    ) -> BoxFuture<'a, Result<(), Error>> {
        async move {
            let description = describe_foreign_response(&response.head.headers, &response.body);
            if let Some(message) = description.filter(|_| call.plan.accept.is_none()) {
                let was_blocked = response.head.status == StatusCode::FORBIDDEN;
                return Err(Error::new(message).with_unknown_outcome(call.is_write && !was_blocked));
            }
            if call.sends_credential() {
                return self.check_password(call, response).await;
            }
            if response.head.status == StatusCode::UNAUTHORIZED && !call.is_write {
                return Err(Error::not_found("That was not found, or is not public."));
            }
            Ok(())
        }
        .boxed()
    }
}

impl WordPressDialect {
    /// With a wrong password, WordPress responds as it would to an anonymous user. Only a route for users reveals that.
    async fn check_password(&self, call: &UpstreamCall<'_>, response: &HttpResponse) -> Result<(), Error> {
        let (last_check, is_personal) = (*self.last_check.lock(), call.has_personal_credential());
        let is_stale = !is_personal && last_check.passed_at.is_none_or(|time| time.elapsed() > PASSWORD_CHECK_INTERVAL);
        let may_be_anonymous = is_stale || (last_check.site_sends_no_cache && !has_no_cache(response));
        // An anonymous user who lists drafts gets 400.
        let is_rejected = response.head.status == StatusCode::UNAUTHORIZED
            || response.head.status == StatusCode::BAD_REQUEST && has_error_code(response, "rest_forbidden_status");
        if !is_rejected && (call.is_write || !may_be_anonymous) {
            return Ok(());
        }
        let mut user = send_probe(call, "wp/v2/users/me", "_fields=id").await?;
        // Security plugins close the routes for users.
        if !user.head.status.is_success() && !has_error_code(&user, "rest_not_logged_in") {
            user = send_probe(call, FALLBACK_PROBE_ROUTE, "context=edit&_fields=slug").await?;
        }
        if user.head.status == StatusCode::UNAUTHORIZED {
            return Err(Error::new(if is_personal {
                "WordPress no longer accepts this connection's Application Password. The user must sign in again."
            } else {
                "WordPress did not accept the user name and Application Password: they are wrong or revoked, or its web \
                 server drops the Authorization header. The server's operator must fix this."
            }));
        }
        *self.last_check.lock() = PasswordCheck {
            passed_at: if is_personal { last_check.passed_at } else { Some(Instant::now()) },
            site_sends_no_cache: user.head.status.is_success() && has_no_cache(&user),
        };
        Ok(())
    }
}

async fn send_probe(call: &UpstreamCall<'_>, route: &str, query: &str) -> Result<HttpResponse, Error> {
    let plan = routing::plan_get(route, query);
    let request = call.upstream.build_request(&plan, &Default::default(), call.context)?;
    Box::pin(UpstreamCall { plan: &plan, is_write: false, ..*call }.send_request(request)).await
}

fn has_error_code(response: &HttpResponse, code: &str) -> bool {
    memchr::memmem::find(&response.body, format!("\"{code}\"").as_bytes()).is_some()
}

/// WordPress forbids caching of the responses to an authenticated user.
fn has_no_cache(response: &HttpResponse) -> bool {
    get_header_text(&response.head.headers, header::CACHE_CONTROL).contains("no-cache")
}
