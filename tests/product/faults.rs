//! Faulty peers and handlers. The system tests have the faults that need root.

use std::{io::Write, net::TcpStream};

use mcpman::{Error, NoArguments, Server, Tool, Transport};

use crate::{
    fastcgi::{OPEN, PING, WebServer, encode_post},
    support::*,
};

fn build_tool_call(name: &str, arguments: Value) -> String {
    build_request(1, "tools/call", json!({ "name": name, "arguments": arguments })).to_string()
}

/// Each listener accepts one connection, and the response of `get` exceeds the socket buffers.
fn start_single_connection_daemon() -> (Daemon, MockUpstream) {
    let body = json!({ "text": "x".repeat(8 << 20) }).to_string();
    let upstream = MockUpstream::start(move |_: &RecordedRequest, output: &mut dyn Write| {
        write_response(output, 200, JSON, &body)
    });
    let limits = "[limits]\nconnections = 1\nclient_timeout = '500ms'\nresponse_size = '16MiB'";
    (TestEnvironment::new(&(build_basic_config(&upstream) + OPEN + limits)).serve_without_auth(), upstream)
}

#[test]
fn a_web_server_that_never_reads_is_disconnected_so_the_next_is_served() {
    let (daemon, _upstream) = start_single_connection_daemon();
    let mut stalled_client = WebServer::connect(&daemon);
    stalled_client.send(&encode_post(&[], &build_tool_call("get", json!({ "id": 1 }))));
    daemon.wait_for_log("outcome=ok");
    assert_contains(WebServer::connect(&daemon).send(&encode_post(&[], PING)).read_response(), "Status: 200 OK");
}

#[test]
fn an_http_client_that_never_reads_is_disconnected_so_the_next_is_served() {
    let (daemon, _upstream) = start_single_connection_daemon();
    let (address, body) = (daemon.url.split('/').nth(2).unwrap(), build_tool_call("get", json!({ "id": 1 })));
    let mut stalled_client = TcpStream::connect(address).unwrap();
    write!(stalled_client, "POST /mcp HTTP/1.1\r\nHost: {address}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    daemon.wait_for_log("outcome=ok");
    assert_eq!(daemon.create_client().send_ping(), 200);
}

#[test]
fn a_panic_behind_fastcgi_releases_its_permit_and_keeps_its_connection() {
    let environment = TestEnvironment::new(&format!("{OPEN}[limits]\ncalls = 1"));
    let server = Server::from_config(environment.path("mcpman.toml")).unwrap();
    let panicking_handler = async |_: NoArguments, _| -> Result<String, Error> { panic!("private detail") };
    server.add_tool(Tool::new("panics", "", panicking_handler)).unwrap();
    let socket = environment.path("mcpman.sock");
    serve_in_background(server, Transport::FastCgi(socket.display().to_string()));
    wait_until("the socket accepts connections", || std::os::unix::net::UnixStream::connect(&socket).is_ok());

    let mut apache = WebServer::connect_in(&environment);
    for _ in 0..3 {
        let reply = apache.send(&encode_post(&[], &build_tool_call("panics", json!({})))).read_response();
        assert_contains(&reply, "The call failed with an internal error.");
        assert!(!reply.contains("private detail"));
    }
}
