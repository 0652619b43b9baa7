//! A call that needs confirmation becomes a pending change, and approval runs exactly that call, once.

use std::io::Write;

use super::fixture::*;
use crate::support::*;

#[test]
fn a_pending_change_runs_once_when_the_owner_approves_it() {
    let (daemon, upstream, client) = start_with_remove_tool("[server]\nchanges = true");
    let (environment, arguments) = (&daemon.environment, json!({ "id": 5, "pin": "hush-hush" }));
    let result = client.call_tool("remove", arguments.clone());
    let id = get_pending_id(&result);
    assert_contains(get_error_text(&result), &format!("mcpman changes approve {id}"));
    assert_eq!(get_pending_id(&client.to_stateless(json!({})).call_tool("remove", arguments)), id);
    let change = &list_changes(environment)[0];
    assert_eq!(
        ["id", "state", "tool", "caller", "summary"].map(|key| &change[key]),
        [&id, "pending", "remove", "token:writer", "DELETE /items/5"]
    );
    let details = environment.run_expect_success(&["changes", "show", &id]);
    assert!(details.contains("id: 5") && details.contains("[masked]") && upstream.get_requests().is_empty());

    environment.run_expect_success(&["changes", "approve", &id]);
    assert_contains(environment.run_expect_failure(&["changes", "approve", &id]), "its state is applied");
    assert_eq!(upstream.get_requests().iter().map(|it| &it.target).collect::<Vec<_>>(), ["/items/5?pin=hush-hush"]);
    let change = &client.call_for_data("list_changes", json!({ "id": id }))["changes"][0];
    assert!(change["state"] == "applied" && !change.to_string().contains("hush"), "{change}");
    assert_contains(daemon.wait_for_log("tool=remove"), "outcome=pending");
}

#[test]
fn a_caller_lists_only_its_own_changes_a_page_at_a_time() {
    let (daemon, _upstream, client) = start_with_remove_tool("[server]\nchanges = true");
    let ids: Vec<_> = (0..25).map(|item_id| propose_removal(&client, item_id)).collect();
    let first_page = client.call_for_data("list_changes", json!({}));
    let second_page = client.call_for_data("list_changes", json!({ "before": first_page["before"] }));
    let listed = [first_page, second_page].into_iter().flat_map(|page| page["changes"].as_array().unwrap().clone());
    assert!(listed.map(|change| change["id"].as_str().unwrap().to_owned()).eq(ids.iter().rev().cloned()));
    let other = daemon.create_client_with_token(&["other", "--write", "--tools", "remove"]);
    assert_eq!(other.call_for_data("list_changes", json!({})), json!({ "changes": [] }));
    assert_contains(get_error_text(&other.call_tool("list_changes", json!({ "id": ids[0] }))), "no such change");
    assert_eq!(daemon.create_client_with_token(&["reader"]).list_tool_names(), ["get"]);
}

#[test]
fn a_response_to_an_elicitation_decides_the_same_pending_call() {
    let (daemon, upstream, client) = start_with_remove_tool("");
    let session = client.open_session_with("2025-11-25", json!({ "elicitation": {} }));
    let respond_with = |item_id: u32, action: &str| {
        let mut stream = session.send("tools/call", json!({ "name": "remove", "arguments": { "id": item_id } }));
        let elicitation = stream.read_event();
        assert_contains(elicitation["params"]["message"].as_str().unwrap(), &format!("DELETE /items/{item_id}"));
        session.post_body(json!({ "jsonrpc": "2.0", "id": elicitation["id"], "result": { "action": action } }));
        stream.read_event()["result"].take()
    };
    for (item_id, action, expected_state) in [(1, "accept", Some("applied")), (2, "decline", None)] {
        let id = get_pending_id(&respond_with(item_id, "cancel"));
        respond_with(item_id, action);
        let change = list_changes(&daemon.environment).into_iter().find(|change| change["id"] == id);
        assert_eq!(change.as_ref().and_then(|change| change["state"].as_str()), expected_state);
    }
    assert_contains(get_error_text(&respond_with(3, "decline")), "did not confirm");
    assert_eq!((list_changes(&daemon.environment).len(), upstream.get_requests().len()), (1, 1));
}

#[test]
fn a_change_is_pending_while_its_dialog_is_open_and_runs_once_if_both_approve() {
    let (daemon, upstream, client) = start_with_remove_tool("");
    let (environment, session) =
        (&daemon.environment, client.open_session_with("2025-11-25", json!({ "elicitation": {} })));
    let open_dialog = |item_id: u32| {
        let mut stream = session.send("tools/call", json!({ "name": "remove", "arguments": { "id": item_id } }));
        (stream.read_event()["id"].take(), list_changes(environment)[0]["id"].as_str().unwrap().to_owned(), stream)
    };
    for (item_id, action) in [(1, "accept"), (2, "cancel"), (3, "decline")] {
        let (request_id, change_id, mut stream) = open_dialog(item_id);
        environment.run_expect_success(&["changes", "approve", &change_id]);
        session.post_body(json!({ "jsonrpc": "2.0", "id": request_id, "result": { "action": action } }));
        assert_contains(get_error_text(&stream.read_event()["result"]), "its state is applied");
    }
    let (_, change_id, stream) = open_dialog(4);
    session.post_body(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } }));
    stream.read_text();
    assert_eq!((get_state(environment, &change_id), upstream.get_requests().len()), (json!("pending"), 3));
}

