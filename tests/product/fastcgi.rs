//! The FastCGI socket, at the level of records.

use std::{
    io::{Read, Write},
    os::unix::{fs::PermissionsExt, net::UnixStream},
    time::Duration,
};

use crate::support::*;

pub const OPEN: &str = "[access]\nanonymous = true\n";
pub const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

pub struct WebServer(UnixStream);

fn encode_record(kind: u8, id: u8, content: &[u8]) -> Vec<u8> {
    let [high, low] = (content.len() as u16).to_be_bytes();
    [&[1, kind, 0, id, high, low, 0, 0], content].concat()
}

fn encode_pair(name: &str, value: &[u8]) -> Vec<u8> {
    [&[name.len() as u8][..], &(value.len() as u32 | 1 << 31).to_be_bytes(), name.as_bytes(), value].concat()
}

fn encode_begin_request(id: u8, role: u8) -> Vec<u8> {
    encode_record(1, id, &[0, role, 1, 0, 0, 0, 0, 0])
}

fn encode_stream(kind: u8, bytes: &[u8]) -> Vec<u8> {
    bytes.chunks(60_000).chain([&[][..]]).flat_map(|content| encode_record(kind, 1, content)).collect()
}

fn encode_head(extra: &[u8]) -> Vec<u8> {
    [
        encode_begin_request(1, 1),
        encode_stream(
            4,
            &[&encode_pair("REQUEST_METHOD", b"POST"), &encode_pair("REQUEST_URI", b"/mcp"), extra].concat(),
        ),
    ]
    .concat()
}

pub fn encode_post(extra: &[u8], body: &str) -> Vec<u8> {
    [encode_head(extra), encode_stream(5, body.as_bytes())].concat()
}

impl WebServer {
    pub fn connect(daemon: &Daemon) -> Self {
        Self::connect_in(&daemon.environment)
    }

    pub fn connect_in(environment: &TestEnvironment) -> Self {
        let stream = UnixStream::connect(environment.path("mcpman.sock")).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        Self(stream)
    }

    pub fn send(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.write_all(bytes).unwrap();
        self
    }

    fn read_record(&mut self) -> (u8, Vec<u8>) {
        let mut header = [0; 8];
        self.0.read_exact(&mut header).unwrap();
        let mut content = vec![0; usize::from(u16::from_be_bytes([header[4], header[5]]))];
        self.0.read_exact(&mut content).unwrap();
        (header[1], content)
    }

    /// STDOUT, up to END_REQUEST.
    pub fn read_response(&mut self) -> String {
        let records = std::iter::repeat_with(|| self.read_record()).take_while(|(kind, _)| *kind != 3);
        String::from_utf8(records.flat_map(|(_, content)| content).collect()).unwrap()
    }

    pub fn is_closed(&mut self) -> bool {
        matches!(self.0.read(&mut [0]), Ok(0))
    }
}

#[test]
fn one_connection_serves_requests_however_they_are_split() {
    let (daemon, _upstream) = start_echo_daemon(OPEN);
    assert_eq!(daemon.environment.path("mcpman.sock").metadata().unwrap().permissions().mode() & 0o777, 0o660);
    let mut apache = WebServer::connect(&daemon);
    for piece in [1, 7, 1000] {
        encode_post(&encode_pair("HTTP_USER_AGENT", b"\xff\xfe"), PING)
            .chunks(piece)
            .for_each(|bytes| _ = apache.send(bytes));
        let reply = apache.read_response();
        assert!(
            reply.starts_with("Status: 200 OK\r\n")
                && reply.ends_with("Content-Length: 36\r\n\r\n{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}"),
            "{reply}"
        );
    }
}

#[test]
fn a_large_reply_arrives_whole() {
    let text = "한\"x".repeat(200_000);
    let body = json!({ "text": text }).to_string();
    let upstream = MockUpstream::start(move |_: &RecordedRequest, output: &mut dyn Write| {
        write_response(output, 200, JSON, &body)
    });
    let daemon = TestEnvironment::new(&(build_basic_config(&upstream) + OPEN)).serve_without_auth();
    let call = build_request(1, "tools/call", json!({ "name": "get", "arguments": { "id": 1 } })).to_string();
    let reply = WebServer::connect(&daemon).send(&encode_post(&[], &call)).read_response();
    let reply: Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_eq!(reply["result"]["structuredContent"]["text"], text);
}

