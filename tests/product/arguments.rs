//! Validation and coercion of arguments.

use crate::support::*;

const PARAMS: &str = r#"
path = "x"
params.page = { type = "integer", optional = true }
params.flag = { type = "boolean", optional = true }
params.list = { type = "array", items = { type = "integer" }, optional = true }
params.text = { type = "string", optional = true }
params.either = { type = ["string", "integer"], maxLength = 2, optional = true }
params.mass = { anyOf = [{ type = "array", items = { type = "number" } }, { type = "null" }], optional = true }
params.sort = { enum = ["new", "old"], optional = true }
"#;

#[test]
fn missing_null_and_stringified_arguments_are_coerced() {
    let (daemon, _upstream) = start_echo_daemon(&declare_tool("t", PARAMS));
    let client = daemon.create_client().open_session();
    assert_eq!(client.fetch_result("tools/call", json!({ "name": "t" }))["structuredContent"]["target"], "/x");
    for (arguments, target) in [
        (json!(null), "/x"),
        (json!([]), "/x"),
        (json!({ "page": null, "sort": null }), "/x"),
        (json!({ "page": "5", "flag": "true", "list": "[1, 2]" }), "/x?page=5&flag=true&list=1&list=2"),
        (json!({ "page": 453.0, "list": [2.0] }), "/x?page=453&list=2"),
        (json!({ "text": "5", "either": "07" }), "/x?text=5&either=07"),
        (json!({ "mass": [6.02e23] }), "/x?mass=6.02e%2B23"),
        (json!({ "page": u64::MAX }), "/x?page=18446744073709551615"),
    ] {
        assert_eq!(client.call_for_data("t", arguments)["target"], target);
    }
}

