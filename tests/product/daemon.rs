//! Reloading, stopping, and the log.

use std::{
    os::unix::net::UnixDatagram,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use nix::sys::signal::SIGTERM;

use crate::support::*;

const UNLIMITED: &str = "[limits]\nrate = 'off'\n";

#[test]
fn twenty_reloads_under_load_lose_no_call() {
    let (daemon, upstream) = start_echo_daemon(UNLIMITED);
    let (client, done) = (daemon.create_client().open_session(), AtomicBool::new(false));
    let calls = run_concurrently(9, |index| {
        if index == 0 {
            (0..20).for_each(|n| {
                daemon.reload_config(
                    &(build_basic_config(&upstream) + &declare_tool(&format!("t{n}"), "path = 'x'") + UNLIMITED),
                )
            });
            done.store(true, SeqCst);
        }
        let call = |_: &usize| {
            assert_eq!(
                client.call_for_data("get", json!({ "id": index, "wait": 20 }))["target"],
                format!("/items/{index}?wait=20")
            )
        };
        (0..10_000).take_while(|_| !done.load(SeqCst)).inspect(call).count()
    });
    assert!(calls.iter().sum::<usize>() >= 20);
    assert_eq!(client.list_tool_names(), ["get", "t19"]);
}

#[test]
fn a_bad_file_leaves_the_old_one_serving_and_the_log_says_why() {
    let (daemon, _upstream) = start_echo_daemon("");
    daemon.reload_config("\n[limitz]");
    assert_contains(daemon.wait_for_log("not reloaded"), "mcpman.toml:2: unknown key `limitz`");
    assert_eq!(daemon.create_client().list_tool_names(), ["get"]);
}

#[test]
fn sigterm_lets_calls_in_flight_finish() {
    let (mut daemon, upstream) = start_echo_daemon("");
    let (idle, client) = (daemon.create_client(), daemon.create_client());
    idle.list_tool_names();
    let call = std::thread::spawn(move || client.call_for_data("get", json!({ "id": 1, "wait": 500 })));
    wait_until("the call is upstream", || !upstream.get_requests().is_empty());
    daemon.send_signal(SIGTERM);
    assert_eq!(call.join().unwrap()["target"], "/items/1?wait=500");
    assert!(daemon.wait().success());
    assert_contains(daemon.read_log(), "outcome=ok");
    assert!(!daemon.environment.path("mcpman.sock").exists());
}

#[test]
fn each_call_is_one_line_with_its_arguments_capped_escaped_and_masked() {
    let (daemon, _upstream) = start_echo_daemon(&declare_tool(
        "t",
        "path = 'x'\nparams.q = { type = 'string' }\nparams.pin = { type = 'string', secret = true }",
    ));
    let client = daemon.create_client_with_token(&["laptop"]).open_session();
    client.call_tool("t", json!({ "q": "a\nb\u{1b}\u{85}", "pin": "hush" }));
    let line = daemon.wait_for_log("outcome=ok");
    assert_contains(
        line,
        r#"Z call caller=token:laptop tool=t arguments={"q":"a\nb\u001b\u{85}","pin":"[masked]"} outcome=ok duration="#,
    );
    client.call_tool("t", json!({ "pim": "hush", "q": "한".repeat(100_000) }));
    assert!(daemon.wait_for_log("outcome=invalid").len() < 1000);
    assert!(!daemon.read_log().contains("hush"));
}

#[test]
fn a_stalled_syslog_stalls_no_call_and_dropped_lines_are_counted() {
    let upstream = MockUpstream::start(echo_target);
    let environment = TestEnvironment::new(&(build_basic_config(&upstream) + UNLIMITED + "logged_arguments = '32KB'"));
    let syslog = UnixDatagram::bind(environment.path("log.sock")).unwrap();
    syslog.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    let mut lines = std::iter::repeat_with(|| {
        let mut line = vec![0; 64 << 10];
        let length = syslog.recv(&mut line).unwrap();
        String::from_utf8_lossy(&line[..length]).into_owned()
    });
    let child = environment
        .build_command(&["serve", "--http", "127.0.0.1:0", "--no-auth", "--syslog", "log.sock"])
        .spawn()
        .unwrap();
    let _stops = KillOnDrop(child);
    let listening = lines.find(|line| line.contains("listening on")).unwrap();
    assert!(listening.starts_with("<30>mcpman["), "{listening}");
    let client = Client::new(listening.split(' ').find(|word| word.starts_with("http://")).unwrap()).open_session();

    (0..300).for_each(|_| {
        assert_contains(get_error_text(&client.call_tool("get", json!({ "id": "x".repeat(30_000) }))), "not of type")
    });
    assert!(lines.find(|line| line.contains("log lines were dropped")).unwrap().starts_with("<28>"));
}

struct KillOnDrop(std::process::Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
