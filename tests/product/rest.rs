//! The requests that declared tools send.

use std::io::Write;

use crate::support::*;

fn start_with_writer(extra: &str) -> (Daemon, MockUpstream, Client) {
    let (daemon, upstream) = start_echo_daemon(extra);
    let client = daemon.create_client_with_token(&["writer", "--write"]).open_session();
    (daemon, upstream, client)
}

#[test]
fn each_openapi_style_is_honoured() {
    let (list, object) = (json!([1, "a,b"]), json!({ "R": 1, "G": "x y" }));
    let cases = [
        ("q", "", &list, "/q?k=1&k=a%2Cb"),
        ("q", "explode = false", &list, "/q?k=1,a%2Cb"),
        ("q", "", &object, "/q?R=1&G=x%20y"),
        ("q", "explode = false", &object, "/q?k=R,1,G,x%20y"),
        ("q", "style = 'spaceDelimited'", &list, "/q?k=1%20a%2Cb"),
        ("q", "style = 'pipeDelimited'", &list, "/q?k=1%7Ca%2Cb"),
        ("q", "style = 'deepObject'", &object, "/q?k%5BR%5D=1&k%5BG%5D=x%20y"),
        ("{k}", "", &list, "/1,a%2Cb"),
        ("{k}", "explode = true", &object, "/R=1,G=x%20y"),
        ("p{k}", "style = 'label', explode = true", &list, "/p.1.a%2Cb"),
        ("p{k}", "style = 'matrix'", &list, "/p;k=1,a%2Cb"),
        ("p{k}", "style = 'matrix', explode = true", &list, "/p;k=1;k=a%2Cb"),
    ];
    let declare = |(index, (path, keys, ..)): (usize, &(&str, &str, _, _))| {
        declare_tool(&format!("t{index}"), &format!("path = '{path}'\nparams.k = {{ {keys} }}"))
    };
    let (daemon, _upstream) = start_echo_daemon(&cases.iter().enumerate().map(declare).collect::<String>());
    for (index, (_, keys, value, expected)) in cases.into_iter().enumerate() {
        assert_eq!(
            daemon.create_client().call_for_data(&format!("t{index}"), json!({ "k": value }))["target"],
            expected,
            "{keys}"
        );
    }
}

#[test]
fn a_value_stays_a_value() {
    let keys = "path = 'a/{p}/z'\nparams.p = { type = 'string' }\nparams.h = { in = 'header', as = 'X-Note', optional = true }\n\
        params.filter = { type = 'object', optional = true }\nparams.scope = { value = 'public' }";
    let (_daemon, upstream, client) = start_with_writer(&declare_tool("t", keys));
    assert_eq!(
        client.call_for_data("t", json!({ "p": "a/b?c#d", "h": "ok" }))["target"],
        "/a/a%2Fb%3Fc%23d/z?scope=public"
    );
    assert_eq!(upstream.get_last_request().headers["x-note"], "ok");
    for (arguments, rule) in [
        (json!({ "p": ".." }), "would change the route"),
        (json!({ "p": "x/../../admin" }), "would change the route"),
        (json!({ "p": "" }), "would change the route"),
        (json!({ "p": "a", "h": "a\r\nX-Admin: 1" }), "contain no line break"),
        (json!({ "p": "a", "scope": "all" }), "'scope' was unexpected"),
        (json!({ "p": "a", "filter": { "scope[]": "all" } }), "would set another param"),
        (json!({ "p": "a", "filter": { "_method": "DELETE" } }), "would set another param"),
        (json!({ "p": "x".repeat(20_000) }), "too long for a URL"),
    ] {
        assert_contains(get_error_text(&client.call_tool("t", arguments)), rule);
    }
    assert_eq!(upstream.get_requests().len(), 1);
}

