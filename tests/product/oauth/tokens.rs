//! Codes, refresh tokens, scopes and the end of a grant.

use super::client::*;
use crate::support::*;

#[test]
fn a_code_needs_its_verifier_client_and_redirect_and_a_replay_ends_its_grant() {
    let app = OAuthClient::new("");
    let code = app.obtain_code(&app.add_token(&["a"]));
    let other = app.register_client("other", json!([REDIRECT])).read_json();
    for (change, error) in [
        (("code_verifier", CHALLENGE), "invalid_grant"),
        (("code_verifier", ""), "invalid_request"),
        (("client_id", other["client_id"].as_str().unwrap()), "invalid_grant"),
        (("redirect_uri", "http://127.0.0.1/back"), "invalid_grant"),
        (("resource", "https://example.com/other"), "invalid_target"),
        (("grant_type", "password"), "unsupported_grant_type"),
    ] {
        assert_eq!(app.request_tokens(&[("code", &code), change])["error"], error, "{change:?}");
    }
    let tokens = app.request_tokens(&[("code", &code)]);
    let ping_with_bearer = |secret: &str| app.build_mcp_client(&json!({ "access_token": secret })).send_ping();
    assert_eq!(
        [
            ping_with_bearer(&code),
            ping_with_bearer(tokens["refresh_token"].as_str().unwrap()),
            app.build_mcp_client(&tokens).send_ping()
        ],
        [401, 401, 200]
    );
    assert_eq!(app.request_tokens(&[("code", &code)])["error"], "invalid_grant");
    app.assert_grant_ends(&tokens);
}

#[test]
fn refresh_tokens_rotate_across_daemons_and_a_forged_successor_ends_its_grant() {
    let mut app = OAuthClient::new("");
    let token = app.add_token(&["a"]);
    let (first, other_grant) = (app.sign_in(&token), app.sign_in(&token));
    let session = app.build_mcp_client(&first).open_session();
    app.daemon = app.daemon.environment.serve();

    let second = app.refresh_tokens(&first);
    let ping_in_session =
        |tokens| app.build_mcp_client(tokens).with_header("Mcp-Session-Id", session.get_session_id()).send_ping();
    assert_eq!([ping_in_session(&second), ping_in_session(&other_grant)], [200, 404]);
    let grant = first["refresh_token"].as_str().unwrap().split('.').next().unwrap();
    assert_eq!(app.refresh_tokens(&json!({ "refresh_token": format!("{grant}.made.up") }))["error"], "invalid_grant");
    let third = app.refresh_tokens(&second);
    assert_eq!(app.refresh_tokens(&first)["refresh_token"], third["refresh_token"]);
    let family = first["refresh_token"].as_str().unwrap().rsplit_once('.').unwrap().0;
    assert_contains(
        app.refresh_tokens(&json!({ "refresh_token": format!("{family}.guess") })).to_string(),
        "used before",
    );
    app.assert_grant_ends(&third);
}

#[test]
fn a_grant_never_exceeds_its_token_its_scope_or_the_consent() {
    let app = OAuthClient::new("");
    let writer = app.add_token(&["writer", "--write", "--tools", "add", "--tools", "get"]);
    for (requested, submitted) in [
        (("scope", "mcp:read"), [("token", &*writer), ("write", "on")]),
        (("scope", "mcp:write"), [("token", &writer), ("write", "")]),
        (
            ("scope", "mcp:write"),
            [("token", &app.add_token(&["reader", "--tools", "add", "--tools", "get"])), ("write", "on")],
        ),
    ] {
        let tokens = app.request_tokens(&[
            ("code", &parse_redirect(app.open_consent_form(&[requested]).submit_form(&submitted))["code"]),
            ("scope", "mcp:write"),
        ]);
        let client = app.build_mcp_client(&app.refresh_tokens(&tokens));
        assert_eq!((&tokens["scope"], client.list_tool_names()), (&json!("mcp:read"), vec!["get".into()]));
        let response = client.send("tools/call", json!({ "name": "add" }));
        assert_eq!(response.status, 403);
        assert_contains(response.get_header("www-authenticate"), "insufficient_scope");
        assert_rejected(
            app.open_consent_form(&[]).submit_form(&[("token", tokens["access_token"].as_str().unwrap())]),
            "unknown, revoked",
        );
    }
    assert!(app.upstream.get_requests().is_empty());
}

