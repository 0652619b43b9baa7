//! OAuth 2 client credentials of a source.

use std::sync::{Arc, Mutex};

use crate::support::*;

/// An authorization server and its API, which accepts only the newest token.
#[derive(Default)]
struct ProviderState {
    issued_count: usize,
    is_revoked: bool,
    lifetime_seconds: u64,
    requires_form_secret: bool,
    is_token_endpoint_down: bool,
}

fn start_provider(state: ProviderState, secret: &str) -> (Daemon, MockUpstream, Arc<Mutex<ProviderState>>) {
    let state = Arc::new(Mutex::new(state));
    let shared_state = state.clone();
    let upstream = MockUpstream::start(move |request: &RecordedRequest, output: &mut dyn std::io::Write| {
        let authorization = request.headers.get("authorization").cloned().unwrap_or_default();
        if request.target == "/token/" {
            // Parallel calls must overlap the token request.
            sleep_ms(100);
        }
        let mut state = shared_state.lock().unwrap();
        let is_client = match state.requires_form_secret {
            true => request.body.ends_with("&client_id=app&client_secret=right%2Bsecret"),
            false => authorization == "Basic YXBwOnJpZ2h0JTJCc2VjcmV0",
        };
        let (status, body) = if request.target != "/token/" {
            let is_valid = !state.is_revoked && authorization == format!("Bearer access-token-{}", state.issued_count);
            (
                if is_valid && request.target != "/admin" { 200 } else { 401 },
                json!({ "seen": authorization, "body": request.body }),
            )
        } else if state.is_token_endpoint_down {
            (503, json!({}))
        } else if is_client && request.body.starts_with("grant_type=client_credentials&scope=read+write") {
            (state.issued_count, state.is_revoked) = (state.issued_count + 1, false);
            let token = format!("access-token-{}", state.issued_count);
            (200, json!({ "access_token": token, "token_type": "bearer", "expires_in": state.lifetime_seconds }))
        } else {
            (401, json!({ "error": "invalid_client", "error_description": request.body }))
        };
        write_response(output, status, JSON, body.to_string())
    });
    let url = &upstream.url;
    let config = format!(
        "[sources.api]\nkind = 'http'\nurl = '{url}'\nwrites = true
        auth = {{ token_url = '{url}/token/', client_id = 'app', client_secret = '{secret}', scope = 'read write' }}"
    );
    let tools = declare_tool("get", "path = 'x'") + &declare_tool("add", "method = 'POST'\npath = 'x'\nparams.a = {}");
    let tools = tools + &declare_tool("admin", "path = 'admin'");
    (TestEnvironment::new(&(config + &tools)).serve(), upstream, state)
}

fn count_requests(upstream: &MockUpstream, target: &str) -> usize {
    upstream.get_requests().iter().filter(|request| request.target == target).count()
}

#[test]
fn parallel_calls_share_one_token_request_at_the_start_after_expiry_and_after_a_401() {
    let (daemon, upstream, state) =
        start_provider(ProviderState { lifetime_seconds: 3, ..Default::default() }, "right+secret");
    let client = daemon.create_client_with_token(&["writer", "--write"]);
    let call_in_parallel = || {
        run_concurrently(8, |_| assert_eq!(client.call_for_data("get", json!({}))["seen"], "Bearer [masked]"));
        count_requests(&upstream, "/token/")
    };
    assert_eq!(call_in_parallel(), 1);
    state.lock().unwrap().lifetime_seconds = 3600;
    sleep_ms(2300);
    assert_eq!((call_in_parallel(), count_requests(&upstream, "/x")), (2, 16));
    state.lock().unwrap().is_revoked = true;
    assert_eq!(call_in_parallel(), 3);

    state.lock().unwrap().is_revoked = true;
    assert_eq!(client.call_for_data("add", json!({ "a": 1 }))["body"], r#"{"a":1}"#);
    assert_eq!(count_requests(&upstream, "/token/"), 4);
}

#[test]
fn a_server_that_takes_the_secret_only_in_the_form_is_detected_once() {
    let (daemon, upstream, state) =
        start_provider(ProviderState { requires_form_secret: true, ..Default::default() }, "right+secret");
    let client = daemon.create_client_with_token(&["reader"]);
    client.call_for_data("get", json!({}));
    state.lock().unwrap().is_revoked = true;
    client.call_for_data("get", json!({}));
    assert_eq!(count_requests(&upstream, "/token/"), 3);
}

#[test]
fn a_wrong_secret_fails_parallel_calls_with_one_attempt_and_is_not_logged() {
    let (daemon, upstream, _) = start_provider(ProviderState::default(), "wrong+secret");
    let client = daemon.create_client_with_token(&["reader"]);
    run_concurrently(4, |_| assert_contains(get_error_text(&client.call_tool("get", json!({}))), "no access token"));
    assert_eq!((count_requests(&upstream, "/token/"), count_requests(&upstream, "/x")), (2, 0));
    assert_contains(daemon.wait_for_log("cannot get an access token"), "invalid_client");
    assert!(!daemon.read_log().contains("wrong"));
}

#[test]
fn a_token_is_used_until_it_expires_if_its_renewal_fails() {
    let (daemon, upstream, state) =
        start_provider(ProviderState { lifetime_seconds: 8, ..Default::default() }, "right+secret");
    let client = daemon.create_client_with_token(&["reader"]);
    client.call_for_data("get", json!({}));
    state.lock().unwrap().is_token_endpoint_down = true;
    wait_until("a renewal fails", || {
        client.call_for_data("get", json!({}));
        sleep_ms(100);
        count_requests(&upstream, "/token/") > 1
    });
    sleep_ms(2000);
    assert_contains(get_error_text(&client.call_tool("get", json!({}))), "no access token");
}

#[test]
fn a_route_that_rejects_every_token_causes_one_renewal() {
    let (daemon, upstream, _) = start_provider(ProviderState::default(), "right+secret");
    let client = daemon.create_client_with_token(&["reader"]);
    (0..5).for_each(|_| assert_contains(get_error_text(&client.call_tool("admin", json!({}))), "401"));
    assert_eq!(count_requests(&upstream, "/token/"), 2);
}
