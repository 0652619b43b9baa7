//! What the journal records, and its limits.

use std::io::Write;

use super::fixture::*;
use crate::support::*;

const ADD_KEYS: &str = "method = 'POST'\npath = 'add'\nparams.text = { type = 'string', optional = true }\n";

#[test]
fn each_write_is_recorded_with_its_true_outcome_and_no_read_is() {
    let upstream = MockUpstream::start(|request: &RecordedRequest, output: &mut dyn Write| {
        write_response(output, request.target[1..].parse().unwrap_or(200), JSON, "{}")
    });
    let keys = "method = 'POST'\npath = '{status}'\nparams.status = { type = 'integer' }\n";
    let tools = declare_tool("add", keys) + &declare_tool("add_and_select", &format!("{keys}select = 'error(\"no\")'"));
    let daemon = TestEnvironment::new(&(build_basic_config(&upstream) + &tools)).serve();
    let client = daemon.create_client_with_token(&["writer", "--write"]);
    client.call_for_data("get", json!({ "id": 1 }));
    let cases =
        [("add", 201, "applied"), ("add", 409, "failed"), ("add", 503, "unknown"), ("add_and_select", 200, "applied")];
    for (count, (name, status, expected_state)) in (1..).zip(cases) {
        client.call_tool(name, json!({ "status": status }));
        let changes = list_changes(&daemon.environment);
        assert_eq!((changes.len(), &changes[0]["state"]), (count, &json!(expected_state)));
        assert_eq!(changes[0]["summary"], format!("POST /{status}"));
    }
}

#[test]
fn a_write_that_is_interrupted_reads_unknown_and_is_not_sent_again() {
    let upstream = MockUpstream::start(|_: &RecordedRequest, _: &mut dyn Write| Ok(()));
    let environment = TestEnvironment::new(&(build_basic_config(&upstream) + &declare_tool("remove", REMOVE_KEYS)));
    let daemon = environment.serve();
    let id = propose_removal(&daemon.create_client_with_token(&["writer", "--write"]), 5);
    let mut approval = environment.build_command(&["changes", "approve", &id]).spawn().unwrap();
    wait_until("the write is upstream", || !upstream.get_requests().is_empty());
    approval.kill().and_then(|()| approval.wait()).unwrap();
    assert_contains(environment.run_expect_failure(&["changes", "approve", &id]), "its state is unknown");
    assert_eq!(upstream.get_requests().len(), 1);
}

#[test]
fn a_write_that_cannot_be_recorded_is_not_sent() {
    let upstream = MockUpstream::start(echo_target);
    let daemon = TestEnvironment::on_files(&(build_basic_config(&upstream) + &declare_tool("add", ADD_KEYS))).serve();
    let client = daemon.create_client_with_token(&["writer", "--write"]);
    daemon.environment.write("var/changes", "");
    assert_contains(get_error_text(&client.call_tool("add", json!({}))), "was not sent");
    assert!(upstream.get_requests().is_empty());
}

#[test]
fn a_flood_of_proposals_reaches_its_limit_and_evicts_no_history() {
    let config = declare_tool("add", ADD_KEYS) + "[limits]\npending_changes = 5\nhistory_size = '400KB'";
    let (daemon, _upstream, client) = start_with_remove_tool(&config);
    let flooder = daemon.create_client_with_token(&["flooder", "--write"]);
    client.call_for_data("add", json!({}));
    let propose = |id: usize, length| flooder.call_tool("remove", json!({ "id": id, "note": "x".repeat(length) }));
    assert_contains(get_error_text(&propose(0, 60_000)), "limits.history_size");
    let ids: Vec<_> = (0..5).map(|id| get_pending_id(&propose(id, 8000))).collect();
    (5..30).for_each(|id| assert_contains(get_error_text(&propose(id, 10)), "limits.pending_changes"));
    propose_removal(&client, 1);
    daemon.environment.run_expect_success(&["changes", "reject", &ids[0]]);
    get_pending_id(&propose(30, 10));
    client.call_for_data("add", json!({}));
    let changes = list_changes(&daemon.environment);
    let count_state = |state: &str| changes.iter().filter(|change| change["state"] == state).count();
    assert_eq!(["applied", "pending", "rejected"].map(count_state), [2, 6, 1]);
}

#[test]
fn the_oldest_history_is_removed_by_size_and_age_and_a_pending_change_is_not() {
    let config = declare_tool("add", ADD_KEYS) + "[limits]\nhistory_size = '50KB'\n";
    let (daemon, upstream, client) = start_with_remove_tool(&config);
    let (environment, pending_id) = (&daemon.environment, propose_removal(&client, 5));
    (0..12).for_each(|index| _ = client.call_for_data("add", json!({ "text": format!("{index:>9000}") })));
    let changes = list_changes(environment);
    assert_eq!((changes.len(), &changes[0]["id"]), (1 + 4, &json!(pending_id)));
    assert_contains(environment.run_expect_success(&["changes", "show", changes[1]["id"].as_str().unwrap()]), " 11\"");

    environment.write_config(&(build_basic_config(&upstream) + &config + "history_age = '1s'"));
    sleep_ms(2100);
    let _restarted = environment.serve();
    wait_until("the history is swept", || list_changes(environment).len() == 1);
    assert_eq!(get_state(environment, &pending_id), "pending");
}

#[test]
fn a_change_that_was_pending_for_longer_than_the_history_age_keeps_its_outcome() {
    let (daemon, _upstream, client) = start_with_remove_tool("[limits]\nhistory_age = '1s'");
    let id = propose_removal(&client, 5);
    sleep_ms(2100);
    assert_contains(daemon.environment.run_expect_success(&["changes", "approve", &id]), "applied");
}

#[test]
fn the_journal_has_no_secret_argument() {
    let upstream = MockUpstream::start(echo_target);
    let environment =
        TestEnvironment::on_files(&(build_basic_config(&upstream) + &declare_tool("remove", REMOVE_KEYS)));
    let daemon = environment.serve();
    let client = daemon.create_client_with_token(&["writer", "--write"]);
    let id = get_pending_id(&client.call_tool("remove", json!({ "id": 5, "pin": "hush hush" })));
    let read_record = || environment.read(&format!("var/changes/{id}.json"));
    assert!(!read_record().contains("hush"));
    environment.run_expect_success(&["changes", "approve", &id]);
    assert!(!read_record().contains("hush"), "{}", read_record());
}

#[test]
fn a_record_of_format_1_opens_and_a_newer_or_damaged_one_hides_no_other() {
    let environment = TestEnvironment::on_files("");
    let record = include_str!("format-1.json");
    environment.write("var/changes/1a2c0000000aaaa00000001.json", record);
    environment.write("var/changes/1a2c0000000aaaa00000002.json", record.replace("\"format\": 1", "\"format\": 2"));
    environment.write("var/changes/1a2c0000000aaaa00000003.json", "{");
    assert_eq!(list_changes(&environment).iter().map(|change| &change["can_undo"]).collect::<Vec<_>>(), [true]);
    assert_contains(
        environment.run_expect_success(&["changes", "show", "1a2c0000000aaaa00000001"]),
        "[-nine.-]{+ten.+}",
    );
    assert_contains(
        environment.run_expect_failure(&["changes", "show", "1a2c0000000aaaa00000002"]),
        "needs a newer mcpman",
    );
}
