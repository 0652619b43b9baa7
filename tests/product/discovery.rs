//! `server.discovery = "search"`, and the schemas that clients see.

use crate::support::*;

const TOOLS: [(&str, &str, &str); 8] = [
    ("issues_list", "List issues. Newest first.", "path = 'issues'\npinned = true"),
    ("issueComments", "List the comments of an issue.", "path = 'issues/{id}/comments'\nparams.id.type = 'integer'"),
    ("old_issues", "Deprecated. List issues.", "path = 'old'"),
    ("audit", "List audited issues.", "path = 'audit'\nrestricted = true"),
    ("books", "도서를 검색합니다.", "path = 'books'\nrate = '1/h'"),
    ("loans", "회원의 대출을 조회합니다.", "path = 'loans'"),
    ("open", "Create an issue.", "method = 'POST'\npath = 'issues'\nparams.pin = { type = 'string', secret = true }"),
    ("purge", "Delete an issue.", "method = 'DELETE'\npath = 'issues/{id}'\nparams.id.type = 'integer'"),
];

fn start_searched_daemon() -> (Daemon, MockUpstream) {
    let upstream = MockUpstream::start(echo_target);
    let tools = TOOLS.map(|(name, description, keys)| declare_tool(name, keys).replace("A test.", description));
    let config = format!("server.discovery = 'search'\n{}{}", build_basic_config(&upstream), tools.concat());
    (TestEnvironment::new(&config).serve(), upstream)
}

fn search_names(client: &Client, query: &str) -> Vec<String> {
    let hits = client.call_for_data("search_tools", json!({ "query": query }));
    hits["tools"].as_array().unwrap().iter().map(|hit| hit["name"].as_str().unwrap().into()).collect()
}

