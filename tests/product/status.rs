//! Health and metrics.

use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};

use crate::support::*;

#[test]
fn health_needs_no_token_and_reveals_nothing() {
    let response = TestEnvironment::new("").serve().at("/mcp/health").send_http("GET", ());
    assert_eq!((response.status, response.read_text()), (200, "ok\n".into()));
}

#[test]
fn metrics_count_calls_and_rejections_and_require_a_metrics_token() {
    let (daemon, _upstream) = start_echo_daemon("rate = '3/h'\n[prompts.'a\"b']\ntext = 'x'");
    let client = daemon.create_client().open_session();
    for id in [1, 0, 1, 1] {
        client.call_tool("get", json!({ "id": id }));
    }
    client.fetch_result("prompts/get", json!({ "name": "a\"b" }));
    assert_contains(fetch_metrics(&daemon.create_client()), "needs a token");
    assert_contains(fetch_metrics(&daemon.create_client_with_token(&["narrow", "--tools", "get"])), "--tools metrics");
    assert_contains(fetch_metrics(&daemon.create_client_with_token(&["unlimited"])), "--tools metrics");
    assert_contains(fetch_metrics(&daemon.create_client_with_token(&["glob", "--tools", "*"])), "--tools metrics");
    let report = fetch_metrics(&daemon.create_client_with_token(&["scraper", "--tools", "metrics"]));
    for line in [
        r#"calls_total{kind="tool",name="get",outcome="ok"} 2"#,
        r#"calls_total{kind="tool",name="get",outcome="invalid"} 1"#,
        r#"calls_total{kind="tool",name="get",outcome="error"} 1"#,
        r#"calls_total{kind="prompt",name="a\"b",outcome="ok"} 1"#,
        r#"call_seconds_count{kind="tool",name="get"} 4"#,
        r#"upstream_seconds_count{kind="tool",name="get"} 2"#,
        r#"refusals_total{reason="rate"} 1"#,
        r#"refusals_total{reason="unauthorized"} 1"#,
        "sessions 1",
        "streams 0",
        "dropped_log_lines_total 0",
    ] {
        assert_contains(&report, &format!("\nmcpman_{line}\n"));
    }
}

#[test]
fn health_is_503_while_sessions_cannot_be_stored_and_logs_the_cause_once() {
    let daemon = TestEnvironment::on_files("").serve_without_auth();
    let get_health = || daemon.at("/mcp/health").send_http("GET", ());
    // Unlike a permission bit, a file at the path of the directory also stops root.
    // The exchange is atomic, because the first sweep would recreate a missing directory.
    daemon.environment.write("file", "");
    let [file, directory] = ["file", "var/sessions"].map(|name| daemon.environment.path(name));
    renameat2(AT_FDCWD, &file, AT_FDCWD, &directory, RenameFlags::RENAME_EXCHANGE).unwrap();
    for response in run_concurrently(8, |_| get_health()) {
        assert_eq!(response.status, 503);
        assert!(!response.read_text().contains("var/sessions"));
    }
    std::fs::remove_file(directory).unwrap();
    assert_eq!(get_health().status, 200);
    assert!(daemon.environment.list_files("var/sessions").is_empty());
    daemon.wait_for_log("passes its health check again");
    assert_eq!(daemon.read_log().matches("failed its health check").count(), 1);
}
