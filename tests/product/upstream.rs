//! Upstream responses and failures.

use std::io::{self, Write};

use base64::prelude::*;

use crate::support::*;

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn simulate_fault(request: &RecordedRequest, output: &mut dyn Write) -> io::Result<()> {
    let gzipped = &format!("{JSON}Content-Encoding: gzip\r\n");
    let quoting = json!({ "message": format!("Bad {} / {PASSWORD} in /var/www/site/auth.php at https://internal.example/x", request.headers["authorization"]) });
    let huge = || format!("\"{}\"", "x".repeat(3 << 20));
    match request.target.as_str() {
        "/401" => write_response(output, 401, JSON, quoting.to_string()),
        "/404" => write_response(output, 404, JSON, r#"{"code":"gone","message":"No entity has that ID."}"#),
        "/500" => {
            write_response(output, 500, "Content-Type: text/html\r\n", "<b>Fatal error</b> in /var/www/site/x.php")
        }
        "/429" => write_response(output, 429, "Retry-After: 30\r\n", ""),
        "/503" => write_response(output, 503, "Retry-After: Tue, 05 Jan 2027 10:00:00 GMT\r\n", ""),
        "/redirect" => write_response(output, 302, "Location: /else/where\r\n", ""),
        "/bad-json" => write_response(output, 200, JSON, "{\"a\":oops}"),
        "/deep" => write_response(output, 200, JSON, "[".repeat(65) + &"]".repeat(65)),
        "/html" => write_response(output, 200, "Content-Type: text/html\r\n", "<html>Sign in</html>"),
        "/oversize" => write_response(output, 200, JSON, huge()),
        "/bomb" => write_response(output, 200, gzipped, compress_gzip(huge().as_bytes())),
        "/bad-gzip" => write_response(output, 200, gzipped, "this is not gzip at all"),
        "/cut" => {
            output.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{").and(Err(io::ErrorKind::Other.into()))
        }
        "/garbage" => output.write_all(b"SSH-2.0-OpenSSH\r\n\r\n"),
        "/stall" => Ok(()),
        _ => {
            output.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n")?;
            (0..1000).try_for_each(|_| output.write_all(b" ").map(|()| sleep_ms(50)))
        }
    }
}

#[test]
fn each_fault_has_its_own_message_and_no_secret_leaks() {
    let upstream = MockUpstream::start(simulate_fault);
    let tools = ["fault", "slow"].map(|name| declare_tool(name, "path = '{kind}'\nparams.kind = { type = 'string' }"));
    let daemon = TestEnvironment::new(&(build_basic_config(&upstream) + &tools.concat() + "timeout = '1s'"))
        .serve_without_auth();
    let mut everything = String::new();
    for (tool, kind, expected) in [
        (
            "fault",
            "401",
            "401 Unauthorized: Bad Basic [masked] / [masked] in [hidden] at [hidden]. The server's operator must check",
        ),
        ("fault", "404", "404 Not Found: No entity has that ID."),
        ("fault", "500", "The upstream returned 500 Internal Server Error."),
        ("fault", "429", "429 Too Many Requests. Retry after 30 seconds."),
        ("fault", "503", "Retry after Tue, 05 Jan 2027 10:00:00 GMT."),
        ("fault", "redirect", "a redirect that this tool cannot follow"),
        ("fault", "bad-json", "not valid JSON: expected a value at byte 5"),
        ("fault", "deep", "limit of 64 levels"),
        ("fault", "html", "an HTML page where JSON was expected"),
        ("fault", "oversize", "too large: the limit is 2.0 MiB"),
        ("fault", "bomb", "too large: the limit is 2.0 MiB"),
        ("fault", "bad-gzip", "cannot be decompressed"),
        ("fault", "cut", "closed the connection"),
        ("fault", "garbage", "not valid HTTP"),
        ("slow", "stall", "did not respond within 1s"),
        ("slow", "trickle", "did not finish within 1s"),
    ] {
        let result = daemon.create_client().call_tool(tool, json!({ "kind": kind }));
        assert_contains(get_error_text(&result), expected);
        assert!(result.get("structuredContent").is_none() && !result.to_string().contains("127.0.0.1"));
        everything += &result.to_string();
    }
    daemon.wait_for_log("redirected to /else/where");
    daemon.wait_for_log("did not finish");
    everything += &daemon.read_log();
    for secret in [PASSWORD, &BASE64_STANDARD.encode(format!("mcp:{PASSWORD}")), "/var/www"] {
        assert!(!everything.contains(secret), "{secret} got out");
    }
    assert!(upstream.get_requests().iter().all(|request| request.target != "/elsewhere"));
}

#[test]
fn tls_is_verified_and_its_connections_are_reused() {
    let upstream = MockUpstream::start_tls(echo_target);
    let environment = TestEnvironment::new(&build_basic_config(&upstream));
    environment.write("ca.pem", &upstream.certificate);
    assert_contains(environment.run_expect_failure(&["call", "get", "id=1"]), "TLS certificate is not trusted");
    assert!(upstream.get_requests().is_empty());
    assert_eq!(run(environment.build_command(&["call", "get", "id=1"]).env("SSL_CERT_FILE", "ca.pem"), "").code, 0);

    environment.write("mcpman.toml", build_basic_config(&upstream).replace("writes = true", "ca_file = 'ca.pem'"));
    let (daemon, before) = (environment.serve_without_auth(), upstream.count_connections());
    (1..=5).for_each(|id| {
        assert_eq!(daemon.create_client().call_for_data("get", json!({ "id": id }))["target"], format!("/items/{id}"))
    });
    assert_eq!(upstream.count_connections(), before + 1);
}

#[test]
fn proxy_variables_are_ignored() {
    let (upstream, proxy) = (MockUpstream::start(echo_target), MockUpstream::start(echo_target));
    let environment = TestEnvironment::new(&build_basic_config(&upstream));
    assert_eq!(
        run(
            environment
                .build_command(&["call", "get", "id=1"])
                .env("ALL_PROXY", &proxy.url)
                .env("HTTP_PROXY", &proxy.url),
            ""
        )
        .code,
        0
    );
    assert_eq!(proxy.count_connections(), 0);
}

#[test]
fn a_refused_connection_is_reported() {
    // Bound but not listening, so that no other test can take the port.
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let port = closed.local_addr().unwrap().as_socket().unwrap().port();
    let environment = TestEnvironment::new(&format!(
        "[sources.api]\nkind = 'http'\nurl = 'http://127.0.0.1:{port}'\n{}",
        declare_tool("t", "path = 'x'")
    ));
    assert_contains(environment.run_expect_failure(&["call", "t"]), "cannot be reached, so nothing was sent");
}

#[test]
fn values_pass_through_unchanged() {
    let upstream =
        MockUpstream::start(|request: &RecordedRequest, output: &mut dyn Write| match request.target.as_str() {
            "/items/1" => write_response(
                output,
                200,
                JSON,
                "{\n \"z\": {}, \"a\": [1.50, 1E3, 12345678901234567890123], \"s\": \"\\ud55c\\/\"\n}",
            ),
            "/items/2" => {
                write_response(output, 200, &format!("{JSON}Content-Encoding: gzip\r\n"), compress_gzip(b"[1]"))
            }
            "/items/3" => write_response(output, 200, JSON, "null"),
            _ => write_response(output, 200, JSON, json!({ "you_sent": request.headers["authorization"] }).to_string()),
        });
    let daemon = TestEnvironment::new(&build_basic_config(&upstream)).serve_without_auth();
    for (id, expected) in [
        (1, r#"{"z":{},"a":[1.50,1E3,12345678901234567890123],"s":"한/"}"#),
        (2, r#"{"items":[1]}"#),
        (3, r#"{"value":null}"#),
        (4, r#"{"you_sent":"Basic [masked]"}"#),
    ] {
        let reply =
            daemon.create_client().send("tools/call", json!({ "name": "get", "arguments": { "id": id } })).read_text();
        let result = format!(
            r#"{{"content":[{{"type":"text","text":{}}}],"structuredContent":{},"isError":false}}"#,
            json!(expected),
            expected.replace("12345678901234567890123", "\"12345678901234567890123\"")
        );
        assert_eq!(reply, format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#));
    }
}

#[test]
fn a_read_is_repeated_once_on_a_closed_pooled_connection_and_a_write_never() {
    let upstream = MockUpstream::start(|request: &RecordedRequest, output: &mut dyn Write| {
        if request.earlier_request_count > 0 || request.target == "/items/9" {
            Err(io::ErrorKind::Other.into())
        } else {
            echo_target(request, output)
        }
    });
    let daemon =
        TestEnvironment::new(&(build_basic_config(&upstream) + &declare_tool("add", "method = 'POST'\npath = 'add'")))
            .serve();
    let client = daemon.create_client_with_token(&["writer", "--write"]);
    let count = |target: &str| upstream.get_requests().iter().filter(|request| request.target == target).count();
    client.call_for_data("get", json!({ "id": 1 }));
    client.call_for_data("get", json!({ "id": 2 }));
    assert_contains(get_error_text(&client.call_tool("add", json!({}))), "may have happened");
    client.call_for_data("get", json!({ "id": 3 }));
    assert_contains(get_error_text(&client.call_tool("get", json!({ "id": 9 }))), "closed the connection");
    assert_eq!(["/items/2", "/add", "/items/9"].map(count), [2, 1, 2]);
}

#[test]
fn slow_calls_run_together_and_do_not_delay_a_ping() {
    let release = std::sync::Arc::new(std::sync::Barrier::new(31));
    let held = release.clone();
    let upstream = MockUpstream::start(move |request: &RecordedRequest, output: &mut dyn Write| {
        held.wait();
        echo_target(request, output)
    });
    let daemon = TestEnvironment::new(&(build_basic_config(&upstream) + "[limits]\ncalls = 30")).serve_without_auth();
    run_concurrently(31, |index| {
        if index > 0 {
            return assert_eq!(
                daemon.create_client().call_for_data("get", json!({ "id": index }))["target"],
                format!("/items/{index}")
            );
        }
        wait_until("all 30 calls are upstream", || upstream.get_requests().len() == 30);
        assert_eq!((daemon.create_client().send_ping(), daemon.create_client().list_tool_names().len()), (200, 1));
        assert_contains(
            get_error_text(&daemon.create_client().call_tool("get", json!({ "id": 99 }))),
            "(limits.calls = 30). Retry in 1 s",
        );
        release.wait();
    });
}

#[test]
fn a_call_on_a_pooled_connection_can_be_cancelled_without_harm_to_the_others() {
    let (daemon, upstream) = start_echo_daemon("");
    let client = daemon.create_client().open_session();
    run_concurrently(3, |_| client.call_for_data("get", json!({ "id": 1, "wait": 200 })));
    let call = |id: u32, wait: u32| {
        client.post_body(build_request(
            id,
            "tools/call",
            json!({ "name": "get", "arguments": { "id": id, "wait": wait } }),
        ))
    };
    std::thread::scope(|scope| {
        let (cancelled, bystander) = (scope.spawn(|| call(7, 20_000).status), scope.spawn(|| call(8, 500).read_text()));
        wait_until("both are upstream", || upstream.get_requests().len() == 5);
        client
            .post_body(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 7 } }));
        assert_eq!(cancelled.join().unwrap(), 202);
        assert_contains(bystander.join().unwrap(), "/items/8?wait=500");
    });
    run_concurrently(3, |index| {
        assert_contains(call(index as u32 + 1, 50).read_text(), &format!("/items/{}?wait=50", index + 1))
    });
    daemon.wait_for_log("outcome=cancelled");
    assert!(!daemon.read_log().contains("error"), "{}", daemon.read_log());
}

#[test]
fn a_ca_certificate_on_a_server_is_refused_with_the_command_that_replaces_it() {
    let upstream = MockUpstream::start_tls_as(rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained), echo_target);
    let environment =
        TestEnvironment::new(&build_basic_config(&upstream).replace("writes = true", "ca_file = 'ca.pem'"));
    environment.write("ca.pem", &upstream.certificate);
    assert_contains(environment.run_expect_failure(&["call", "get", "id=1"]), "basicConstraints=critical,CA:FALSE");
}
