//! Valid and invalid configuration files.

use crate::support::*;

const SOURCE: &str = "[sources.api]\nkind = 'http'\nurl = 'https://example.com'\n";

#[test]
fn a_mistake_gives_its_line_and_a_remedy_but_never_a_secret() {
    let with_tool = |keys| format!("{SOURCE}{}", declare_tool("t", keys));
    for (config, expected) in [
        ("[server]\nnmae = 'x'".into(), ":2: unknown key `nmae`, expected one of `name`"),
        ("[limits]\n\ntimeout = 15".into(), ":3: expected a positive duration with its unit"),
        ("[limits]\nrate = '0/min'".into(), ":2: expected a rate such as"),
        ("[limits]\ncalls = 0".into(), ":2: expected an integer from 1"),
        (
            "[server]\nname = '${UNSET}'".into(),
            ":2: the variable UNSET is not set; set it in the environment, or in mcpman.env",
        ),
        (format!("{SOURCE}auth = 'hunter2'"), ":4: this value has the wrong type; expected a table"),
        (format!("{SOURCE}auth = {{ bearer = hunter2 }}"), ":4: "),
        (format!("{SOURCE}auth = {{ bearer = \"hunter2\\nx\" }}"), ":4: the credential contains a line break"),
        (format!("{SOURCE}auth = {{ password = 'hunter2' }}"), ":4: `auth` takes username and password"),
        (format!("{SOURCE}ca_file = 'none.pem'"), ":1: cannot read ca_file"),
        (SOURCE.replace("//", "//a:hunter2@"), ":3: a URL may not contain a user name or password"),
        (
            SOURCE.replace("https", "http"),
            ":3: plain HTTP would expose calls and credentials; use https://, or set `allow_http = true`",
        ),
        (SOURCE.replace("https://", ""), ":3: this must be an absolute URL"),
        (declare_tool("t", "path = 'x'"), ":4: there is no [sources.api]"),
        (with_tool("path = 'x/{id}'"), ":8: `path` names {id}; add `params.id"),
        (with_tool("path = 'x'\nparams.a = { type = 'integer', minimun = 1 }"), ":9: param `a`: unknown key `minimun`"),
        (
            with_tool("path = 'x'\nparams.a = { type = 'int' }"),
            ":9: param `a`: there is no type \"int\"; use string, integer",
        ),
        (
            with_tool("path = 'x'\nparams.a = { minimum = '1' }"),
            ":9: tool `t`: the schema is not valid at `/properties/a/minimum`",
        ),
        (with_tool("path = 'x/:a'\nparams.a = {}"), ":9: param `a`: in `path`, write its name in {braces}"),
        (format!("{SOURCE}auth = {{ bearer = '$KEY' }}"), ":4: write a variable as ${NAME}, with braces"),
        ("[prompts.p]\nparams.id = {}\ntext = 'Read {id}.'".into(), ":3: in `text`, write {id} as {{ id }}"),
        (with_tool("path = 'x'\nparams.a = { type = 'integer', default = 'x' }"), "the default of `a` is not of type"),
        (with_tool("path = 'x'\nparams.host = { in = 'header' }"), ":9: param `host`: a param cannot set that header"),
        (with_tool("path = 'x'\nmethod = 'POST'"), ":5: `t` changes something; set `writes = true` in [sources.api]"),
    ] {
        let error = TestEnvironment::new(&config).run_expect_failure(&["check"]);
        assert_contains(&error, expected);
        assert!(error.contains("mcpman.toml:") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn an_unportable_schema_is_published_as_written_with_a_warning() {
    let environment = TestEnvironment::new(&format!(
        "{SOURCE}{}",
        declare_tool("t", "path = 'x'\nparams.'f[x]' = { type = 'array' }")
    ));
    let output = environment.run(&["check"]);
    assert_eq!((output.code, output.stderr.matches("warning:").count()), (0, 2));
    assert_contains(environment.run_expect_success(&["tools", "--json"]), r#""f[x]":{"type":"array"}"#);
}

#[test]
fn variables_are_interpolated_in_settings_only_and_the_environment_takes_precedence() {
    let upstream = MockUpstream::start(echo_target);
    let config = "[sources.api]\nkind = 'http'\nurl = '${BASE}/v1/'\nauth = { bearer = '${KEY}' }\n";
    let environment =
        TestEnvironment::new(&format!("{config}{}", declare_tool("t", "path = '/x'").replace("A test.", "${KEY}")));
    environment.write("mcpman.env", format!("BASE={}/\nKEY=from-file", upstream.url));
    assert_contains(environment.run_expect_success(&["tools"]), "${KEY}");
    assert_eq!(environment.run_expect_success(&["call", "t"]), r#"{"target":"/v1/x"}"#);
    assert_eq!(upstream.get_last_request().headers["authorization"], "Bearer from-file");
    run(environment.build_command(&["call", "t"]).env("KEY", "a'\"${BASE}"), "");
    assert_eq!(upstream.get_last_request().headers["authorization"], "Bearer a'\"${BASE}");
}

#[test]
fn files_as_people_save_them_give_the_same_result_or_a_clear_message() {
    let upstream = MockUpstream::start(echo_target);
    let source = format!(
        "# 설정\n[sources.api]\nkind = 'http'\nurl = '{}'\nauth = {{ header = 'X-Key', value = '${{KEY}}' }}\n",
        upstream.url
    );
    let config = source + &declare_tool("t", "path = '한 글'");
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
    let (environment, key) = (TestEnvironment::new(""), r"ab $c\d#e");
    for line in [format!("KEY={key}"), format!("export KEY=\"{key}\"  # note"), format!("  KEY = '{key}' ")] {
        for save in [&utf16 as &dyn Fn(&str) -> Vec<u8>, &windows] {
            environment.write("mcpman.toml", save(&config));
            environment.write("mcpman.env", save(&format!("{line}\n\n# 비밀\n")));
            assert_eq!(environment.run_expect_success(&["call", "t"]), r#"{"target":"/%ED%95%9C%20%EA%B8%80"}"#);
            assert_eq!(upstream.get_last_request().headers["x-key"], key);
        }
    }
    for (env, cause) in [
        (&b"\nKEY=a #b"[..], "mcpman.env:2: the # after KEY"),
        (b"KEY='a", "must end at its second '"),
        (b"KEY", "expected NAME=value"),
        (b"KEY=", "the variable KEY is empty"),
        (b"\n#\xc7\xd1", "line 2 is not UTF-8"),
    ] {
        environment.write("mcpman.env", env);
        assert_contains(environment.run_expect_failure(&["check"]), cause);
    }
}

#[test]
fn an_including_file_overrides_included_tables_key_by_key() {
    let upstream = MockUpstream::start(echo_target);
    let environment = TestEnvironment::new(
        r#"include = ["generated/api.toml"]
        sources.api.auth = { bearer = "own-token" }
        tools.get.description = "Overridden."
        tools.get.params.id.maximum = 5
        tools.other.enabled = false"#,
    );
    environment.write("generated/api.toml", build_basic_config(&upstream) + &declare_tool("other", "path = 'x'"));
    assert_eq!(environment.run_expect_success(&["tools"]), "get(id: integer, wait?: integer)\n    Overridden.");
    assert_contains(environment.run_expect_failure(&["call", "get", "id=6"]), "maximum");
    assert_contains(environment.run_expect_failure(&["call", "get", "id=0"]), "minimum");
    environment.run_expect_success(&["call", "get", "id=5"]);
    assert_eq!(upstream.get_last_request().headers["authorization"], "Bearer own-token");
}

#[test]
fn an_error_names_the_file_and_line_that_contain_it() {
    for (main, second, expected) in [
        ("[limits]\nrate = 1", "", "mcpman.toml:3: expected a rate"),
        ("", "\n[limits]\nrate = 1", "b.toml:3: expected a rate"),
        ("tools.t.params.a.maximun = 1", "", "mcpman.toml:2: param `a`: unknown key"),
        ("", "\n[tools.t]\nsource = 'api'", "b.toml:2: an earlier included file also defines [tools.t]"),
        ("", "\n\n\n[limits", "b.toml:4: "),
        ("", "include = ['a.toml']", "b.toml:1: an included file cannot have `include`"),
        ("[tools.gone]\nenabled = false", "", "mcpman.toml:2: there is no built-in or included tool `gone`"),
    ] {
        let environment = TestEnvironment::new(&format!("include = ['a.toml', 'b.toml']\n{main}"));
        environment.write("a.toml", SOURCE.to_owned() + &declare_tool("t", "path = 'x'\nparams.a = {}"));
        environment.write("b.toml", second);
        assert_contains(environment.run_expect_failure(&["check"]), expected);
    }
    let error = TestEnvironment::new("include = ['missing.toml']").run_expect_failure(&["check"]);
    assert_contains(error, "mcpman.toml:1: cannot read the included file");
}

#[test]
fn a_table_without_a_source_adjusts_a_built_in_tool() {
    let source = "[sources.db]\nkind = 'sqlite'\npath = 'data.db'\nexpose = ['query', 'list_tables']\n";
    let adjustments = "[tools.query]\ndescription = 'Sales.'\nrate = '1/h'\n[tools.list_tables]\nenabled = false";
    let environment = TestEnvironment::new(&format!("{source}{adjustments}"));
    rusqlite::Connection::open(environment.path("data.db")).unwrap().execute_batch("CREATE TABLE t (a)").unwrap();
    assert_eq!(environment.run_expect_success(&["tools"]), "query(sql: string)\n    Sales.");
    let daemon = environment.serve_without_auth();
    let run_query = || daemon.create_client().call_tool("query", json!({ "sql": "SELECT 1" }));
    assert_eq!(run_query()["isError"], false);
    assert_contains(get_error_text(&run_query()), "rate limit");

    for (key, expected) in [("confirm = true", "only reads"), ("select = '.'", "`select` does not go with")] {
        environment.write_config(&format!("{source}[tools.query]\n{key}"));
        assert_contains(environment.run_expect_failure(&["check"]), expected);
    }
}
