//! Dispatches the requests of the review page. A GET changes nothing.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{StatusCode, request::Parts};
use tokio::time::timeout;

use super::{
    request::ReviewRequest,
    sign_in::ReviewSession,
    view::{PAGE_SIZE, build_cards, build_overview},
};
use crate::{
    auth::Reviewer,
    catalog::Error,
    endpoint::{
        oauth::Step,
        page::{MAX_CONCURRENT_PAGES, Template, build_redirect},
        request::AuthenticatedRequest,
        response::{HttpError, Response},
        state::Endpoint,
    },
    runtime::run_on_thread,
};

/// Approvals continue after this, and the page says so. Proxies abandon a silent request after a minute.
const MAX_APPROVAL_WAIT: Duration = Duration::from_secs(20);

impl Endpoint {
    pub(in crate::endpoint) async fn serve_review(
        &self,
        authenticated: &AuthenticatedRequest,
        head: &Parts,
        body: Bytes,
    ) -> Result<Response, HttpError> {
        let journal = self.server.executor.journal.get().cloned().expect("`Endpoint::new` set it");
        let request = Arc::new(ReviewRequest::new(head, &body, self.server.get_snapshot(), journal)?);
        if request.is_sign_in() {
            let limits = &request.snapshot.settings.limits;
            if let Err(error) = self.check_address_rate(authenticated.address, Step::Authorize, limits).await {
                return Ok(request.render_sign_in(StatusCode::TOO_MANY_REQUESTS, &error.message));
            }
            let permit = self.pages.try_acquire(MAX_CONCURRENT_PAGES);
            let permit =
                permit.ok_or(HttpError::unavailable("Too many sign-ins are in progress. Try again shortly."))?;
            return Ok(run_on_thread(move || (request.handle_sign_in(), permit).0).await);
        }
        let (request, session) = run_on_thread(move || (request.clone(), request.find_session())).await;
        let session = match session {
            Ok(session) => session,
            Err(sign_in_page) => return Ok(*sign_in_page),
        };
        let (ids, error) = if !request.is_post {
            (request.params.get("ids").unwrap_or(&request.subpath).to_owned(), None)
        } else if !request.has_csrf_token(&session.cookie_value) {
            (String::new(), Some((StatusCode::FORBIDDEN, "This form has expired, so nothing was changed.".into())))
        } else if request.params.get("sign_out").is_some() {
            return Ok(request.set_session(None, &request.base_path)?);
        } else {
            match self.apply_decision(&request, &session.reviewer).await {
                Ok(query) => return Ok(build_redirect(&format!("{}{query}", request.base_path))),
                Err((ids, error)) => (ids, Some((StatusCode::CONFLICT, error.to_string()))),
            }
        };
        let permit = self.review_renders.acquire(&session.reviewer.name).await;
        Ok(run_on_thread(move || (render_review(&request, &session, &ids, error), permit).0).await?)
    }

    /// Returns the rest of the URL of the page that shows the outcomes. An error comes with the id that it is about.
    async fn apply_decision(&self, request: &ReviewRequest, reviewer: &Reviewer) -> Result<String, (String, Error)> {
        let (executor, params) = (&self.server.executor, &request.params);
        if let Some(id) = params.get("undo") {
            let undo_id = executor.undo_change(id, reviewer, false).await.map_err(|error| (id.to_owned(), error))?;
            return Ok(format!("/{undo_id}"));
        }
        let ids = split_ids(params.get("approve").or(params.get("reject")).unwrap_or_default());
        let query = format!("?ids={}", ids.join("+"));
        let (server, reviewer, is_approval) = (self.server.clone(), reviewer.clone(), params.get("approve").is_some());
        // A task, so that the decisions take effect even if the browser leaves.
        let task = executor.write_tasks.spawn(async move {
            for id in ids.iter().take_while(|_| !server.shutdown_token.is_cancelled()) {
                let result = match is_approval {
                    true => server.executor.approve_change(id, &reviewer).await,
                    false => server.executor.reject_change(id, &reviewer).await,
                };
                // A failed call shows on its change. A failed store cannot record anything.
                if let Err(error) = result
                    && error.is_store_failure()
                {
                    return Err((ids.join(" "), error));
                }
            }
            Ok(())
        });
        match timeout(MAX_APPROVAL_WAIT, task).await {
            Ok(result) => result.unwrap_or(Ok(())).map(|()| query),
            Err(_) => Ok(query + "&running=1"),
        }
    }
}

fn split_ids(ids: &str) -> Vec<String> {
    let valid_ids = ids.split_whitespace().filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    valid_ids.take(PAGE_SIZE).map(str::to_owned).collect()
}

/// Shows the changes in `ids`, or else the overview.
fn render_review(
    request: &ReviewRequest,
    session: &ReviewSession,
    ids: &str,
    mut error: Option<(StatusCode, String)>,
) -> std::io::Result<Response> {
    let (journal, filter) = (&request.journal, session.reviewer.to_filter());
    let mut view = match ids {
        "" => build_overview(journal, filter, request.params.get("before"))?,
        ids => build_cards(journal.read_changes(split_ids(ids).into_iter(), filter))?,
    };
    if !ids.is_empty() && view["changes"][0].is_null() {
        let message = "There is no such change. It may belong to someone else, or be too old.";
        error = Some((StatusCode::NOT_FOUND, message.into()));
    }
    let is_unfinished = |card: &serde_json::Value| {
        card["state"] == "running" || (card["state"] == "pending" && card["outcome"].is_null())
    };
    if request.params.get("running").is_some() && view["changes"].as_array().into_iter().flatten().any(is_unfinished) {
        view["is_in_progress"] = true.into();
        view["refresh_url"] = format!("{}?ids={}&running=1", request.base_path, split_ids(ids).join("+")).into();
    }
    let (status, error_message) = error.unwrap_or((StatusCode::OK, String::new()));
    (view["reviewer"], view["error_message"]) = (session.reviewer.name.as_str().into(), error_message.into());
    Ok(request.render_page(Template::Review, status, &session.cookie_value, view))
}
