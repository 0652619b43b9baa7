//! Authentication, permissions and rate limits.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn start_authenticated_daemon(extra: &str) -> (Daemon, MockUpstream) {
    let upstream = MockUpstream::start(echo_target);
    let tools = declare_tool("add", "method = 'POST'\npath = 'add'") + &declare_tool("other", "path = 'other'");
    (TestEnvironment::new(&(build_basic_config(&upstream) + &tools + extra)).serve(), upstream)
}

#[test]
fn requests_are_refused_until_a_token_is_added_and_again_once_it_is_revoked() {
    let (daemon, _upstream) = start_authenticated_daemon("");
    for authorization in ["", "Bearer wrong", "Basic YTpi"] {
        let response = daemon.create_client().with_header("Authorization", authorization).send("ping", json!({}));
        assert_eq!(response.status, 401);
        assert!(response.get_header("www-authenticate").starts_with("Bearer"));
    }
    let token = daemon.environment.run_expect_success(&["token", "add", "laptop"]);
    let client = daemon.create_client().with_header("Authorization", &format!("bearer  {token}"));
    assert_eq!(client.send_ping(), 200);
    assert_contains(daemon.environment.run_expect_success(&["token", "list"]), "laptop  read");
    assert_contains(daemon.environment.run_expect_failure(&["token", "add", "laptop"]), "already a token named laptop");

    daemon.environment.run_expect_success(&["token", "revoke", "laptop"]);
    sleep_ms(600);
    assert_eq!(client.send_ping(), 401);
    assert_contains(daemon.environment.run_expect_failure(&["token", "revoke", "laptop"]), "no token named laptop");
}

#[test]
fn a_token_expires() {
    let (daemon, _upstream) = start_authenticated_daemon("");
    assert_eq!(daemon.create_client_with_token(&["long", "--expires", "90d"]).send_ping(), 200);
    let client = daemon.create_client_with_token(&["short", "--expires", "1s"]);
    wait_until("the token has expired", || client.send("ping", json!({})).read_text().contains("has expired"));
}

#[test]
fn tokens_added_at_once_are_all_kept() {
    let environment = TestEnvironment::new("");
    run_concurrently(8, |index| environment.run_expect_success(&["token", "add", &format!("t{index}")]));
    assert_eq!(environment.run_expect_success(&["token", "list"]).lines().count(), 9);
}

