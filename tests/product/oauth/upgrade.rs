//! State that release 0.1.0 wrote.

use super::client::*;
use crate::support::*;

#[test]
fn a_grant_of_format_1_opens() {
    let daemon = TestEnvironment::on_files(&format!("[server]\nurl = '{PUBLIC}'")).serve();
    daemon
        .environment
        .write("var/tokens/t.json", r#"{"format":1,"name":"a","tools":[],"write":false,"created":1,"expires":null}"#);
    let access = r#"[{"hash":"pkD4rIDwmZhTUwa3KCwtmMPzLtAwKvOSbfT7thO25lc","write":false,"expires":9999999999}]"#;
    let grant = format!(
        r#"{{"format":1,"client_name":"App","holder":{{"token":{{"name":"a","hash":"t"}}}},"write":false,"created":1,"expires":9999999999,"resource":"{PUBLIC}","client":"c","redirect":"r","challenge":"c","code":"c","refresh":{{"family":"f","current":"c"}},"access":{access}}}"#
    );
    daemon.environment.write("var/grants/grant-1.json", grant);
    assert_eq!(daemon.create_client().with_header("Authorization", "Bearer mcpman_grant-1.secret").send_ping(), 200);
}

/// Release 0.1.0 wrote `format-1/state`, with lifetimes of 100 years. `credentials.json` has what its clients received.
#[test]
fn a_format_1_state_directory_keeps_its_token_session_registration_and_grant() {
    let credentials: Value = serde_json::from_str(include_str!("format-1/credentials.json")).unwrap();
    let get_credential = |name: &str| credentials[name].as_str().unwrap();
    let upstream = MockUpstream::start(echo_target);
    let config = build_basic_config(&upstream) + &declare_tool("add", "method = 'POST'\npath = 'add'");
    let environment = TestEnvironment::on_files(&format!("{config}[server]\nurl = '{PUBLIC}'"));
    let fixture = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/product/oauth/format-1/state");
    for directory in fixture.read_dir().unwrap() {
        for path in directory.unwrap().path().read_dir().unwrap().map(|file| file.unwrap().path()) {
            let name = format!("var/{}", path.strip_prefix(&fixture).unwrap().display());
            environment.write(&name, std::fs::read(&path).unwrap());
        }
    }
    let app = OAuthClient { daemon: environment.serve(), upstream, id: get_credential("client_id").into() };
    let call_in_session = |tokens: &Value| {
        app.build_mcp_client(tokens)
            .with_header("Mcp-Session-Id", get_credential("session_id"))
            .call_for_data("add", json!({}))
    };
    assert_eq!(app.build_mcp_client(&json!({ "access_token": get_credential("token") })).send_ping(), 200);
    assert_eq!(call_in_session(&credentials)["target"], "/add");
    let refreshed = app.refresh_tokens(&credentials);
    assert_eq!(call_in_session(&refreshed)["target"], "/add");
    assert_eq!(app.refresh_tokens(&credentials)["refresh_token"], refreshed["refresh_token"]);
    assert_eq!(call_in_session(&app.refresh_tokens(&refreshed))["target"], "/add");
    assert_contains(app.request_authorization(&[]).read_text(), "Fixture app");
    assert_eq!(app.build_mcp_client(&app.sign_in(get_credential("token"))).send_ping(), 200);
}
