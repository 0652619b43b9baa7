//! A result says everything that the upstream said, and nothing that it did not.

use std::{
    io::{Read, Write},
    net::TcpListener,
    time::Duration,
};

use crate::support::*;

/// The upstream responds to every request alike.
fn start_with_response(
    extra_config: &str,
    status: u16,
    headers: impl Into<String>,
    body: impl Into<Vec<u8>>,
) -> (Daemon, MockUpstream) {
    let (headers, body) = (headers.into(), body.into());
    let upstream = MockUpstream::start(move |_: &RecordedRequest, output: &mut dyn Write| {
        write_response(output, status, &headers, &body)
    });
    (TestEnvironment::new(&(build_basic_config(&upstream) + extra_config)).serve_without_auth(), upstream)
}

fn call_with_response(status: u16, headers: &str, body: impl Into<Vec<u8>>) -> Value {
    start_with_response("", status, headers, body).0.create_client().call_tool("get", json!({ "id": 1 }))
}

/// Joins the text of all content blocks.
fn get_all_text(result: &Value) -> String {
    result["content"].as_array().unwrap().iter().filter_map(|block| block["text"].as_str()).collect()
}

#[test]
fn a_partial_list_names_the_arguments_of_the_next_page() {
    let params = "params.after = { as = 'cursor', type = 'string', optional = true }\n\
        params.page = { type = 'integer', optional = true }\nparams.per_page = { type = 'integer', default = 30 }";
    let config = declare_tool("list", &format!("path = 'a'\n{params}"));
    for (header, item_count, arguments, expected) in [
        (r#"Link: </a?cursor=x9>; rel="next""#, 30, json!({}), Some(r#"{"after":"x9"}"#)),
        (r#"Link: </a?page=1>; rel=prev, </a?page=3>; rel="next""#, 30, json!({ "page": 2 }), Some(r#"{"page":3}"#)),
        ("X-Total-Count: 65", 30, json!({}), Some(r#"{"page":2}"#)),
        ("X-Total-Count: 65", 5, json!({ "page": 3 }), None),
        (r#"Link: </a?page=2>; rel="prev""#, 5, json!({ "page": 3 }), None),
    ] {
        let items = json!(vec![0; item_count]);
        let (daemon, _upstream) = start_with_response(&config, 200, format!("{JSON}{header}\r\n"), items.to_string());
        let result = daemon.create_client().call_tool("list", arguments);
        assert_eq!(result["structuredContent"]["items"], items);
        let text = get_all_text(&result);
        assert_eq!(text.split_once("repeat this call with ").map(|(_, arguments)| arguments), expected, "{text}");
    }
}

#[test]
fn the_location_of_a_new_resource_is_returned() {
    let config = declare_tool("add", "method = 'POST'\npath = 'jobs'");
    for (status, body) in [(201, ""), (201, r#"{"ok":true}"#), (202, ""), (303, "See other")] {
        let (daemon, upstream) = start_with_response(&config, status, format!("{JSON}Location: /jobs/77\r\n"), body);
        let result = daemon.create_client_with_token(&["writer", "--write"]).call_tool("add", json!({}));
        assert_eq!(result["isError"], false, "{result}");
        assert_contains(get_all_text(&result), "/jobs/77");
        assert_eq!(upstream.get_requests().len(), 1);
    }
}

#[test]
fn an_integer_that_javascript_would_round_is_a_string_in_structured_content() {
    let body =
        r#"{"id":1234567890123456789,"safe":9007199254740991,"list":[-9007199254740993,1.5],"s":"9007199254740993"}"#;
    let config = declare_tool("typed", "path = 'x'\noutput_schema = { type = 'object' }");
    let (daemon, _upstream) = start_with_response(&config, 200, JSON, body);
    let result = daemon.create_client().call_tool("get", json!({ "id": 1 }));
    assert_eq!(get_all_text(&result), body);
    assert_eq!(
        result["structuredContent"],
        json!({ "id": "1234567890123456789", "safe": 9007199254740991_u64, "list": ["-9007199254740993", 1.5], "s": "9007199254740993" })
    );
    assert_eq!(daemon.create_client().call_for_data("typed", json!({})).to_string(), body);
}

#[test]
fn a_number_argument_is_sent_as_given_or_refused() {
    let (daemon, upstream) =
        start_echo_daemon(&declare_tool("pay", "path = 'pay'\nparams.amount = { type = 'number' }"));
    let call = |amount: &str| {
        let request = build_request(1, "tools/call", json!({ "name": "pay", "arguments": { "amount": "AMOUNT" } }));
        daemon.create_client().open_session().post_body(request.to_string().replace("\"AMOUNT\"", amount)).read_json()["result"].take()
    };
    for amount in ["1234567890123456.78", "\"1234567890123456.78\"", "123456789012345678901234567890"] {
        assert_contains(get_error_text(&call(amount)), "amount");
    }
    assert_contains(daemon.environment.run_expect_failure(&["call", "pay", "amount=1234567890123456.78"]), "amount");
    assert!(upstream.get_requests().is_empty());
    for amount in ["19.99", "0.1", "18446744073709551615", "-1234567890123456789"] {
        assert_eq!(call(amount)["structuredContent"]["target"], format!("/pay?amount={amount}"));
    }
}

#[test]
fn a_body_that_a_connection_reset_truncates_is_an_error() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let source = format!("[sources.api]\nkind = 'http'\nurl = 'http://{}'\n", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (mut stream, linger) in listener.incoming().flatten().zip([None, Some(Duration::ZERO)]) {
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            stream
                .write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\nPay 10")
                .unwrap();
            // Lets the data be read before the reset discards it.
            sleep_ms(200);
            socket2::SockRef::from(&stream).set_linger(linger).unwrap();
        }
    });
    let environment = TestEnvironment::new(&(source + &declare_tool("t", "path = 'x'")));
    assert_eq!(environment.run_expect_success(&["call", "t"]), "Pay 10");
    assert_contains(environment.run_expect_failure(&["call", "t"]), "closed the connection");
}

#[test]
fn a_byte_range_that_was_not_requested_is_an_error_and_a_page_of_items_is_not() {
    let result = call_with_response(206, "Content-Type: text/plain\r\nContent-Range: bytes 0-5/9\r\n", "Pay 10");
    assert_contains(get_error_text(&result), "206");
    let result = call_with_response(206, &format!("{JSON}Content-Range: 0-1/9\r\n"), "[1,2]");
    assert_eq!(result["structuredContent"]["items"], json!([1, 2]));
    assert_contains(get_all_text(&result), "More results");
}

#[test]
fn ordinary_words_in_a_credential_cookie_are_not_masked() {
    let upstream = MockUpstream::start(|request: &RecordedRequest, output: &mut dyn Write| match &*request.target {
        "/missing" => write_response(output, 404, JSON, r#"{"message":"No entity"}"#),
        _ => write_response(output, 200, JSON, r#"{"plan":"standard","echo":"f00dfeed42"}"#),
    });
    let auth = "auth = { header = 'Cookie', value = 'lang=en; tier=standard; sid=f00dfeed42' }";
    let tools = declare_tool("plan", "path = 'plan'") + &declare_tool("missing", "path = 'missing'");
    let environment =
        TestEnvironment::new(&format!("[sources.api]\nkind = 'http'\nurl = '{}'\n{auth}{tools}", upstream.url));
    assert_eq!(environment.run_expect_success(&["call", "plan"]), r#"{"plan":"standard","echo":"[masked]"}"#);
    assert_contains(environment.run_expect_failure(&["call", "missing"]), "No entity");
}

#[test]
fn an_error_keeps_the_json_pointer_that_it_quotes() {
    let result = call_with_response(422, JSON, r#"{"message":"The value at /data/attributes/title is too long"}"#);
    assert_contains(get_error_text(&result), "/data/attributes/title");
}

#[test]
fn field_errors_reach_the_model() {
    let json = r#"{"message":"Validation failed","violations":[{"field":"zip","description":"needs 5 digits"}]}"#;
    let xml = "<?xml version='1.0'?><errors><error field='zip'>needs 5 digits</error></errors>";
    for (headers, body) in [(JSON, json), ("Content-Type: application/xml\r\n", xml)] {
        let result = call_with_response(400, headers, body);
        ["zip", "needs 5 digits"].iter().for_each(|expected| assert_contains(get_error_text(&result), expected));
    }
}

#[test]
fn image_content_has_its_true_type_and_a_format_that_clients_accept() {
    let jpeg = &call_with_response(200, "Content-Type: image/png\r\n", b"\xff\xd8\xff\xe0")["content"][0];
    assert_eq!([&jpeg["type"], &jpeg["mimeType"]], ["image", "image/jpeg"]);
    let tiff = &call_with_response(200, "Content-Type: image/tiff\r\n", b"II*\0")["content"][0];
    assert_eq!([&tiff["type"], &tiff["resource"]["mimeType"]], ["resource", "image/tiff"]);
}

#[test]
fn text_formats_and_code_pages_are_decoded() {
    for (media_type, body, expected) in [
        ("application/jsonl", &b"{\"a\":1}\n{\"a\":2}\n"[..], "{\"a\":1}\n{\"a\":2}\n"),
        ("application/csv", b"a,b\n", "a,b\n"),
        ("application/x-amz-json-1.1", b"{ \"a\": 1 }", "{\"a\":1}"),
        ("text/plain; charset=cp949", b"\xc7\xd1\x8c\x63", "한똠"),
    ] {
        assert_eq!(get_all_text(&call_with_response(200, &format!("Content-Type: {media_type}\r\n"), body)), expected);
    }
}

#[test]
fn a_call_that_may_outlast_the_web_servers_timeout_sends_heartbeats() {
    let (daemon, _upstream) = start_echo_daemon("timeout = '6m'\n[limits]\nheartbeat = '100ms'");
    let params = json!({ "name": "get", "arguments": { "id": 1, "wait": 600 } });
    let mut stream = daemon.create_client().send("tools/call", params.clone());
    assert!(stream.read_line().unwrap().starts_with(':'));
    assert_eq!(stream.read_event()["result"]["isError"], false);
    // A client that accepts only JSON gets whitespace before the document.
    let body = daemon.create_client().with_header("Accept", "application/json").send("tools/call", params).read_text();
    assert!(body.starts_with(char::is_whitespace));
    assert_eq!(serde_json::from_str::<Value>(&body).unwrap()["result"]["isError"], false);
}

/// `list`, `text` and `add` all return more than the result limit of 2,000 bytes.
fn start_limited_daemon() -> (Daemon, MockUpstream) {
    let upstream = MockUpstream::start(|request: &RecordedRequest, output: &mut dyn std::io::Write| {
        let build_item =
            |id| json!({ "id": id, "user": { "name": "a" }, "body": "x".repeat(if id == 90 { 3000 } else { 900 }) });
        match &*request.target {
            "/text" => write_response(output, 200, "Content-Type: text/plain\r\n", "한 줄\n".repeat(400)),
            _ => write_response(output, 200, JSON, Value::from_iter((0..100).map(build_item)).to_string()),
        }
    });
    let tools = [("list", "path = 'x'"), ("text", "path = 'text'"), ("add", "method = 'POST'\npath = 'x'")];
    let tools = tools.map(|(name, keys)| declare_tool(name, keys)).concat();
    let config = format!("limits.result_size = '2KB'\n{}{tools}", build_basic_config(&upstream));
    (TestEnvironment::new(&config).serve(), upstream)
}

#[test]
fn a_large_result_is_cut_at_an_item_and_says_how_to_get_the_rest() {
    let (daemon, upstream) = start_limited_daemon();
    let client = daemon.create_client_with_token(&["reader"]);
    let call = |tool, arguments| {
        let result = client.call_tool(tool, arguments);
        let [text, note] = [0, 1].map(|index| result["content"][index]["text"].as_str().unwrap_or_default().to_owned());
        (text, note)
    };
    let (text, note) = call("list", json!({}));
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["items"].as_array().unwrap().len(), 2);
    for expected in ["2 of the 100 items", r#"{"result_offset":2}"#, "[{id, user: {name}, body}]"] {
        assert_contains(&note, expected);
    }
    assert_eq!(client.call_for_data("list", json!({}))["_notes"], json!([note]));
    assert_eq!(client.call_for_data("list", json!({ "result_fields": ["id"] })).get("_notes"), None);
    assert_contains(call("list", json!({ "result_fields": ["90", "91"] })).1, "with a longer path");
    let result = client.open_session().call_tool("list", json!({ "result_fields": ["a".repeat(201)] }));
    assert_contains(get_error_text(&result), "longer than 200");
    let (text, note) = call("list", json!({ "result_fields": ["id", "user.name"], "result_offset": 99 }));
    assert_eq!(text, r#"{"items":[{"id":99,"user":{"name":"a"}}]}"#);
    assert_contains(note, "None follow");
    let (text, note) = call("list", json!({ "result_fields": ["items.id"] }));
    assert_eq!((text.matches("id").count(), note.as_str()), (100, ""));
    assert_contains(call("list", json!({ "result_fields": ["id", "title"] })).1, r#"has no ["title"]"#);

    assert_contains(call("list", json!({ "result_offset": 90 })).1, r#"such as ["90.FIELD"]"#);
    let (text, note) = call("list", json!({ "result_fields": ["90.body"], "result_offset": 2998 }));
    assert_eq!(text, r#"{"items":[{"body":"xx"}]}"#);
    assert_contains(note, "2 of the 3000 characters");

    let (first, note) = call("text", json!({}));
    assert_contains(note, r#"{"result_offset":1000}"#);
    assert_eq!(first + &call("text", json!({ "result_offset": 1000 })).0, "한 줄\n".repeat(400));
    assert!(upstream.get_requests().iter().all(|request| !request.target.contains("result")));
}

#[test]
fn a_cut_write_result_never_asks_for_a_repeat() {
    let (daemon, upstream) = start_limited_daemon();
    let client = daemon.create_client_with_token(&["writer", "--write"]).open_session();
    assert_contains(client.call_tool("add", json!({}))["content"][1]["text"].as_str().unwrap(), "do not repeat");
    assert_contains(get_error_text(&client.call_tool("add", json!({ "result_offset": 2 }))), "Invalid arguments");
    assert_eq!(upstream.get_requests().len(), 1);
}