#[test]
fn a_token_is_stored_privately_and_only_as_its_hash() {
    let environment = TestEnvironment::on_files("");
    let token = environment.run_expect_success(&["token", "add", "laptop"]);
    let file = format!("var/tokens/{}", environment.list_files("var/tokens")[0]);
    assert!(!(environment.read(&file) + &file).contains(&token[7..]));
    assert_eq!(environment.path(&file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_token_of_format_1_opens_and_a_damaged_or_newer_one_authenticates_nobody() {
    let daemon = TestEnvironment::on_files("[resources.a]\nuri = 'a://a'\ntext = ''").serve();
    let client = daemon.create_client().with_header("Authorization", "Bearer abc");
    let file = "var/tokens/ungWv48Bz-pBQUDeXa4iI7ADYaOWF3qctBD_YfIAFa0.json";
    let format_1 = r#"{"format":1,"name":"old","tools":["g*"],"write":false,"created":1,"expires":null}"#;
    daemon.environment.write(file, format_1);
    assert_eq!(client.fetch_result("resources/list", json!({}))["resources"], json!([]));
    daemon.environment.write(file, "{");
    wait_until("the damage is seen", || client.send_ping() == 503);
    assert_eq!(daemon.create_client_with_token(&["other"]).send_ping(), 200);
    daemon.environment.write(file, format_1.replace(":1,\"name", ":99,\"name"));
    assert_eq!(client.send_ping(), 503);
    daemon.wait_for_log("needs a newer mcpman");
}

#[test]
fn callers_neither_see_nor_call_what_they_may_not_use() {
    let (daemon, upstream) = start_authenticated_daemon("[access]\nanonymous = true");
    for (client, names) in [
        (daemon.create_client(), &["get", "other"][..]),
        (daemon.create_client_with_token(&["reader"]), &["get", "other"]),
        (
            daemon.create_client_with_token(&["narrow", "--write", "--tools", "g*", "--tools", "oth?r"]),
            &["get", "other"],
        ),
        (daemon.create_client_with_token(&["narrower", "--tools", "get"]), &["get"]),
    ] {
        assert_eq!(client.list_tool_names(), names);
        assert_eq!(client.fetch_error("tools/call", json!({ "name": "add" }))["message"], "Unknown tool: \"add\".");
    }
    assert!(upstream.get_requests().is_empty());
    assert_eq!(
        daemon.create_client_with_token(&["writer", "--write"]).call_for_data("add", json!({}))["target"],
        "/add"
    );
    assert_eq!(daemon.create_client().with_header("Authorization", "Bearer wrong").send_ping(), 401);
}

#[test]
fn rates_are_per_caller_and_tool() {
    let (daemon, _upstream) = start_authenticated_daemon("rate = '2/h'");
    let (first, second) = (daemon.create_client_with_token(&["a"]), daemon.create_client_with_token(&["b"]));
    first.call_for_data("other", json!({}));
    first.open_session().call_for_data("other", json!({}));
    assert_contains(
        get_error_text(&first.call_tool("other", json!({}))),
        "rate limit for this tool is reached. Retry in 1",
    );
    first.call_for_data("get", json!({ "id": 1 }));
    second.call_for_data("other", json!({}));
}

#[test]
fn options_is_answered_before_auth_and_only_allowed_origins_are_accepted() {
    let (daemon, _upstream) = start_authenticated_daemon(
        "[access]\norigins = ['https://app.example/']\n[server]\nurl = 'https://example.com/mcp'",
    );
    assert_eq!(daemon.create_client().send_http("OPTIONS", ()).status, 204);
    let client = daemon.create_client_with_token(&["browser"]);
    for origin in ["https://app.example", "https://example.com", "http://localhost:6274", "http://[::1]:1"] {
        let preflight = daemon
            .create_client()
            .with_header("Origin", origin)
            .with_header("Access-Control-Request-Headers", "mcp-param-x")
            .send_http("OPTIONS", ());
        assert_eq!((preflight.status, preflight.get_header("access-control-allow-headers")), (204, "mcp-param-x"));
        let response =
            client.with_header("Origin", origin).post_body(build_initialize_request("2025-11-25", json!({})));
        assert_eq!((response.status, response.get_header("access-control-allow-origin")), (200, origin));
        assert_contains(response.get_header("access-control-expose-headers"), "Mcp-Session-Id");
    }
    for origin in [
        "https://evil.example",
        "http://app.example",
        "https://app.example:8443",
        "http://localhost.evil.example",
        "null",
    ] {
        assert_eq!(client.with_header("Origin", origin).send_ping(), 403, "{origin}");
    }
}

#[test]
fn without_a_token_the_host_must_be_the_servers() {
    let (daemon, _upstream) = start_echo_daemon("[server]\nurl = 'https://example.com/mcp'");
    let hosts = ["localhost:1", "example.com", "rebound.example"];
    assert_eq!(hosts.map(|host| daemon.create_client().with_header("Host", host).send_ping()), [200, 200, 403]);
    assert_eq!(daemon.create_client_with_token(&["t"]).with_header("Host", "rebound.example").send_ping(), 200);
}

#[test]
fn a_restricted_tool_is_visible_only_with_write_access_or_by_its_exact_name() {
    let (daemon, _upstream) = start_echo_daemon(&declare_tool("get_draft", "path = 'x'\nrestricted = true"));
    for (arguments, is_visible) in [
        (&["reader"][..], false),
        (&["glob", "--tools", "get*"], false),
        (&["named", "--tools", "get_draft"], true),
        (&["writer", "--write"], true),
    ] {
        let client = daemon.create_client_with_token(arguments);
        assert_eq!(client.list_tool_names().contains(&"get_draft".into()), is_visible, "{arguments:?}");
        let response = client.send("tools/call", json!({ "name": "get_draft" })).read_json();
        assert_eq!(response["result"]["isError"] == false, is_visible, "{arguments:?}");
    }
    assert_eq!(daemon.create_client().list_tool_names(), ["get"]);
}
