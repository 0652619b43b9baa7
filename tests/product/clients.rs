//! What real clients send, on each revision.

use crate::support::*;

const WITH_SESSIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

#[test]
fn every_revision_lists_and_calls_on_one_endpoint() {
    let (daemon, _upstream) = start_echo_daemon("");
    let client = daemon.create_client();
    for revision in WITH_SESSIONS {
        assert_eq!(
            client.post_body(build_initialize_request(revision, json!({}))).read_json()["result"]["protocolVersion"],
            revision
        );
    }
    let sessions = WITH_SESSIONS.map(|revision| client.open_session_with(revision, json!({})));
    for client in sessions.into_iter().chain([client.to_stateless(json!({}))]) {
        assert_eq!(client.list_tool_names(), ["get"]);
        assert_eq!(client.call_for_data("get", json!({ "id": 7 })), json!({ "target": "/items/7" }));
    }
    for unknown in ["1999-01-01", STATELESS] {
        assert_eq!(
            client.post_body(build_initialize_request(unknown, json!({}))).read_json()["result"]["protocolVersion"],
            "2025-11-25"
        );
    }
}

#[test]
fn any_accept_header_and_content_type_is_served() {
    let (daemon, _upstream) = start_echo_daemon("");
    for (accept, content_type) in
        [("application/json", ""), ("*/*", "application/x-www-form-urlencoded"), ("", "application/json")]
    {
        assert_eq!(
            daemon
                .create_client()
                .with_header("Accept", accept)
                .with_header("Content-Type", content_type)
                .call_for_data("get", json!({ "id": 1 }))["target"],
            "/items/1"
        );
    }
}

#[test]
fn the_endpoint_is_mcp_with_or_without_a_slash_and_server_url_moves_it() {
    let status = |daemon: &Daemon, path| daemon.create_client().at(&daemon.url.replace("/mcp", path)).send_ping();
    let (daemon, _upstream) = start_echo_daemon("");
    assert_eq!(
        ["/mcp", "/mcp/", "/", "/mcp?x=1", "/mcpx", "/mcp/x"].map(|path| status(&daemon, path)),
        [200, 200, 200, 200, 404, 404]
    );
    let (moved, _upstream) = start_echo_daemon("[server]\nurl = 'https://example.com/ai/'");
    assert_eq!(["/ai", "/ai/", "/mcp"].map(|path| status(&moved, path)), [200, 200, 404]);
}

#[test]
fn a_get_that_cannot_be_a_stream_gets_405() {
    let (daemon, _upstream) = start_echo_daemon("");
    let client = daemon.create_client();
    for client in [
        client.clone(),
        client.open_session().with_header("Accept", "*/*"),
        client.open_session().to_stateless(json!({})),
    ] {
        let response = client.send_http("GET", ());
        assert_eq!(response.status, 405);
        assert_contains(response.get_header("allow"), "POST");
    }
}

#[test]
fn calls_need_neither_a_session_nor_the_initialized_notification() {
    let (daemon, _upstream) = start_echo_daemon("");
    for client in [daemon.create_client(), daemon.create_client().open_session()] {
        assert_eq!(client.call_for_data("get", json!({ "id": 2 }))["target"], "/items/2");
    }
}

#[test]
fn notifications_and_stray_responses_get_an_empty_202_however_malformed() {
    let (daemon, _upstream) = start_echo_daemon("");
    for message in [
        r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/unknown"}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":7}"#,
        r#"{"method":"tools/call"}"#,
        r#"{"jsonrpc":"2.0","id":9,"result":{}}"#,
        r#"[{"jsonrpc":"2.0","method":"a"},{"jsonrpc":"2.0","method":"b"}]"#,
    ] {
        let response = daemon.create_client().post_body(message);
        assert_eq!((response.status, response.read_text()), (202, String::new()), "{message}");
    }
}

