//! `mcpman doctor`, where it needs no web server.

use std::{net::TcpListener, os::unix::fs::PermissionsExt};

use crate::support::*;

/// Returns the report for a configuration that must fail a check.
fn run_failing_doctor(config: &str, arguments: &[&str]) -> String {
    let environment = TestEnvironment::on_files(config);
    // Run by root on a machine with the package, doctor runs its checks as the user mcpman.
    std::fs::set_permissions(environment.path("."), PermissionsExt::from_mode(0o777)).unwrap();
    let socket_flags: &[&str] = if arguments.contains(&"--socket") { &[] } else { &["--no-socket"] };
    let output = environment.run(&[&["doctor"], socket_flags, arguments].concat());
    assert_eq!(output.code, 1, "{}", output.stdout);
    output.stdout + &output.stderr
}

#[test]
fn an_unreachable_store_is_reported_without_its_password() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let report = run_failing_doctor(&format!("[store]\nurl = 'redis://:hunter2@{closed}'"), &[]);
    assert_contains(&report, "BROKEN  state: the store cannot be reached");
    assert!(!report.contains("hunter2"), "{report}");
}

#[test]
fn a_server_that_is_not_mcpman_gets_no_token_and_its_redirect_is_not_followed() {
    let other_server = MockUpstream::start(|_: &RecordedRequest, output: &mut dyn std::io::Write| {
        write_response(output, 302, "Location: /elsewhere\r\n", "")
    });
    assert_contains(run_failing_doctor("", &[&other_server.url]), "/mcp/health returned 302");
    assert_eq!(other_server.get_requests().len(), 1);
}

#[test]
fn an_address_without_a_scheme_is_rejected() {
    assert_contains(run_failing_doctor("", &["localhost:8765"]), "must start with https://");
}

#[test]
fn a_closed_port_gets_a_hint_about_the_address_and_its_server() {
    let closed = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let report = run_failing_doctor(&format!("[sources.api]\nkind = 'http'\nurl = '{closed}'"), &[&closed]);
    assert_contains(&report, "Fix: check the address, its scheme and port, and that the web server runs");
    assert_contains(&report, "Fix: check the source's `url`");
}

#[test]
fn a_closed_tcp_listener_fails_and_disabled_oauth_is_reported() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let report = run_failing_doctor("", &["--socket", &closed]);
    assert_contains(&report, &format!("BROKEN  socket: nothing listens on {closed}"));
    assert_contains(&report, "off     OAuth: claude.ai and ChatGPT cannot connect");
}
