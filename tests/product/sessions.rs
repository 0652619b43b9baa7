//! Sessions.

use std::{
    fs::File,
    os::unix::fs::PermissionsExt,
    time::{Duration, SystemTime},
};

use crate::support::*;

const PHP_SESSION: &str = r#"{"_mcp":{"active_request_meta":null,"outgoing_queue":[]},"client_info":{"name":"c","version":"1.0"},"client_capabilities":[],"protocol_version":"2025-03-26","initialized":true}"#;

fn build_session_id(number: u32) -> String {
    format!("{number:08}-aaaa-4bbb-8ccc-dddddddddddd")
}

fn write_session_file(environment: &TestEnvironment, name: &str, contents: &str, age_in_minutes: u64) {
    let name = format!("var/sessions/{name}");
    environment.write(&name, contents);
    File::open(environment.path(&name))
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(60 * age_in_minutes))
        .unwrap();
}

#[test]
fn session_files_are_private() {
    let daemon = TestEnvironment::on_files("").serve_without_auth();
    let get_mode = |name: &str| daemon.environment.path(name).metadata().unwrap().permissions().mode() & 0o777;
    let file = format!("var/sessions/{}", daemon.create_client().open_session().get_session_id());
    assert_eq!((get_mode("var/sessions"), get_mode(&file)), (0o700, 0o600));
}

#[test]
fn an_idle_session_expires_and_an_active_one_does_not() {
    let daemon = TestEnvironment::new("[limits]\nsession_idle = '2s'").serve();
    let client = daemon.create_client_with_token(&["a", "--tools", "metrics"]);
    let (active, idle) = (client.open_session(), client.open_session());
    wait_until("the idle session is swept", || {
        active.send_ping() == 200 && fetch_metrics(&client).contains("\nmcpman_sessions 1\n")
    });
    assert_eq!([active.send_ping(), idle.send_ping()], [200, 404]);
}

#[test]
fn a_session_survives_kill_9_and_is_shared_by_two_daemons() {
    let environment = TestEnvironment::new("");
    let first = environment.serve();
    let client = first.create_client_with_token(&["a"]).open_session();
    drop(first);

    let (second, third) = (environment.serve(), environment.serve());
    assert_eq!([client.at(&second.url).send_ping(), client.at(&third.url).send_ping()], [200, 200]);
    assert_eq!(client.at(&second.url).send_http("DELETE", ()).status, 200);
    assert_eq!([client.at(&second.url).send_ping(), client.at(&third.url).send_ping()], [404, 404]);
}

#[test]
fn a_session_belongs_to_the_token_that_created_it_not_to_its_name() {
    let daemon = TestEnvironment::new("").serve();
    let owner = daemon.create_client_with_token(&["a"]).open_session();
    let other_caller = daemon.create_client_with_token(&["b"]).with_header("Mcp-Session-Id", owner.get_session_id());
    assert_eq!(
        [other_caller.send_ping(), other_caller.send_http("DELETE", ()).status, owner.send_ping()],
        [404, 404, 200]
    );
    daemon.environment.run_expect_success(&["token", "revoke", "a"]);
    assert_eq!(
        daemon.create_client_with_token(&["a"]).with_header("Mcp-Session-Id", owner.get_session_id()).send_ping(),
        404
    );
}

#[test]
fn unknown_expired_and_corrupt_sessions_get_404() {
    let daemon = TestEnvironment::on_files("").serve_without_auth();
    let format_1 = r#"{"format":1,"owner":"anonymous","protocol_version":"2025-11-25","client_capabilities":{"roots":{}},"log_level":"error","subscriptions":[]}"#;
    write_session_file(&daemon.environment, &build_session_id(1), format_1, 23 * 60);
    write_session_file(&daemon.environment, &build_session_id(2), format_1, 25 * 60);
    write_session_file(&daemon.environment, &build_session_id(3), "{\"format\":1,", 0);
    write_session_file(&daemon.environment, &build_session_id(4), &format_1.replace(":1,", ":2,"), 0);
    let get_status = |id: &str| daemon.create_client().with_header("Mcp-Session-Id", id).send_ping();
    assert_eq!([1, 2, 3, 4, 5].map(|number| get_status(&build_session_id(number))), [200, 404, 404, 404, 404]);
    assert_eq!(get_status("../tokens.json"), 404);
    let modified_time = daemon
        .environment
        .path(&format!("var/sessions/{}", build_session_id(1)))
        .metadata()
        .unwrap()
        .modified()
        .unwrap();
    assert!(modified_time.elapsed().unwrap() < Duration::from_secs(60));
}

