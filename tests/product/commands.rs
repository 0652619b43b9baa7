//! The command line.

use crate::support::*;

#[test]
fn the_demo_makes_real_calls_and_leaves_no_files() {
    let environment = TestEnvironment::new("");
    let output = run(environment.build_command(&["demo", "--once"]).env("TMPDIR", environment.path("")), "");
    assert_eq!(output.code, 0, "{}", output.stderr);
    [
        "\"name\":\"FFmpeg\"",
        "SMPTE ST 2110",
        "isError: The upstream returned 404",
        "\"sold\":16",
        "read-only",
        "H.264",
        "Summarize entity 451",
        "/mcp/changes/",
    ]
    .into_iter()
    .for_each(|line| assert_contains(&output.stdout, line));
    assert_eq!(environment.list_files(""), ["mcpman.toml"]);
}

#[test]
fn check_tools_and_call_keep_no_state_and_only_call_uses_the_network() {
    let upstream = MockUpstream::start(echo_target);
    let environment =
        TestEnvironment::new(&(build_basic_config(&upstream) + &declare_tool("add", "method = 'post'\npath = 'add'")));
    assert_contains(environment.run_expect_success(&["check"]), "mcpman.toml is valid: 2 tools");
    assert_eq!(
        environment.run_expect_success(&["tools"]),
        "get(id: integer, wait?: integer)\n    Reads an item.\nadd()  [writes]\n    A test."
    );
    assert_eq!(
        serde_json::from_str::<Value>(&environment.run_expect_success(&["tools", "--json"])).unwrap()["tools"][1]["name"],
        "add"
    );
    assert_eq!(upstream.count_connections(), 0);

    assert_eq!(environment.run_expect_success(&["call", "get", "id=4"]), r#"{"target":"/items/4"}"#);
    assert_contains(
        environment.run_expect_success(&["call", "--json", "add"]),
        r#""structuredContent":{"target":"/add"},"isError":false}"#,
    );
    let output = environment.run(&["call", "get", "id=0", "--json"]);
    assert_eq!((output.code, output.stdout.contains("\"isError\":true")), (1, true));
    assert_contains(
        environment.run_expect_failure(&["call", "nope"]),
        "there is no tool \"nope\"; `mcpman tools` lists them",
    );
    assert_contains(
        environment.run_expect_failure(&["call", "get", "ID=4"]),
        r#"The names allowed are ["id", "wait"], not "ID"."#,
    );
    assert_contains(environment.run_expect_failure(&["call", "get", "4"]), "NAME=VALUE");
    assert_eq!(environment.list_files(""), ["mcpman.toml"]);
}

#[test]
fn the_embedded_stdtbank_server_passes_its_local_test() {
    let (upstream, environment) = (MockUpstream::start(echo_target), TestEnvironment::new(""));
    let command = |base: &str| {
        let mut command = environment.build_command(&["serve", "--http", "127.0.0.1:0"]);
        command.env_remove("MCPMAN_CONFIG").env("STDT_MCP_LOCAL_TEST", "1").env("STDT_MCP_SESSION_DIR", "elsewhere");
        command
            .env("STDT_REST_BASE_URL", base)
            .env("STDT_REST_USERNAME", "mcp")
            .env("STDT_REST_APPLICATION_PASSWORD", "a b");
        command
    };
    assert_contains(run(&mut command(""), "").stderr, "STDT_REST_BASE_URL is empty");
    let daemon = Daemon::start(&environment, command(&format!("{}/", upstream.url)));
    daemon.wait_for_log("using embedded STDTBank");

    let client = daemon.create_client().at(&daemon.url.replace("/mcp", "/"));
    let initialize_response = client.post_body(build_initialize_request("2025-03-26", json!({})));
    assert_eq!(initialize_response.get_header("access-control-expose-headers"), "Mcp-Session-Id");
    let client = client.with_header("Mcp-Session-Id", initialize_response.get_header("mcp-session-id"));
    assert_eq!(
        initialize_response.read_json()["result"]["serverInfo"],
        json!({ "name": "STDTBank Read-Only", "version": "0.1.0" })
    );
    assert_eq!(environment.list_files("elsewhere"), [client.get_session_id()]);
    let list = client.send("tools/list", json!({}));
    assert_eq!(list.get_header("mcp-session-id"), client.get_session_id());
    let schema = r#"{"type":"object","properties":{"id":{"type":"integer","minimum":1}},"required":["id"],"additionalProperties":false}"#;
    assert_contains(
        list.read_text(),
        &format!(r#""description":"Read one existing STDTBank entity by positive integer ID.","inputSchema":{schema}"#),
    );
    assert_eq!(
        client.call_for_data("get_entity_details", json!({ "id": 453 }))["target"],
        "/wp-json/eqstdt/v1/entities/453"
    );
    let headers = upstream.get_last_request().headers;
    assert_eq!((&*headers["accept"], &*headers["authorization"]), ("application/json", "Basic bWNwOmEgYg=="));
}

#[test]
fn client_prints_each_format_and_no_secret() {
    let source = "[sources.api]\nkind = 'http'\nurl = '${BASE}'\nauth = { bearer = '${KEY}' }\n";
    let environment =
        TestEnvironment::new(&format!("[server]\nname = 'My Site'\nurl = 'https://example.com/mcp'\n{source}"));
    let run_client_command = |arguments: &[&str]| {
        let output =
            run(environment.build_command(arguments).env("BASE", "https://example.com").env("KEY", "hunter2"), "");
        assert!(
            output.code == 0 && !format!("{}{}", output.stdout, output.stderr).contains("hunter2"),
            "{}",
            output.stderr
        );
        serde_json::from_str(&output.stdout).unwrap_or(json!(output.stdout))
    };
    let url = "https://example.com/mcp";
    assert_eq!(run_client_command(&["client", "claude-desktop"]), format!("{url}\n"));
    assert_eq!(run_client_command(&["client", "cursor"]), json!({ "mcpServers": { "my-site": { "url": url } } }));
    assert_eq!(
        run_client_command(&["client", "vscode"]),
        json!({ "servers": { "my-site": { "type": "http", "url": url } } })
    );
    let remote = &run_client_command(&["client", "claude-code", "--token"])["mcpServers"]["my-site"];
    assert_eq!(remote["headers"]["Authorization"], "Bearer ${MCPMAN_TOKEN}");
    let local =
        &run_client_command(&["client", "cursor", "--stdio", "--config", "mcpman.toml"])["mcpServers"]["my-site"];
    assert_eq!(local["args"], json!(["stdio", "--config", environment.path("mcpman.toml").canonicalize().unwrap()]));
    assert_eq!(local["env"], json!({ "BASE": "https://example.com", "KEY": "${env:KEY}" }));
}

#[test]
fn client_warns_when_a_connector_cannot_reach_the_url() {
    let environment = TestEnvironment::new("");
    for (url, expected_warning) in
        [("http://127.0.0.1:8765/mcp", "is a loopback address"), ("https://example.com/mcp", "needs server.url")]
    {
        assert_contains(environment.run(&["client", "claude-desktop", "--url", url]).stderr, expected_warning);
    }
}

#[test]
fn setup_refuses_plain_http_and_names_the_certbot_command() {
    let error = TestEnvironment::new("").run_expect_failure(&["setup", "--dry-run", "http://www.example.com"]);
    assert_contains(error, "certbot --apache -d www.example.com");
}

#[test]
fn a_command_line_error_includes_a_hint() {
    let keys = "path = 'x'\nparams.tags = { type = 'array', items = { type = 'string' } }";
    let environment = TestEnvironment::new(&format!(
        "[sources.api]\nkind = 'http'\nurl = 'http://127.0.0.1:1'\n{}",
        declare_tool("t", keys)
    ));
    for flag in ["--http", "--fastcgi"] {
        for address in ["8765", ":8765", "http://127.0.0.1:8765", "127.0.0.1:87650"] {
            assert_contains(environment.run_expect_failure(&["serve", flag, address]), "expected HOST:PORT");
        }
    }
    assert_contains(
        environment.run_expect_failure(&["call", "t", "tags=a,b"]),
        r#"write it as JSON, such as tags='["a","b"]'"#,
    );
    assert_contains(environment.run_expect_failure(&["client", "cursor", "--token"]), "pass --url");
    let added = environment.run(&["token", "add", "a", "--tools", "t*", "--tools", "metrics", "--tools", "t,u"]);
    assert_eq!((added.code, added.stderr.matches("warning:").count()), (0, 1));
    assert_contains(added.stderr, "\"t,u\" matches nothing");
}