#[test]
fn search_ranks_by_stems_synonyms_and_korean_words() {
    let (daemon, _upstream) = start_searched_daemon();
    let client = daemon.create_client_with_token(&["writer", "--write"]);
    for (query, expected) in [
        ("list issue", "issues_list"),
        ("commented", "issueComments"),
        ("new issue", "open"),
        ("remove issues", "purge"),
        ("도서 찾기", "books"),
        ("대출 목록", "loans"),
        ("old_issues", "old_issues"),
    ] {
        assert_eq!(search_names(&client, query)[0], expected, "{query}");
    }
    assert_eq!(search_names(&client, "list issues").last().unwrap(), "old_issues");
    assert!(search_names(&client, "zebra ??").is_empty());
    let hits = client.call_for_data("search_tools", json!({ "query": "delete" }));
    assert_eq!(
        hits,
        json!({ "tools": [{ "name": "purge", "description": "[write] Delete an issue. Requires: id." }] })
    );
    daemon.wait_for_log(r#"tool=search_tools arguments={"query":"delete"} outcome=ok"#);
}

#[test]
fn a_caller_finds_describes_and_calls_only_what_it_may_use() {
    let (daemon, upstream) = start_searched_daemon();
    let reader = daemon.create_client_with_token(&["reader"]).open_session();
    assert_eq!(reader.list_tool_names(), ["search_tools", "describe_tool", "call_tool", "issues_list"]);
    assert_eq!(search_names(&reader, "issues"), ["issues_list", "issueComments", "old_issues"]);
    for tool in ["describe_tool", "call_tool", "call_write_tool"] {
        for name in ["audit", "purge", "purges"] {
            let result = reader.call_tool(tool, json!({ "name": name }));
            assert_eq!(get_error_text(&result), format!("Unknown tool: {name:?}."));
        }
    }
    assert!(upstream.get_requests().is_empty());

    let narrow = daemon.create_client_with_token(&["narrow", "--tools", "issueC*"]).open_session();
    assert_eq!(search_names(&narrow, "issues"), ["issueComments"]);
    let description = narrow.call_for_data("describe_tool", json!({ "name": "issueComments" }));
    assert_eq!(description["inputSchema"]["required"], json!(["id"]));
    let result = narrow.call_tool("call_tool", json!({ "name": "issue_coments" }));
    assert_contains(get_error_text(&result), r#"The nearest name is "issueComments""#);
}

#[test]
fn an_indirect_call_has_the_validation_rate_confirmation_and_log_of_a_direct_one() {
    let (daemon, upstream) = start_searched_daemon();
    let client = daemon.create_client_with_token(&["writer", "--write"]);
    let session = client.open_session_with("2025-11-25", json!({ "elicitation": {} }));
    for arguments in [json!({ "id": 3 }), json!(r#"{"id":"3"}"#)] {
        let data = session.call_for_data("call_tool", json!({ "name": "get", "arguments": arguments }));
        assert_eq!(data["target"], "/items/3");
    }
    session.call_for_data("books", json!({}));
    for (arguments, expected) in [
        (json!({ "name": "books" }), "rate limit"),
        (json!({ "name": "get", "arguments": { "id": 0 } }), "minimum of 1"),
        (json!({ "name": "get", "id": 1 }), "belongs inside `arguments`"),
        (json!({ "name": "get", "arguments": r#"{"id":1.00000000000000001}"# }), "more digits"),
        (json!({ "name": "open", "arguments": { "pin": "1" } }), "Use call_write_tool"),
    ] {
        assert_contains(get_error_text(&session.call_tool("call_tool", arguments)), expected);
    }
    let purge = json!({ "name": "call_write_tool", "arguments": { "name": "purge", "arguments": { "id": 1 } } });
    assert_eq!(session.send("tools/call", purge.clone()).read_event()["method"], "elicitation/create");
    let stateless = client.to_stateless(json!({ "elicitation": {} }));
    assert_eq!(stateless.fetch_result("tools/call", purge)["resultType"], "input_required");
    assert_eq!(upstream.get_requests().len(), 3);

    session.call_for_data("call_write_tool", json!({ "name": "open", "arguments": { "pin": "sesame" } }));
    daemon.wait_for_log(r#"tool=open arguments={"pin":"[masked]"} outcome=ok"#);
}

#[test]
fn the_list_and_a_search_stay_small_whatever_the_tools_are() {
    let upstream = MockUpstream::start(echo_target);
    let params: String = (0..12).map(|index| format!("params.{}{index}.type = 'string'\n", "p".repeat(30))).collect();
    let declare = |index| {
        declare_tool(&format!("{}_{index}", "x".repeat(60)), &format!("method = 'POST'\npath = 'x'\n{params}"))
            .replace("A test.", &r#"Item \"한글\" "#.repeat(100))
    };
    let server = format!("limits.result_size = '60KB'\n[server]\ndiscovery = 'search'\nname = '{}'", "n".repeat(5000));
    let tools: String = (0..30).map(declare).collect();
    let environment = TestEnvironment::new(&(server + &build_basic_config(&upstream) + &tools));
    assert!(environment.run_expect_success(&["tools", "--json"]).len() < 4000);
    let reply = environment.run_expect_success(&["call", "search_tools", "query=한글"]);
    assert!(reply.len() < 2500 && reply.matches("\"name\"").count() == 10, "{reply}");
}

#[test]
fn rules_that_providers_reject_are_published_as_text_and_still_enforced() {
    let cases = [
        ("{ type = ['string', 'null'] }", json!({ "type": "string", "description": "May be null." }), json!(1)),
        ("{ type = 'integer', enum = [1, 2] }", json!({ "type": "integer", "description": "One of: 1, 2." }), json!(3)),
        ("{ enum = ['a', 'b', 'a'] }", json!({ "enum": ["a", "b"] }), json!("c")),
        ("{ type = 'string', format = 'uri' }", json!({ "type": "string", "description": "Format: uri." }), json!(1)),
        (r"{ pattern = '^\p{L}+$' }", json!({ "description": r"Pattern: ^\p{L}+$" }), json!("1")),
        (r"{ pattern = '^urn\:[a-z]+$' }", json!({ "description": r"Pattern: ^urn\:[a-z]+$" }), json!("urn")),
        (r"{ pattern = '^\d\.$' }", json!({ "pattern": r"^\d\.$" }), json!("a")),
        (
            "{ type = ['integer', 'string'] }",
            json!({ "anyOf": [{ "type": "integer" }, { "type": "string" }] }),
            json!(true),
        ),
    ];
    let declare = |(index, case): (usize, &(&str, _, _))| {
        declare_tool(&format!("t{index}"), &format!("path = 'x'\nparams.a = {}", case.0))
    };
    let (daemon, _upstream) = start_echo_daemon(&cases.iter().enumerate().map(declare).collect::<String>());
    let client = daemon.create_client().open_session();
    let tools = &client.fetch_result("tools/list", json!({}))["tools"];
    for (index, (_, published, invalid_value)) in cases.iter().enumerate() {
        assert_eq!(&tools[index + 1]["inputSchema"]["properties"]["a"], published);
        assert_contains(get_error_text(&client.call_tool(&format!("t{index}"), json!({ "a": invalid_value }))), "`a`");
    }
    client.call_for_data("t0", json!({ "a": null }));
    client.call_for_data("t5", json!({ "a": "urn:x" }));
}
