//! Standard input and output.

use crate::support::*;

fn exchange_messages(environment: &TestEnvironment, input: String) -> Vec<Value> {
    let output = run(&mut environment.build_command(&["stdio"]), input);
    assert_eq!(output.code, 0, "{}", output.stderr);
    output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn build_call(id: u32, wait: u32) -> Value {
    build_request(id, "tools/call", json!({ "name": "get", "arguments": { "id": id, "wait": wait } }))
}

#[test]
fn piped_calls_are_all_answered_before_exit_and_nothing_is_written() {
    let upstream = MockUpstream::start(echo_target);
    let environment = TestEnvironment::new(&build_basic_config(&upstream));
    let noise = "\r\n\n{\"method\":7}\n{\"jsonrpc\":\"2.0\",\"method\":\"notifications/unknown\"}\n";
    let replies = exchange_messages(
        &environment,
        format!(
            "\u{feff}{}{noise}{}\n{}",
            build_initialize_request("2025-11-25", json!({})),
            build_call(2, 500),
            build_call(3, 0)
        ),
    );
    assert_eq!(replies.iter().map(|reply| &reply["id"]).collect::<Vec<_>>(), [1, 3, 2]);
    assert_eq!(replies[2]["result"]["structuredContent"]["target"], "/items/2?wait=500");
    assert_eq!(environment.list_files(""), ["mcpman.toml"]);
}

#[test]
fn a_bad_or_oversize_line_is_refused_and_the_next_one_served() {
    let replies = exchange_messages(
        &TestEnvironment::new(""),
        format!("oops\n{}\n{}\n", "x".repeat(5 << 20), build_request(1, "ping", json!({}))),
    );
    assert_eq!(
        (&replies[0]["error"]["code"], &replies[1]["error"]["code"], &replies[2]["result"]),
        (&json!(-32700), &json!(-32600), &json!({}))
    );
}

#[test]
fn a_cancelled_call_gets_no_reply() {
    let upstream = MockUpstream::start(echo_target);
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    let replies = exchange_messages(
        &TestEnvironment::new(&build_basic_config(&upstream)),
        format!("{}\n{cancel}\n{}\n", build_call(1, 60000), build_call(2, 0)),
    );
    assert_eq!(replies.iter().map(|reply| &reply["id"]).collect::<Vec<_>>(), [2]);
}

#[test]
fn a_subscription_is_acknowledged_and_ends_with_the_input() {
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": STATELESS, "io.modelcontextprotocol/clientCapabilities": {} });
    let listen = build_request(
        "l",
        "subscriptions/listen",
        json!({ "_meta": meta, "notifications": { "toolsListChanged": true } }),
    );
    let replies = exchange_messages(&TestEnvironment::new(""), listen.to_string());
    assert_eq!(replies[0]["params"]["notifications"], json!({ "toolsListChanged": true }));
    assert_eq!(replies[1]["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"], "l");
}

#[test]
fn any_number_of_subscriptions_does_not_block_calls() {
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": STATELESS, "io.modelcontextprotocol/clientCapabilities": {} });
    let listen = |id| format!("{}\n", build_request(id, "subscriptions/listen", json!({ "_meta": meta })));
    let input = (0..300).map(listen).collect::<String>() + &build_request("last", "ping", json!({})).to_string();
    let replies = exchange_messages(&TestEnvironment::new(""), input);
    assert_eq!(replies.iter().filter(|reply| reply.get("result").is_some()).count(), 301);
}

#[test]
fn a_huge_id_is_refused() {
    let replies =
        exchange_messages(&TestEnvironment::new(""), build_request("i".repeat(2000), "ping", json!({})).to_string());
    assert_contains(replies[0]["error"].to_string(), "at most 1024 bytes");
}