#[test]
fn bodies_go_as_json_or_a_form_under_their_upstream_names() {
    let params = "path = 'items/{id}'\nparams.id = { type = 'integer' }\nparams.new_id = { as = 'id', in = 'body' }\n\
        params.f_x = { as = 'f[x]', type = ['string', 'null'], enum = ['a&b'] }";
    let tools = [
        declare_tool("put", &format!("method = 'PUT'\n{params}")),
        declare_tool("form", &format!("method = 'POST'\nbody = 'form'\n{params}")),
        declare_tool(
            "whole",
            "method = 'PATCH'\npath = 'x'\nbody = 'application/json-patch+json'\nparams.steps = { as = '.' }",
        ),
    ];
    let (_daemon, upstream, client) = start_with_writer(&tools.concat());
    let sent = |name, arguments| {
        client.call_for_data(name, arguments);
        let request = upstream.get_last_request();
        format!("{} {} {} {}", request.method, request.target, request.headers["content-type"], request.body)
    };
    assert_eq!(
        sent("put", json!({ "id": 1, "new_id": 2, "f_x": null })),
        r#"PUT /items/1 application/json {"id":2,"f[x]":null}"#
    );
    assert_eq!(
        sent("form", json!({ "id": 1, "new_id": 2, "f_x": "a&b" })),
        "POST /items/1 application/x-www-form-urlencoded id=2&f%5Bx%5D=a%26b"
    );
    assert_eq!(sent("whole", json!({ "steps": [{}] })), "PATCH /x application/json-patch+json [{}]");
}

#[test]
fn annotations_follow_from_the_method() {
    let tools =
        [("post", "POST", ""), ("search", "POST", "read_only = true"), ("put", "PUT", ""), ("drop", "DELETE", "")];
    let (daemon, _upstream, client) = start_with_writer(
        &tools
            .map(|(name, method, keys)| declare_tool(name, &format!("method = '{method}'\npath = 'x'\n{keys}")))
            .concat(),
    );
    let list = client.fetch_result("tools/list", json!({}));
    let hints: Vec<_> = list["tools"].as_array().unwrap().iter().map(|tool| &tool["annotations"]).collect();
    let expected = json!([
        { "readOnlyHint": true },
        { "readOnlyHint": false, "destructiveHint": false },
        { "readOnlyHint": true },
        { "idempotentHint": true, "readOnlyHint": false, "destructiveHint": false },
        { "idempotentHint": true, "readOnlyHint": false, "destructiveHint": true },
    ]);
    assert_eq!(json!(hints), expected);
    assert_eq!(daemon.create_client().list_tool_names(), ["get", "search"]);
}

#[test]
fn each_kind_of_credential_is_sent_unless_the_tool_says_not_to() {
    let upstream = MockUpstream::start(echo_target);
    for (auth, header, expected) in [
        ("bearer = 'key'", "authorization", "/x Bearer key"),
        ("header = 'X-Api-Key', value = 'key'", "x-api-key", "/x key"),
        ("query = 'api key', value = 'k&y'", "none", "/x?api%20key=k%26y "),
    ] {
        let source = format!("[sources.api]\nkind = 'http'\nurl = '{}'\nauth = {{ {auth} }}", upstream.url);
        let environment = TestEnvironment::new(
            &(source + &declare_tool("t", "path = 'x'") + &declare_tool("visit", "path = 'x'\ncredential = false")),
        );
        for (name, expected) in [("t", expected), ("visit", "/x ")] {
            environment.run_expect_success(&["call", name]);
            let request = upstream.get_last_request();
            assert_eq!(
                format!("{} {}", request.target, request.headers.get(header).map_or("", String::as_str)),
                expected
            );
        }
    }
}