#[test]
fn anything_else_is_refused_with_its_rule_before_the_upstream_is_called() {
    let (daemon, upstream) = start_echo_daemon(&declare_tool("t", PARAMS));
    let client = daemon.create_client().open_session();
    for (name, arguments, rule) in [
        ("get", json!({}), r#""id" is a required property"#),
        ("get", json!({ "id": null }), r#"`id` is not of type "integer""#),
        ("get", json!({ "id": "0" }), "`id` is less than the minimum of 1"),
        ("get", json!({ "id": 1.5 }), r#"`id` is not of type "integer""#),
        ("get", json!({ "id": " 5" }), r#"`id` is not of type "integer""#),
        ("get", json!({ "id": "9999999999999999999999" }), "`id` contains an integer too large"),
        ("get", json!({ "id": 1, "idd": 2 }), r#"The names allowed are ["id", "wait"]"#),
        ("t", json!({ "either": "123" }), "`either` is longer than 2 characters"),
        ("t", json!({ "list": [1, "x"] }), "`list/1` is not of type"),
        ("t", json!({ "sort": "big" }), r#"`sort` must be one of ["new","old"]"#),
        ("t", json!({ "text": "x".repeat(20_000) }), "too long for a URL"),
    ] {
        let result = client.call_tool(name, arguments);
        assert_contains(get_error_text(&result), rule);
        assert!(result.get("structuredContent").is_none());
    }
    assert!(upstream.get_requests().is_empty());
}

#[test]
fn bad_arguments_are_a_protocol_error_before_2025_11_25() {
    let (daemon, _upstream) = start_echo_daemon("");
    let error = daemon
        .create_client()
        .open_session_with("2025-06-18", json!({}))
        .fetch_error("tools/call", json!({ "name": "get", "arguments": { "id": 0 } }));
    assert_eq!(error["code"], -32602);
    assert_contains(error["message"].as_str().unwrap(), "minimum of 1");
    assert_eq!(
        daemon.create_client().open_session().fetch_error("tools/call", json!({ "name": "nope" }))["code"],
        -32602
    );
}

#[test]
fn a_failed_choice_reports_the_nearest_branch() {
    let keys = r#"path = "x"
    params.pet.anyOf = [
        { type = "boolean" },
        { type = "object", properties = { kind = { enum = ["cat"] }, lives = { type = "integer" } } },
        { type = "object", properties = { kind = { enum = ["dog"] }, age = { minimum = 0 } }, required = ["age"] },
    ]"#;
    let (daemon, _upstream) = start_echo_daemon(&declare_tool("t", keys));
    let client = daemon.create_client().open_session();
    for (pet, expected) in [
        (json!({ "kind": "dog", "age": -1 }), "`pet/age` is less than the minimum of 0."),
        (json!({ "kind": "cat", "lives": "many" }), r#"`pet/lives` is not of type "integer"."#),
        (json!({ "kind": "dog" }), r#""age" is a required property."#),
        (json!(5), r#"`pet` fits none of its choices: `pet` is not of type "boolean""#),
    ] {
        assert_contains(get_error_text(&client.call_tool("t", json!({ "pet": pet }))), expected);
    }
}

#[test]
fn the_command_line_sends_json_for_an_untyped_param_and_suggests_a_tool() {
    let keys = "method = 'POST'\npath = 'x'\nparams.meta = {}\nparams.text.type = 'string'";
    let (daemon, upstream) = start_echo_daemon(&declare_tool("annotate", keys));
    daemon.environment.run_expect_success(&["call", "annotate", r#"meta={"a":1}"#, "text=[1]"]);
    assert_eq!(upstream.get_last_request().body, r#"{"meta":{"a":1},"text":"[1]"}"#);
    assert_contains(daemon.environment.run_expect_failure(&["call", "anotate"]), r#"nearest name is "annotate""#);
}

#[test]
fn an_empty_date_is_omitted_except_from_an_update_and_format_is_not_validated() {
    let params = "path = 'x'\nparams.due = { type = 'string', format = 'date', optional = true }";
    let tools = ["POST", "PATCH"].map(|method| declare_tool(method, &format!("method = '{method}'\n{params}")));
    let (daemon, upstream) = start_echo_daemon(&tools.concat());
    for (tool, argument, expected) in
        [("POST", "due=", "{}"), ("PATCH", "due=", r#"{"due":""}"#), ("POST", "due=today", r#"{"due":"today"}"#)]
    {
        daemon.environment.run_expect_success(&["call", tool, argument]);
        assert_eq!(upstream.get_last_request().body, expected);
    }
}

#[test]
fn the_last_tool_of_a_large_catalog_is_validated_when_it_is_loaded_and_when_it_is_called() {
    let tools: String = (0..120).map(|index| declare_tool(&format!("t{index}"), PARAMS)).collect();
    let (daemon, upstream) = start_echo_daemon(&tools);
    let client = daemon.create_client().open_session();
    assert_eq!(client.call_for_data("t119", json!({ "list": ["1"] }))["target"], "/x?list=1");
    assert_contains(get_error_text(&client.call_tool("t118", json!({ "sort": "big" }))), "must be one of");
    let invalid_tool = declare_tool("invalid", "path = 'x'\nparams.a.pattern = '('");
    daemon.environment.write_config(&(build_basic_config(&upstream) + &tools + &invalid_tool));
    assert_contains(daemon.environment.run_expect_failure(&["check"]), "the schema is not valid");
}

#[test]
fn a_large_value_that_fails_a_choice_is_named_without_an_error_for_each_item() {
    let keys = r#"path = "x"
    params.choice = { anyOf = [{ type = "boolean" }, { type = "array", items.type = "integer" }], optional = true }
    params.list = { type = "array", items.anyOf = [{ type = "integer" }, { type = "boolean" }], optional = true }"#;
    let (daemon, _upstream) = start_echo_daemon(&declare_tool("t", keys));
    let client = daemon.create_client().open_session();
    for (name, expected) in [("choice", "`choice` does not fit its schema"), ("list", "`list/0` fits none")] {
        assert_contains(get_error_text(&client.call_tool("t", json!({ name: vec!["x"; 3000] }))), expected);
    }
}