#[test]
fn a_grant_ends_with_its_token_or_when_the_operator_or_client_revokes_it() {
    let app = OAuthClient::new("");
    let token = app.add_token(&["a"]);
    let [by_operator, by_client, with_token] = [(); 3].map(|()| app.sign_in(&token));
    let id = get_grant_id(&by_operator);
    let list = app.daemon.environment.run_expect_success(&["token", "list"]);
    assert_contains(list.lines().find(|line| line.starts_with(id)).unwrap(), r#"those of token:a, for "<b>App""#);
    app.daemon.environment.run_expect_success(&["token", "revoke", id]);
    app.assert_grant_ends(&by_operator);
    let revoke_token =
        |token: &str| app.daemon.at("/mcp/oauth/revoke").post_body(encode_form(&[("token", token)], &[])).status;
    assert_eq!([revoke_token(by_client["refresh_token"].as_str().unwrap()), revoke_token("unknown")], [200, 200]);
    app.assert_grant_ends(&by_client);
    assert_eq!(app.build_mcp_client(&with_token).send_ping(), 200);
    app.daemon.environment.run_expect_success(&["token", "revoke", "a"]);
    app.assert_grant_ends(&with_token);
    app.assert_grant_ends(&app.sign_in(&app.add_token(&["brief", "--expires", "3s"])));
}

#[test]
fn an_access_token_expires_and_a_grant_is_bound_to_the_server_url() {
    let app = OAuthClient::new("[limits]\naccess_token_life = '1s'");
    let tokens = app.sign_in(&app.add_token(&["a"]));
    wait_until("it has expired", || {
        app.build_mcp_client(&tokens).send("ping", json!({})).read_text().contains("has expired")
    });
    let tokens = app.refresh_tokens(&tokens);
    app.daemon.reload_config("[server]\nurl = 'https://other.example/mcp'");
    app.assert_grant_ends(&tokens);
}

/// Moves every rotation of the grant ten minutes into the past.
fn expire_grace_period(app: &OAuthClient, tokens: &Value) {
    app.edit_grant(tokens, |grant| {
        for retired in grant["refresh"]["retired"].as_array_mut().into_iter().flatten() {
            retired["retired_at"] = json!(retired["retired_at"].as_u64().unwrap() - 600);
        }
    });
}

#[test]
fn concurrent_refreshes_all_return_working_tokens() {
    let app = OAuthClient::new("");
    let first = app.sign_in(&app.add_token(&["a"]));
    let responses = run_concurrently(12, |_| app.refresh_tokens(&first));
    for tokens in &responses {
        assert_eq!(tokens["error"], Value::Null);
        assert_eq!(app.build_mcp_client(tokens).send_ping(), 200);
        assert_eq!(tokens["refresh_token"], responses[0]["refresh_token"]);
    }
    assert_ne!(responses[0]["refresh_token"], first["refresh_token"]);
    assert_eq!(app.build_mcp_client(&app.refresh_tokens(&responses[0])).send_ping(), 200);
}

#[test]
fn a_lost_refresh_response_can_be_retried_after_the_grace_period() {
    let app = OAuthClient::on_files("");
    let first = app.sign_in(&app.add_token(&["a"]));
    let lost = app.refresh_tokens(&first);
    assert_eq!(app.build_mcp_client(&first).send_ping(), 200);
    expire_grace_period(&app, &first);
    let retried = app.refresh_tokens(&first);
    assert_eq!(retried["refresh_token"], lost["refresh_token"]);
    assert_eq!(app.build_mcp_client(&retried).send_ping(), 200);
}

#[test]
fn reuse_after_the_grace_period_ends_the_grant_once_the_successor_was_used() {
    let app = OAuthClient::on_files("");
    let token = app.add_token(&["a"]);
    for uses_refresh_token in [true, false] {
        let first = app.sign_in(&token);
        let mut latest = app.refresh_tokens(&first);
        if uses_refresh_token {
            latest = app.refresh_tokens(&latest);
        } else {
            assert_eq!(app.build_mcp_client(&latest).send_ping(), 200);
        }
        expire_grace_period(&app, &first);
        assert_contains(app.refresh_tokens(&first).to_string(), "used before");
        app.assert_grant_ends(&latest);
    }
}

#[test]
fn every_url_of_this_server_is_accepted_as_the_resource() {
    let app = OAuthClient::new("");
    let token = app.add_token(&["a"]);
    for resources in [
        &[("resource", PUBLIC), ("resource", PUBLIC)][..],
        &[("resource", "https://example.com/mcp/sse")],
        &[("resource", "https://example.com")],
        &[("resource", "https://example.com/mcp?client=a")],
    ] {
        let code = &parse_redirect(app.open_consent_form(resources).submit_form(&[("token", &token)]))["code"];
        let tokens = app.request_tokens(&[resources, &[("code", code)]].concat());
        assert_eq!(app.build_mcp_client(&tokens).send_ping(), 200, "{resources:?}");
    }
    assert_rejected(
        app.request_authorization(&[("resource", PUBLIC), ("resource", "https://other.example/mcp")]),
        "only issues",
    );
}

#[test]
fn an_unknown_scope_does_not_remove_write_access() {
    let app = OAuthClient::new("");
    let form = app.open_consent_form(&[("scope", "openid offline_access")]);
    let code = &parse_redirect(form.submit_form(&[("token", &app.add_token(&["a", "--write"]))]))["code"];
    let mut tokens = app.request_tokens(&[("code", code)]);
    for (requested, expected) in [("mcp:read", "mcp:read"), ("offline_access", "mcp:read mcp:write")] {
        let refresh_token = tokens["refresh_token"].as_str().unwrap();
        tokens = app.request_tokens(&[
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
            ("scope", requested),
        ]);
        assert_eq!(tokens["scope"], expected);
    }
    assert_eq!(app.build_mcp_client(&tokens).open_session().call_for_data("add", json!({}))["target"], "/add");
}

#[test]
fn a_refresh_after_the_store_was_lost_is_invalid_client() {
    let mut app = OAuthClient::new("");
    let tokens = app.sign_in(&app.add_token(&["a"]));
    app.daemon = OAuthClient::new("").daemon;
    let form = [("grant_type", "refresh_token"), ("refresh_token", tokens["refresh_token"].as_str().unwrap())];
    let response = app.daemon.at("/mcp/oauth/token").post_body(encode_form(&form, &[("client_id", &app.id)]));
    assert_eq!((response.status, response.read_json()["error"].take()), (401, json!("invalid_client")));
}

#[test]
fn grants_stay_ended_when_the_server_url_is_changed_back() {
    let mut app = OAuthClient::new("");
    let token = app.add_token(&["a"]);
    let (original, changed) = (format!("[server]\nurl = '{PUBLIC}'"), "[server]\nurl = 'https://other.example/mcp'");
    for config in [changed, ""] {
        let tokens = app.sign_in(&token);
        app.daemon.reload_config(config);
        app.daemon.reload_config(&original);
        app.assert_grant_ends(&tokens);
    }
    let tokens = app.sign_in(&token);
    app.daemon.reload_config(&original);
    assert_eq!(app.build_mcp_client(&tokens).send_ping(), 200);
    for config in [changed, &original] {
        app.daemon.environment.write_config(config);
        app.daemon = app.daemon.environment.serve();
    }
    app.assert_grant_ends(&tokens);
}
