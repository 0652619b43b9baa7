//! Which statements run, and their limits.

use super::fixture::*;
use crate::support::*;

#[test]
fn read_only_statements_return_rows() {
    let daemon = create_environment("").0.serve_without_auth();
    for sql in [
        "WITH x AS (SELECT 1 AS a) SELECT * FROM x",
        "/* first */ -- second\n select 1 a; -- last",
        "SELECT value AS a FROM json_each('[1]')",
        "SELECT count(*) AS a FROM docs WHERE docs MATCH 'hello'",
        "SELECT id AS a FROM boxes WHERE low < 1",
        "SELECT pk AS a FROM pragma_table_info('t') WHERE name = 'id'",
    ] {
        assert_eq!(query_rows(&daemon.create_client(), sql), json!([{ "a": 1 }]), "{sql}");
    }
    assert_eq!(query_rows(&daemon.create_client(), "PRAGMA table_info(t)")[1]["name"], "name");
    let empty_result = daemon.create_client().call_for_data("query", json!({ "sql": "SELECT * FROM t WHERE 0" }));
    assert_eq!(empty_result, json!({ "columns": ["id", "name"], "rows": [], "truncated": false }));
    let tables = daemon.create_client().call_for_data("list_tables", json!({}))["rows"].take();
    assert_eq!(
        tables.as_array().unwrap().iter().map(|table| &table["name"]).collect::<Vec<_>>(),
        ["boxes", "docs", "t", "v"]
    );
    assert_eq!(tables[3]["sql"], "CREATE VIEW v AS SELECT name FROM t");
}

#[test]
fn other_statements_are_rejected_and_no_file_is_created_modified_or_disclosed() {
    let (environment, _database) = create_environment("");
    let (daemon, before) = (environment.serve_without_auth(), std::fs::read(environment.path(DATABASE_PATH)).unwrap());
    let (client, files) = (daemon.create_client(), environment.list_files(""));
    for (sql, reason) in [
        ("WITH x AS (SELECT 1) DELETE FROM t", "read-only"),
        ("DELETE FROM t RETURNING id", "read-only"),
        ("VACUUM INTO 'copy.db'", "read-only"),
        ("ATTACH 'new.db' AS other", "read-only"),
        ("CREATE TEMP TABLE x (a)", "read-only"),
        ("BEGIN", "read-only"),
        ("PRAGMA query_only = 0", "read-only"),
        ("PRAGMA journal_mode = WAL", "read-only"),
        ("PRAGMA database_list", "not authorized"),
        ("SELECT * FROM pragma_database_list", "not authorized"),
        ("SELECT load_extension('x')", "not authorized"),
        ("SELECT 1; DELETE FROM t", "only one statement"),
        (&"SELECT 1;".repeat(11_000), "only one statement"),
        (&format!("SELECT 1 -- {}", "x".repeat(100_000)), "longer than the limit"),
        (
            &format!("WITH w({}) AS (SELECT 1) SELECT *{} FROM w", "a".repeat(9000), ", *".repeat(500)),
            "names are too long",
        ),
        ("SELECT 1\0; DELETE FROM t", "NUL"),
        ("-- nothing", "no statement"),
        ("SELECT \"nmae\" FROM t", "no such column"),
        ("SELEC 1", "syntax error"),
        ("SELECT ?", "placeholders"),
        ("SELECT zeroblob(999999999)", "too big"),
    ] {
        let message = query_error(&client, sql);
        assert!(message.contains(reason) && !message.contains("my db"), "{sql:.50}: {message}");
    }
    assert_eq!((environment.list_files(""), environment.list_files("data")), (files, vec!["my db.db".into()]));
    assert_eq!(std::fs::read(environment.path(DATABASE_PATH)).unwrap(), before);
}

#[test]
fn an_older_view_with_a_double_quoted_string_can_be_read() {
    let (environment, database) = create_environment("");
    database.execute_batch("CREATE VIEW old AS SELECT id FROM t WHERE name = \"b\"").unwrap();
    let daemon = environment.serve_without_auth();
    assert_eq!(query_rows(&daemon.create_client(), "SELECT * FROM `old`"), json!([{ "id": 2 }]));
    assert_contains(query_error(&daemon.create_client(), "SELECT * FROM \"old\""), "use `backticks`");
}

#[test]
fn a_timeout_memory_limit_or_lock_stops_a_query_and_frees_its_reader() {
    let (environment, database) = create_environment("[limits]\ntimeout = '1s'\nsql_readers = 1\nsql_memory = '8MiB'");
    let daemon = environment.serve_without_auth();
    let client = daemon.create_client();
    assert_contains(query_error(&client, &format!("{INFINITE_CTE} SELECT count(*) FROM n")), "was stopped after 1s");
    assert_contains(
        query_error(&client, &format!("{INFINITE_CTE} SELECT zeroblob(99999) || i FROM n ORDER BY 1")),
        "more memory than is allowed",
    );
    database.execute_batch("BEGIN EXCLUSIVE").unwrap();
    assert_contains(query_error(&client, "SELECT * FROM t"), "was stopped after 1s");
    database.execute_batch("COMMIT").unwrap();
    assert_eq!(query_rows(&client, "SELECT count(*) a FROM t"), json!([{ "a": 2 }]));
}

#[test]
fn readers_run_in_parallel_and_a_cancelled_query_stops() {
    let daemon = create_environment("[limits]\ntimeout = '1h'\nsql_readers = 2").0.serve_without_auth();
    let client = daemon.create_client().open_session();
    for _ in 0..3 {
        let params = json!({ "name": "query", "arguments": { "sql": format!("{INFINITE_CTE} SELECT count(*) FROM n") }, "_meta": { "progressToken": 1 } });
        let mut running = client.post_body(build_request(7, "tools/call", params));
        running.read_event();
        assert_eq!(query_rows(&client, "SELECT 1 a"), json!([{ "a": 1 }]));
        client
            .post_body(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 7 } }));
        while running.read_event_text().is_some() {}
    }
}

#[test]
fn declared_sql_binds_its_params_and_is_validated_at_startup() {
    let sql = "sql = 'SELECT id FROM t WHERE name = :name OR id IN (SELECT value FROM json_each(:ids))'\n\
        params.name = { type = 'string' }\nparams.ids = { type = 'array', items = {}, optional = true }";
    let (valid_environment, _database) = create_environment(&declare_tool("find", sql));
    assert_contains(valid_environment.run_expect_success(&["call", "find", "name=한"]), r#""rows":[{"id":1}]"#);
    assert_contains(
        valid_environment.run_expect_success(&["call", "find", "name=' OR 1 --", "ids=[2]"]),
        r#""rows":[{"id":2}]"#,
    );
    for (keys, expected) in [
        ("sql = 'SELECT x FROM nowhere'", ":9: `sql`: no such table: nowhere"),
        ("sql = 'DELETE FROM t'", "read-only"),
        ("sql = 'SELECT :a'", "the placeholder :a, which no param fills"),
        ("sql = 'SELECT 1'\nparams.a = {}", ":10: param `a`: `sql` does not use it"),
        ("sql = 'SELECT 1'\npath = 'x'", "`path` does not go with a SQL source"),
    ] {
        assert_contains(create_environment(&declare_tool("t", keys)).0.run_expect_failure(&["check"]), expected);
    }
    assert_contains(
        create_environment(&declare_tool("query", "sql = 'SELECT 1'")).0.run_expect_failure(&["check"]),
        "has that name already",
    );
}