#[test]
fn a_change_shows_the_defaults_and_fixed_values_that_are_sent() {
    let params = "params.stage = { type = 'string', default = 'production' }\nparams.force = { value = true }";
    let (daemon, _upstream, client) = start_with_remove_tool(&declare_tool(
        "drop",
        &format!("method = 'DELETE'\npath = '{{stage}}/items'\n{params}"),
    ));
    let details = daemon.environment.run_expect_success(&[
        "changes",
        "show",
        &get_pending_id(&client.call_tool("drop", json!({}))),
    ]);
    assert!(details.contains("DELETE /production/items") && details.contains("force: true"), "{details}");
}

#[test]
fn twenty_simultaneous_approvals_on_two_daemons_run_the_call_once() {
    let (daemon, upstream, client) = start_with_remove_tool("");
    let (other_daemon, id) = (daemon.environment.serve(), propose_removal(&client, 5));
    let browser = ReviewBrowser::sign_in_as_approver(&daemon.url, &daemon.environment);
    run_concurrently(20, |index| {
        let client = browser.client.at(&format!("{}/changes", [&daemon.url, &other_daemon.url][index % 2]));
        assert_eq!(ReviewBrowser { client, ..browser.clone() }.submit_form(&[("approve", &id)]).status, 303);
    });
    assert_eq!((upstream.get_requests().len(), get_state(&daemon.environment, &id)), (1, json!("applied")));
}

#[test]
fn simultaneous_proposals_of_one_call_get_one_id() {
    let (daemon, _upstream, client) = start_with_remove_tool("");
    let ids = run_concurrently(8, |_| propose_removal(&client, 5));
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(list_changes(&daemon.environment).len(), 1);
}

#[test]
fn a_rejected_or_expired_change_cannot_be_approved() {
    let (daemon, upstream, client) = start_with_remove_tool("[limits]\npending_timeout = '2s'");
    let (environment, [rejected_id, expired_id]) = (&daemon.environment, [1, 2].map(|id| propose_removal(&client, id)));
    environment.run_expect_success(&["changes", "reject", &rejected_id]);
    wait_until("the change expires", || get_state(environment, &expired_id) == "expired");
    for (id, state) in [(&rejected_id, "rejected"), (&expired_id, "expired")] {
        assert_contains(environment.run_expect_failure(&["changes", "approve", id]), state);
    }
    assert!(upstream.get_requests().is_empty());
    assert_ne!(propose_removal(&client, 2), expired_id);
}

#[test]
fn a_change_of_a_revoked_caller_fails_even_if_its_name_is_reused() {
    let (daemon, upstream, client) = start_with_remove_tool("");
    let (environment, id) = (&daemon.environment, propose_removal(&client, 5));
    environment.run_expect_success(&["token", "revoke", "writer"]);
    environment.run_expect_success(&["token", "add", "writer", "--write"]);
    assert_contains(environment.run_expect_failure(&["changes", "approve", &id]), "revoked");
    assert_eq!((get_state(environment, &id), upstream.get_requests().len()), (json!("failed"), 0));
}

#[test]
fn a_change_does_not_run_while_its_tool_is_removed_or_redefined() {
    let (daemon, upstream, client) = start_with_remove_tool("");
    let (id, config) = (propose_removal(&client, 5), build_basic_config(&upstream));
    let browser = ReviewBrowser::sign_in_as_approver(&daemon.url, &daemon.environment);
    let tool = declare_tool("remove", REMOVE_KEYS);
    for (reloaded_config, expected, request_count) in [
        (config.clone(), "has no tool", 0),
        (config.clone() + &tool.replace("items/", "users/"), "was redefined", 0),
        (config.replace(&upstream.url, &format!("{}/v2", upstream.url)) + &tool, "was redefined", 0),
        (config + &tool, "state applied", 1),
    ] {
        daemon.reload_config(&reloaded_config);
        assert_contains(browser.press_button("approve", &id), expected);
        assert_eq!(upstream.get_requests().len(), request_count);
    }
}

#[test]
fn an_approved_call_that_fails_is_not_sent_again() {
    let upstream =
        MockUpstream::start(|_: &RecordedRequest, output: &mut dyn Write| write_response(output, 409, "", ""));
    let daemon = TestEnvironment::new(&(build_basic_config(&upstream) + &declare_tool("remove", REMOVE_KEYS))).serve();
    let id = propose_removal(&daemon.create_client_with_token(&["writer", "--write"]), 5);
    for expected in ["409 Conflict", "its state is failed"] {
        assert_contains(daemon.environment.run_expect_failure(&["changes", "approve", &id]), expected);
    }
    assert_eq!(upstream.get_requests().len(), 1);
}

#[test]
fn stdio_stores_a_pending_change_but_does_not_record_other_declared_writes() {
    let upstream = MockUpstream::start(echo_target);
    let environment =
        TestEnvironment::on_files(&(build_basic_config(&upstream) + &declare_tool("remove", REMOVE_KEYS)));
    environment.run_expect_success(&["call", "remove", "id=4", "--yes"]);
    assert_eq!(environment.list_files(""), ["mcpman.toml"]);
    let call = build_request(1, "tools/call", json!({ "name": "remove", "arguments": { "id": 5 } }));
    let output = run(&mut environment.build_command(&["stdio"]), call.to_string());
    let id = get_pending_id(&serde_json::from_str::<Value>(&output.stdout).unwrap()["result"]);
    environment.run_expect_success(&["changes", "approve", &id]);
    assert_eq!((get_state(&environment, &id), upstream.get_requests().len()), (json!("applied"), 2));
}
