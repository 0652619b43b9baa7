//! What a `wordpress` source sends and refuses. The system tests try it on a real site.

use std::io::Write;

use crate::support::*;

fn create_environment(upstream: &MockUpstream, tools: &str) -> TestEnvironment {
    let auth = "auth = { username = 'mcp', password = 'pass word' }\nwrites = true";
    TestEnvironment::new(&format!("[sources.api]\nkind = 'wordpress'\nurl = '{}/blog/'\n{auth}\n{tools}", upstream.url))
}

#[test]
fn the_route_goes_in_the_query_and_no_argument_can_change_it() {
    let upstream = MockUpstream::start(echo_target);
    let keys = "credential = false\npath = 'wp/v2/posts/{id}?context=view'\nparams.id = {}\n\
        params.include = { type = 'array', items = {}, optional = true }\n\
        params.after = { type = 'string', format = 'date-time', optional = true }";
    let whole =
        "method = 'POST'\npath = 'wp/v2/posts/{id}'\nparams.id = {}\nparams.post = { as = '.', type = 'object' }";
    let environment = create_environment(&upstream, &(declare_tool("t", keys) + &declare_tool("edit", whole)));
    environment.run_expect_success(&["call", "t", "id=1&id=2", "include=[1,2]", "after=2024-05-01"]);
    assert_eq!(
        upstream.get_last_request().target,
        "/blog/?rest_route=/wp/v2/posts/1%26id%3D2&include%5B0%5D=1&include%5B1%5D=2&after=2024-05-01T00%3A00%3A00&context=view"
    );
    assert_contains(environment.run_expect_failure(&["call", "t", "id=1/revisions"]), "may not contain a slash");
    assert_contains(
        environment.run_expect_failure(&["call", "edit", "id=1", r#"post={"id":2}"#]),
        "would set another param",
    );
    assert_eq!(upstream.get_requests().len(), 1);
}

#[test]
fn a_declaration_that_would_override_the_route_fails_the_check() {
    let upstream = MockUpstream::start(echo_target);
    for (keys, expected) in [
        ("path = 'x'\nparams.r = { as = 'rest.route' }", "would change WordPress's route"),
        ("path = 'x'\nparams.m = { as = 'X-HTTP-Method-Override', in = 'header' }", "would change WordPress's route"),
        ("path = 'x?_envelope=1'", "would change WordPress's route"),
        ("path = 'x/{id}'\nparams.id = {}\nparams.other = { as = 'id', in = 'query' }", "instead of the path's value"),
        ("path = '/wp-json/wp/v2/posts'", "without wp-json/"),
    ] {
        assert_contains(
            create_environment(&upstream, &declare_tool("t", keys)).run_expect_failure(&["check"]),
            expected,
        );
    }
}

#[test]
fn a_password_that_stops_working_is_noticed_at_once() {
    let upstream = MockUpstream::start(|request: &RecordedRequest, output: &mut dyn Write| {
        match (request.earlier_request_count, request.target.contains("users/me")) {
            (0..3, _) => write_response(output, 200, &format!("{JSON}Cache-Control: no-cache\r\n"), "[1]"),
            (_, true) => write_response(output, 401, JSON, r#"{"code":"rest_not_logged_in"}"#),
            (_, false) => write_response(output, 200, JSON, "[]"),
        }
    });
    let daemon = create_environment(&upstream, &declare_tool("t", "path = 'wp/v2/posts'")).serve_without_auth();
    (0..2).for_each(|_| assert_eq!(daemon.create_client().call_for_data("t", json!({}))["items"], json!([1])));
    assert_eq!(upstream.get_requests().len(), 3);
    assert_contains(
        get_error_text(&daemon.create_client().call_tool("t", json!({}))),
        "did not accept the user name and Application Password",
    );
}

#[test]
fn php_messages_are_named_without_their_paths_and_byte_order_marks_are_dropped() {
    let upstream = MockUpstream::start(|request: &RecordedRequest, output: &mut dyn Write| {
        let before = match request.target.rsplit('/').next().unwrap() {
            "html" => "<br />\n<b>Warning</b>:  Undefined key \"a\" in <b>/var/www/x.php</b> on line <b>1</b><br />\n",
            "plain" => "\nDeprecated: Thing in /var/www/x.php on line 1\n",
            _ => "\u{feff}\u{feff}\n",
        };
        write_response(output, 200, JSON, format!(r#"{before}{{"title":"<b>Warning</b>: wet"}}"#))
    });
    let environment =
        create_environment(&upstream, &declare_tool("t", "credential = false\npath = '{kind}'\nparams.kind = {}"));
    assert_contains(environment.run_expect_success(&["call", "t", "kind=bom"]), "wet");
    for kind in ["kind=html", "kind=plain"] {
        let error = environment.run_expect_failure(&["call", "t", kind]);
        assert!(error.contains("PHP warnings") && !error.contains("/var/www"), "{error}");
    }
}

#[test]
fn what_a_visitor_may_not_see_is_not_found_and_other_methods_go_as_post() {
    let upstream =
        MockUpstream::start(|_: &RecordedRequest, output: &mut dyn Write| write_response(output, 401, JSON, "{}"));
    let environment = create_environment(
        &upstream,
        &(declare_tool("visit", "path = 'x'\ncredential = false") + &declare_tool("put", "path = 'x'\nmethod = 'PUT'")),
    );
    assert_contains(environment.run_expect_failure(&["call", "visit"]), "not found");
    environment.run_expect_failure(&["call", "put"]);
    assert_eq!(
        (&*upstream.get_requests()[1].method, &*upstream.get_requests()[1].target),
        ("POST", "/blog/?rest_route=/x&_method=PUT")
    );
}

#[test]
fn built_in_tools_are_selected_by_expose_and_checked_without_contacting_the_site() {
    let upstream = MockUpstream::start(echo_target);
    let tools = create_environment(&upstream, "expose = ['read', 'drafts']").run_expect_success(&["tools"]);
    assert!(tools.contains("search_pages") && tools.contains("edit_post") && tools.contains("undo_change"), "{tools}");
    assert!(!tools.contains("update_posts") && !tools.contains("restore_"), "{tools}");
    for (keys, expected) in [("expose = ['publish']", "add that too"), ("expose = ['all']", "unknown variant")] {
        assert_contains(create_environment(&upstream, keys).run_expect_failure(&["check"]), expected);
    }
    let read_only = format!("[sources.site]\nkind = 'wordpress'\nurl = '{}'\nexpose = ['drafts']", upstream.url);
    assert_contains(TestEnvironment::new(&read_only).run_expect_failure(&["check"]), "writes = true");
    assert!(upstream.get_requests().is_empty());
}

#[test]
fn a_bulk_update_reports_each_id_and_undo_covers_only_what_was_written() {
    let titles = parking_lot::Mutex::new([json!("old"), json!("old")]);
    let upstream = MockUpstream::start(move |request: &RecordedRequest, output: &mut dyn Write| {
        let route = request.target.split(['=', '&']).nth(1).unwrap().trim_start_matches("/wp/v2/");
        let (status, body) = match (&*request.method, route.strip_prefix("posts/")) {
            ("POST", Some("2")) => (403, json!({ "message": "Locked." })),
            (method, Some(id @ ("1" | "2"))) => {
                let (id, mut titles) = (id.parse::<usize>().unwrap(), titles.lock());
                if method == "POST" {
                    titles[id - 1] = serde_json::from_slice::<Value>(request.body.as_ref()).unwrap()["title"].take();
                }
                (200, json!({ "id": id, "status": "draft", "title": { "raw": titles[id - 1] } }))
            }
            _ if route == "types" => (200, json!({ "post": { "rest_base": "posts" } })),
            _ => (200, json!([])),
        };
        write_response(output, status, JSON, body.to_string())
    });
    let environment = create_environment(&upstream, "expose = ['drafts', 'publish']");
    let call_tool = |arguments: &[&str]| -> Value {
        serde_json::from_str(&environment.run_expect_success(&[&["call"], arguments].concat())).unwrap()
    };
    let result = call_tool(&["update_posts", "ids=[1,2]", "title=new"]);
    assert_eq!(result["results"][0], json!({ "id": 1, "status": "draft" }));
    assert_contains(result["results"][1]["error"].as_str().unwrap(), "Locked");
    assert_contains(result["warnings"][0].as_str().unwrap(), "1 of 2");
    let undone = call_tool(&["undo_change", &format!("id={}", result["change_id"].as_str().unwrap())]);
    assert_eq!((undone["results"].as_array().unwrap().len(), &undone["results"][0]["title"]), (1, &json!("old")));
}