#[test]
fn an_id_is_returned_as_it_was_sent() {
    let (daemon, _upstream) = start_echo_daemon("");
    for id in ["\"7\"", "7", "0", "-1", "1.0", "\"\"", "\"한\\n\"", "123456789012345678901234567890"] {
        let reply =
            daemon.create_client().post_body(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#)).read_text();
        assert_eq!(reply, format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
    }
}

#[test]
fn malformed_requests_get_an_error_that_names_the_cause() {
    let (daemon, _upstream) = start_echo_daemon("");
    let deep = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"a":{}}}}}"#, "[".repeat(100_000));
    for (body, code, cause) in [
        (&b"{\"jsonrpc\":"[..], -32700, "ends too early"),
        (b"", -32700, "ends too early"),
        (b"{'a':1}", -32700, "expected a quoted key at byte 1"),
        (b"\"\xff\"", -32700, "invalid utf-8"),
        (deep.as_bytes(), -32700, "limit of 64 levels"),
        (b"7", -32600, "must be an object"),
        (b"[]", -32600, "1 to 100 messages"),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, -32600, "id must be"),
        (br#"{"jsonrpc":"1.0","id":1,"method":"ping"}"#, -32600, "jsonrpc must be"),
        (br#"{"jsonrpc":"2.0","id":1}"#, -32600, "no method"),
    ] {
        let response = daemon.create_client().send_http("POST", body);
        assert_eq!(response.status, 400);
        let error = &response.read_json()["error"];
        assert_eq!(error["code"], code);
        assert_contains(error["message"].as_str().unwrap(), cause);
    }
}

#[test]
fn a_chunked_post_is_served_and_an_oversize_one_refused() {
    let (daemon, _upstream) = start_echo_daemon("");
    let post = |padding: usize, chunked: bool| {
        let body = build_request(1, "ping", json!({})).to_string() + &" ".repeat(padding);
        if chunked {
            daemon.create_client().send_http("POST", ureq::SendBody::from_reader(&mut body.as_bytes()))
        } else {
            daemon.create_client().post_body(body)
        }
    };
    assert_eq!(post(1 << 20, true).read_json()["result"], json!({}));
    for chunked in [true, false] {
        let response = post(9 << 20, chunked);
        assert_eq!(response.status, 413);
        assert_contains(response.read_text(), "4.0 MiB");
    }
}

#[test]
fn batches_work_on_2025_03_26_only() {
    let (daemon, _upstream) = start_echo_daemon("");
    let call = |id: usize| build_request(id, "tools/call", json!({ "name": "get", "arguments": { "id": id } }));
    let batch = |count| (1..=count).map(call).collect::<Value>();
    let client = daemon.create_client().open_session_with("2025-03-26", json!({}));
    let replies = client.post_body(batch(100)).read_json();
    for id in 1..=100 {
        assert_eq!(replies[id - 1]["result"]["structuredContent"]["target"], format!("/items/{id}"));
    }
    assert_eq!(client.post_body(batch(101)).status, 400);
    assert_eq!(daemon.create_client().open_session().post_body(batch(2)).status, 400);
}

#[test]
fn parallel_calls_in_one_session_each_get_their_own_reply() {
    let (daemon, upstream) = start_echo_daemon("");
    let client = daemon.create_client().open_session();
    for round in 0..10 {
        run_concurrently(50, |index| {
            let id = round * 50 + index + 1;
            let reply = client
                .post_body(build_request(id, "tools/call", json!({ "name": "get", "arguments": { "id": id } })))
                .read_json();
            assert_eq!(
                (&reply["id"], &reply["result"]["structuredContent"]["target"]),
                (&json!(id), &json!(format!("/items/{id}")))
            );
        });
    }
    assert!(upstream.count_connections() <= 32);
}

#[test]
fn many_tools_come_on_one_page_unless_the_owner_asks_for_pages() {
    let tools: String = (1..300).map(|n| declare_tool(&format!("t{n}"), "path = 'x'")).collect();
    let (daemon, upstream) = start_echo_daemon(&tools);
    let names = daemon.create_client().list_tool_names();
    assert_eq!(names.len(), 300);

    daemon.reload_config(&(build_basic_config(&upstream) + &tools + "[limits]\npage_size = 128"));
    let (mut paged, mut params) = (Vec::new(), json!({}));
    for size in [128, 128, 44] {
        let page = daemon.create_client().fetch_result("tools/list", params);
        assert_eq!((page["tools"].as_array().unwrap().len(), page["nextCursor"].is_string()), (size, size == 128));
        paged.extend(page["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()));
        params = json!({ "cursor": page["nextCursor"] });
    }
    assert_eq!(paged, names);
    assert_eq!(daemon.create_client().fetch_error("tools/list", json!({ "cursor": "nonsense" }))["code"], -32602);
}

#[test]
fn stateless_results_carry_their_type_and_cache_hints_and_no_session() {
    let (daemon, _upstream) = start_echo_daemon("");
    let client = daemon.create_client().with_header("Mcp-Session-Id", "ignored").to_stateless(json!({}));
    let response = client.send("tools/list", json!({}));
    assert_eq!(response.get_header("mcp-session-id"), "");
    let list = &response.read_json()["result"];
    assert_eq!(
        (&list["resultType"], &list["ttlMs"], &list["cacheScope"]),
        (&json!("complete"), &json!(60000), &json!("private"))
    );
    assert_eq!(list["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "mcpman");
    assert_eq!(client.fetch_result("server/discover", json!({}))["supportedVersions"].as_array().unwrap().len(), 5);
    assert!(daemon.create_client().fetch_result("tools/list", json!({}))["resultType"].is_null());
    assert_contains(
        fetch_metrics(&daemon.create_client_with_token(&["a", "--tools", "metrics"])),
        "\nmcpman_sessions 0\n",
    );
}

#[test]
fn stateless_requests_must_agree_with_their_headers() {
    let (daemon, upstream) = start_echo_daemon("");
    let meta = |version| json!({ "io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {} });
    let good = daemon
        .create_client()
        .to_stateless(json!({}))
        .with_header("Mcp-Method", "tools/call")
        .with_header("Mcp-Name", "get");
    for (client, meta, code) in [
        (good.with_header("Mcp-Name", "other"), meta(STATELESS), -32020),
        (good.with_header("Mcp-Method", ""), meta(STATELESS), -32020),
        (good.with_header("MCP-Protocol-Version", ""), meta(STATELESS), -32020),
        (good.with_header("MCP-Protocol-Version", "2025-11-25"), meta(STATELESS), -32020),
        (good.with_header("MCP-Protocol-Version", "2099-01-01"), meta("2099-01-01"), -32022),
        (good.clone(), json!({}), -32602),
    ] {
        let response = client.post_body(build_request(
            5,
            "tools/call",
            json!({ "name": "get", "arguments": { "id": 1 }, "_meta": meta }),
        ));
        assert_eq!(response.status, 400);
        let reply = response.read_json();
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!(5), &json!(code)));
    }
    assert!(upstream.get_requests().is_empty());
    assert_eq!(good.send_ping(), 404);
}