#[test]
fn no_auth_never_opens_fastcgi_and_a_refusal_keeps_the_connection_usable() {
    let (daemon, _upstream) = start_echo_daemon("");
    let mut apache = WebServer::connect(&daemon);
    assert_contains(
        apache.send(&encode_post(&encode_pair("REMOTE_USER", b"admin"), &" ".repeat(200_000))).read_response(),
        "Status: 401",
    );
    let bearer = format!("Bearer {}", daemon.environment.run_expect_success(&["token", "add", "t"]));
    assert_contains(
        apache.send(&encode_post(&encode_pair("HTTP_AUTHORIZATION", bearer.as_bytes()), PING)).read_response(),
        "Status: 200",
    );
}

#[test]
fn management_records_unknown_roles_and_multiplexing_get_their_responses() {
    let (daemon, _upstream) = start_echo_daemon(OPEN);
    let mut apache = WebServer::connect(&daemon);
    let asked = [encode_pair("FCGI_MPXS_CONNS", b""), encode_pair("UNHEARD_OF", b"")].concat();
    assert_eq!(apache.send(&encode_record(9, 0, &asked)).read_record(), (10, b"\x0f\x01FCGI_MPXS_CONNS0".to_vec()));
    assert_eq!(apache.send(&encode_record(42, 0, b"")).read_record(), (11, vec![42, 0, 0, 0, 0, 0, 0, 0]));
    assert_eq!(apache.send(&encode_begin_request(1, 2)).read_record(), (3, vec![0, 0, 0, 0, 3, 0, 0, 0]));
    assert_eq!(
        apache.send(&encode_head(&[])).send(&encode_begin_request(2, 1)).read_record(),
        (3, vec![0, 0, 0, 0, 1, 0, 0, 0])
    );
    assert_contains(
        apache.send(&encode_record(5, 2, b"not ours")).send(&encode_stream(5, PING.as_bytes())).read_response(),
        "Status: 200",
    );
}

#[test]
fn abort_request_cancels_the_call_and_keeps_the_connection() {
    let (daemon, upstream) = start_echo_daemon(OPEN);
    let mut apache = WebServer::connect(&daemon);
    apache.send(&encode_post(
        &[],
        &build_request(1, "tools/call", json!({ "name": "get", "arguments": { "id": 1, "wait": 60000 } })).to_string(),
    ));
    wait_until("the call is upstream", || !upstream.get_requests().is_empty());
    assert_eq!(apache.send(&encode_record(2, 1, b"")).read_response(), "");
    daemon.wait_for_log("outcome=cancelled");
    assert_contains(apache.send(&encode_post(&[], PING)).read_response(), "Status: 200");
}

#[test]
fn oversize_malformed_and_stalled_requests_are_refused_and_the_connection_closed() {
    let (daemon, _upstream) = start_echo_daemon(&format!("{OPEN}[limits]\nclient_timeout = '2s'"));
    for (bytes, status) in [
        (encode_head(&encode_pair("CONTENT_LENGTH", b"99999999999")), "413"),
        (encode_post(&[], &" ".repeat(5 << 20)), "413"),
        (encode_post(&encode_pair("HTTP_COOKIE", &[b'x'; 70_000]), PING), "431"),
        (encode_post(&[0xff, 0xff, 0xff, 0xff, 0], PING), "400"),
        (encode_post(&encode_pair("HTTP_ORIGIN", b"a\r\nb"), PING), "400"),
        (encode_head(&[]), "408"),
    ] {
        let mut apache = WebServer::connect(&daemon);
        assert_contains(apache.send(&bytes).read_response(), &format!("Status: {status}"));
        assert!(apache.is_closed());
    }
    assert!(WebServer::connect(&daemon).send(b"GET / HTTP/1.1\r\n\r\n").is_closed());
    assert_eq!(WebServer::connect(&daemon).send(&encode_record(1, 1, b"")).read_record().0, 3);
    assert_contains(WebServer::connect(&daemon).send(&encode_post(&[], PING)).read_response(), "Status: 200");
}

#[test]
fn a_live_socket_or_another_file_is_never_replaced_but_a_stale_socket_is() {
    let (daemon, _upstream) = start_echo_daemon(OPEN);
    let environment = daemon.environment.clone();
    assert_contains(
        environment.run_expect_failure(&["serve", "--fastcgi", "mcpman.sock"]),
        "another process still serves it",
    );
    assert_contains(environment.run_expect_failure(&["serve", "--fastcgi", "mcpman.toml"]), "is not a Unix socket");
    drop(daemon);
    let again = environment.serve_without_auth();
    assert_contains(WebServer::connect(&again).send(&encode_post(&[], PING)).read_response(), "Status: 200");
}