#[test]
fn each_kind_of_reply_becomes_its_kind_of_content() {
    let upstream =
        MockUpstream::start(|request: &RecordedRequest, output: &mut dyn Write| match request.target.as_str() {
            "/items/1" => write_response(output, 201, JSON, r#"{"id":9}"#),
            "/items/2" => output.write_all(b"HTTP/1.1 204 No Content\r\n\r\n"),
            "/items/3" => write_response(output, 200, "Content-Type: image/png\r\n", b"\x89PNG"),
            "/items/4" => write_response(output, 200, "Content-Type: text/csv\r\n", "a,b\n"),
            _ => write_response(output, 200, "Content-Type: application/json; charset=EUC-KR\r\n", b"[\"\xc7\xd1\"]"),
        });
    let daemon = TestEnvironment::new(&build_basic_config(&upstream)).serve_without_auth();
    let text = |text: &str| json!([{ "type": "text", "text": text }]);
    let image = json!([{ "type": "image", "data": "iVBORw==", "mimeType": "image/png" }]);
    let all = [text(r#"{"id":9}"#), text(r#"{"status":204}"#), image, text("a,b\n"), text(r#"{"items":["한"]}"#)];
    for (id, expected) in (1..).zip(all) {
        let result = daemon.create_client().call_tool("get", json!({ "id": id }));
        assert_eq!((&result["content"], &result["isError"]), (&expected, &json!(false)));
    }
}

#[test]
fn an_output_schema_is_published_and_enforced() {
    let keys = |name| format!("path = 'x'\noutput_schema = {{ type = 'object', required = ['{name}'] }}");
    let (_daemon, _upstream, client) =
        start_with_writer(&(declare_tool("valid", &keys("target")) + &declare_tool("invalid", &keys("other"))));
    let tools = &client.fetch_result("tools/list", json!({}))["tools"];
    assert_eq!((&tools[0]["outputSchema"], &tools[1]["outputSchema"]["required"]), (&Value::Null, &json!(["target"])));
    client.call_for_data("valid", json!({}));
    assert_contains(get_error_text(&client.call_tool("invalid", json!({}))), "does not fit its published schema");
}

#[test]
fn only_if_decides_whether_the_request_is_sent() {
    let keys = "method = 'POST'\npath = 'items/{id}'\nparams.id = { type = 'integer' }\nparams.title = { type = 'string' }\n\
        only_if = { path = 'state/{id}?a=b', select = '.target == \"/state/1?a=b\"', otherwise = 'Only the first.' }";
    let (_daemon, upstream, client) = start_with_writer(&declare_tool("edit", keys));
    client.call_for_data("edit", json!({ "id": 1, "title": "x" }));
    assert_eq!(get_error_text(&client.call_tool("edit", json!({ "id": 2, "title": "x" }))), "Only the first.");
    let request: Vec<_> =
        upstream.get_requests().iter().map(|request| format!("{} {}", request.method, request.target)).collect();
    assert_eq!(request, ["GET /state/1?a=b", "POST /items/1", "GET /state/2?a=b"]);
}

#[test]
fn a_lone_slash_is_kept_and_a_cookie_is_masked() {
    let upstream = MockUpstream::start(|request: &RecordedRequest, output: &mut dyn Write| {
        write_response(output, 200, JSON, json!([request.target, &request.headers["cookie"][4..]]).to_string())
    });
    let source = format!(
        "[sources.api]\nkind = 'http'\nurl = '{}/v1'\nauth = {{ header = 'Cookie', value = 'key=long-secret' }}",
        upstream.url
    );
    let environment =
        TestEnvironment::new(&(source + &declare_tool("slash", "path = '/'") + &declare_tool("bare", "path = ''")));
    assert_eq!(
        [environment.run_expect_success(&["call", "slash"]), environment.run_expect_success(&["call", "bare"])],
        [r#"{"items":["/v1/","[masked]"]}"#, r#"{"items":["/v1","[masked]"]}"#]
    );
}

#[test]
fn a_key_that_is_sent_as_the_user_name_is_masked() {
    const KEY: &str = "key_0123456789abcdef0123";
    let upstream = MockUpstream::start(|_: &RecordedRequest, output: &mut dyn Write| {
        write_response(output, 401, JSON, json!({ "message": format!("Bad key {KEY}. MAX 3 tries") }).to_string())
    });
    for password in ["", "X", "api_token"] {
        let auth = format!("auth = {{ username = '{KEY}', password = '{password}' }}");
        let environment = TestEnvironment::new(&format!(
            "[sources.api]\nkind = 'http'\nurl = '{}'\n{auth}{}",
            upstream.url,
            declare_tool("t", "path = 'x'")
        ));
        assert_contains(environment.run_expect_failure(&["call", "t"]), "Bad key [masked]. MAX 3 tries");
    }
}

#[test]
fn multipart_and_raw_bodies_carry_files_and_text() {
    let form = r#"method = "POST"
        path = "x"
        body = "multipart"
        params.tags = { type = "array", items = {}, optional = true }
        params.meta = { type = "object", style = "json", optional = true }
        params.files = { type = "array", file = true, as = "file" }"#;
    let raw =
        |media_type, param| format!("method = 'POST'\npath = 'x'\nbody = '{media_type}'\nparams.content = {param}");
    let tools = [
        declare_tool("form", form),
        declare_tool("text", &raw("text/plain; charset=utf-8", "{ type = 'string' }")),
        declare_tool("any", &raw("*/*", "{ file = true }")),
    ];
    let (daemon, upstream) = start_echo_daemon(&tools.concat());
    let client = daemon.create_client_with_token(&["writer", "--write"]).open_session();
    let files = json!([{ "filename": "보고\".png", "base64": "aG\nk" }, { "filename": "b", "text": "--\r\n" }]);
    client.call_for_data("form", json!({ "tags": ["a+b c", 2], "meta": { "a": [] }, "files": files }));
    let request = upstream.get_last_request();
    let boundary = request.headers["content-type"].strip_prefix("multipart/form-data; boundary=").unwrap();
    let parts = [
        "\"tags\"\r\n\r\na+b c",
        "\"tags\"\r\n\r\n2",
        "\"meta\"\r\nContent-Type: application/json\r\n\r\n{\"a\":[]}",
        "\"file\"; filename=\"보고%22.png\"\r\nContent-Type: image/png\r\n\r\nhi",
        "\"file\"; filename=\"b\"\r\nContent-Type: application/octet-stream\r\n\r\n--\r\n",
    ];
    let parts = parts.map(|part| format!("--{boundary}\r\nContent-Disposition: form-data; name={part}\r\n"));
    assert_eq!(request.body, format!("{}--{boundary}--\r\n", parts.concat()));

    for (tool, content, media_type) in [
        ("text", json!("\"한\""), "text/plain; charset=utf-8"),
        ("any", json!({ "filename": "a.csv", "text": "\"한\"" }), "text/csv"),
    ] {
        client.call_for_data(tool, json!({ "content": content }));
        let request = upstream.get_last_request();
        assert_eq!((&*request.body, &*request.headers["content-type"]), ("\"한\"", media_type));
    }
    for (file, expected) in [
        (json!({ "filename": "../a", "text": "" }), "without a directory"),
        (json!({ "filename": "a", "base64": "!" }), "not valid base64"),
        (json!({ "filename": "a", "base64": "", "text": "" }), "exactly one of"),
    ] {
        assert_contains(get_error_text(&client.call_tool("any", json!({ "content": file }))), expected);
    }
    assert_eq!(upstream.get_requests().len(), 3);
}

#[test]
fn an_empty_list_in_a_form_is_sent_or_refused() {
    let keys = r#"method = "POST"
        path = "x"
        body = "form"
        params.deep = { style = "deepObject", optional = true }
        params.joined = { explode = false, optional = true }
        params.repeated = { optional = true }"#;
    let (daemon, upstream) = start_echo_daemon(&declare_tool("t", keys));
    let client = daemon.create_client_with_token(&["writer", "--write"]).open_session();
    client.call_for_data("t", json!({ "deep": { "a": [] }, "joined": [] }));
    assert_eq!(upstream.get_last_request().body, "deep%5Ba%5D=&joined=");
    assert_contains(get_error_text(&client.call_tool("t", json!({ "repeated": [] }))), "may not be empty");
}

#[test]
fn a_source_sends_all_its_credentials_and_fixed_headers() {
    let upstream = MockUpstream::start(echo_target);
    let build_config = |keys: &str| {
        let tool = declare_tool("t", "path = 'x'\nparams.X-Version = { in = 'header', optional = true }");
        format!("[sources.api]\nkind = 'http'\nurl = '{}'\n{keys}\n{tool}", upstream.url)
    };
    let environment = TestEnvironment::new(&build_config(
        "headers = { X-Version = '2', Accept = 'application/x+json' }
        auth = [{ bearer = 'b' }, { query = 'key', value = 'query-secret' },
            { header = 'Cookie', value = 'a=1' }, { header = 'Cookie', value = 'b=2' }]",
    ));
    assert_eq!(environment.run_expect_success(&["call", "t"]), r#"{"target":"/x?key=[masked]"}"#);
    let headers = upstream.get_last_request().headers;
    let values = ["x-version", "accept", "authorization", "cookie"].map(|name| &*headers[name]);
    assert_eq!(values, ["2", "application/x+json", "Bearer b", "a=1; b=2"]);
    assert_contains(environment.run_expect_failure(&["call", "t", "X-Version=1"]), "the source's `headers` set it");
    assert_contains(environment.run_expect_failure(&["call", "t", "X-Version=Müller"]), "only ASCII");
    for (keys, expected) in [
        ("auth = [{ bearer = 'a' }, { username = 'u', password = 'p' }]", "the same header"),
        ("auth = { token_url = 'http://a.test', client_id = 'a', client_secret = 'b' }", "plain HTTP"),
        ("auth = { token_url = 'https://a.test', client_id = 'a' }", "client credentials take"),
        ("headers.Host = 'a'", "cannot set host"),
        ("headers.Authorization = 'a'", "put a credential in `auth`"),
    ] {
        environment.write_config(&build_config(keys));
        assert_contains(environment.run_expect_failure(&["check"]), expected);
    }
}

#[test]
fn a_read_follows_one_redirect_to_an_address_that_its_tool_could_have_called() {
    let upstream = MockUpstream::start(|request: &RecordedRequest, output: &mut dyn std::io::Write| {
        let location = match request.target.split(['/', '?']).nth(3).unwrap() {
            "old" => "/repos/me/new",
            "slash" if !request.target.contains("slash/") => "/repos/me/slash/?page=2",
            "twice" => "/repos/me/old",
            "route" => "/admin/me/new",
            "longer" => "/repos/me/new/keys",
            "owner" => "/repos/you/new",
            "pattern" => "/repos/me/NEW",
            "query" => "/repos/me/new?admin=1",
            "host" => "http://127.0.0.1:1/repos/me/new",
            _ => return echo_target(request, output),
        };
        write_response(output, 301, &format!("Location: {location}\r\n"), "")
    });
    let keys = "path = 'repos/{owner}/{repo}'\nparams.owner.value = 'me'\nparams.repo.pattern = '^[a-z]+$'\n";
    let tools = declare_tool("read", &format!("{keys}params.page.default = 2"))
        + &declare_tool("write", &format!("{keys}method = 'POST'"));
    let environment = TestEnvironment::new(&(build_basic_config(&upstream) + &tools));
    let output = environment.run_expect_success(&["call", "read", "repo=old"]);
    assert_contains(&output, r#"{"target":"/repos/me/new?page=2"}"#);
    assert_contains(&output, r#"made with {"repo":"new"}"#);
    assert_eq!(
        environment.run_expect_success(&["call", "read", "repo=slash"]),
        r#"{"target":"/repos/me/slash/?page=2"}"#
    );
    assert_contains(environment.run_expect_failure(&["call", "read", "repo=twice"]), "301");
    assert_eq!(upstream.get_requests().len(), 6);
    for name in ["route", "longer", "owner", "pattern", "query", "host"] {
        assert_contains(environment.run_expect_failure(&["call", "read", &format!("repo={name}")]), "cannot follow");
    }
    assert_contains(environment.run_expect_failure(&["call", "write", "repo=old"]), "cannot follow");
    assert_eq!(upstream.get_requests().len(), 13);
}