#[test]
fn a_live_php_session_is_assigned_to_the_first_authenticated_caller() {
    let daemon = TestEnvironment::on_files("").serve();
    write_session_file(&daemon.environment, &build_session_id(1), PHP_SESSION, 59);
    write_session_file(&daemon.environment, &build_session_id(2), PHP_SESSION, 61);
    assert_eq!(daemon.create_client().with_header("Mcp-Session-Id", &build_session_id(1)).send_ping(), 401);
    let callers: Vec<_> = (0..6)
        .map(|n| {
            daemon
                .create_client_with_token(&[&format!("t{n}")])
                .with_header("Mcp-Session-Id", &build_session_id(1).to_uppercase())
        })
        .collect();
    let statuses = run_concurrently(6, |n| callers[n].send_ping());
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 1);
    assert_eq!(callers.iter().map(Client::send_ping).collect::<Vec<_>>(), statuses);
    assert_eq!(callers[0].with_header("Mcp-Session-Id", &build_session_id(2)).send_ping(), 404);
}

#[test]
fn the_sweep_removes_only_expired_sessions() {
    let environment = TestEnvironment::on_files("");
    let retained_names =
        [build_session_id(1), build_session_id(2), format!("{}.tmp", build_session_id(3)), "notes.txt".into()];
    write_session_file(&environment, &retained_names[0], PHP_SESSION, 1);
    write_session_file(&environment, &retained_names[1], "a file of another program", 9999);
    write_session_file(&environment, &retained_names[2], PHP_SESSION, 9999);
    write_session_file(&environment, &retained_names[3], PHP_SESSION, 9999);
    write_session_file(&environment, &build_session_id(8), PHP_SESSION, 61);
    write_session_file(&environment, &build_session_id(9), "", 9999);
    let _daemon = environment.serve();
    wait_until("the sweep has run", || environment.list_files("var/sessions") == retained_names);
}

#[test]
fn the_sweep_unindexes_sessions_whose_files_another_process_removed() {
    let daemon = TestEnvironment::on_files("[limits]\nsession_idle = '4s'").serve();
    let client = daemon.create_client_with_token(&["a", "--tools", "metrics"]);
    let sessions: Vec<_> = (0..5).map(|_| client.open_session()).collect();
    for session in &sessions[1..] {
        std::fs::remove_file(daemon.environment.path(&format!("var/sessions/{}", session.get_session_id()))).unwrap();
    }
    wait_until("four sessions are unindexed", || {
        sessions[0].send_ping() == 200 && fetch_metrics(&client).contains("\nmcpman_sessions 1\n")
    });
}

#[test]
fn ten_thousand_initializes_stay_within_the_limit_and_evict_only_the_callers_sessions() {
    let daemon = TestEnvironment::new("[limits]\nsessions = 100").serve();
    let other_caller = daemon.create_client_with_token(&["other", "--tools", "metrics"]).open_session();
    let flooding_caller = daemon.create_client_with_token(&["flooding"]);
    let oldest = flooding_caller.open_session();
    run_concurrently(4, |_| {
        (0..2500).for_each(|_| {
            assert_contains(
                flooding_caller.post_body(build_initialize_request("2025-11-25", json!({}))).read_text(),
                "result",
            )
        })
    });
    assert_contains(fetch_metrics(&other_caller), "\nmcpman_sessions 100\n");
    assert!(std::fs::read_dir(daemon.environment.path("var/sessions")).into_iter().flatten().count() <= 100);
    assert_eq!(
        [other_caller.send_ping(), oldest.send_ping(), flooding_caller.open_session().send_ping()],
        [200, 404, 200]
    );
}

#[test]
fn a_removed_sessions_directory_is_created_again() {
    let daemon = TestEnvironment::on_files("").serve_without_auth();
    for removed_directory in ["var/sessions", "var"] {
        let old_session = daemon.create_client().open_session();
        // Unlike a recursive removal, a rename cannot race with the first sweep, which recreates the directory.
        let destination = tempfile::tempdir().unwrap();
        std::fs::rename(daemon.environment.path(removed_directory), destination.path()).unwrap();
        assert_eq!([old_session.send_ping(), daemon.create_client().open_session().send_ping()], [404, 200]);
        assert_eq!(daemon.environment.path("var/sessions").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}
