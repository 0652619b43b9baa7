//! SQL functions and collations.

use std::time::{Duration, Instant};

use super::fixture::*;
use crate::support::*;

#[test]
fn math_regexp_and_percentile_functions_are_available() {
    let (environment, database) = create_environment("");
    let generated_column = "CREATE TABLE g (x, y AS (abs(x))); INSERT INTO g VALUES (2.5); PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = replace(sql, 'abs', 'floor') WHERE name = 'g'";
    database.execute_batch(generated_column).unwrap();
    let daemon = environment.serve_without_auth();
    assert_eq!(query_rows(&daemon.create_client(), "SELECT * FROM g"), json!([{ "x": 2.5, "y": 2.0 }]));
    for (expression, expected) in [
        ("json_array(floor(2.5), ceil(-2.5), trunc(' 7 '), floor('x'), floor('inf'))", json!("[2.0,-2.0,7,null,null]")),
        (
            "json_array(sqrt(16), sqrt(-1), ln(0), log(100), log(2, 8), log(1, 8))",
            json!("[4.0,null,null,2.0,3.0,null]"),
        ),
        ("json_array(pow(2, '10'), mod(7, 4), mod(1, 0), degrees(pi()))", json!("[1024.0,3.0,null,180.0]")),
        (
            "json_array('a1' REGEXP '[0-9]$', '1a' REGEXP '[0-9]$', NULL REGEXP 'a', 12 REGEXP '^12$')",
            json!("[1,0,null,1]"),
        ),
        (
            r"json_array('한 글' REGEXP '\b글', '한글' REGEXP '\b글', 'É' REGEXP '(?i)^é$', '' REGEXP '')",
            json!("[1,0,1,1]"),
        ),
        ("(SELECT median(value) FROM json_each('[9, null, 1, 4, 2]'))", json!(3.0)),
        ("(SELECT median(id) FROM t WHERE 0)", json!(null)),
        ("(SELECT percentile(value, 25) || percentile_disc(value, 0.9) FROM json_each('[0, 10]'))", json!("2.50.0")),
        (
            "(SELECT group_concat(m) FROM (SELECT median(value) OVER (ROWS 2 PRECEDING) m FROM json_each('[5, 1, 9, 2]')))",
            json!("5.0,3.0,5.0,2.0"),
        ),
    ] {
        assert_eq!(
            query_rows(&daemon.create_client(), &format!("SELECT {expression} a"))[0]["a"],
            expected,
            "{expression}"
        );
    }
    for (expression, expected) in
        [("'a' REGEXP '('", "unclosed group"), ("median('x')", "finite numbers"), ("percentile(1, 101)", "0 to 100")]
    {
        assert_contains(query_error(&daemon.create_client(), &format!("SELECT {expression}")), expected);
    }
}

#[test]
fn a_median_stays_within_the_memory_limit() {
    let daemon = create_environment("[limits]\nsql_memory = '8MiB'").0.serve_without_auth();
    assert_contains(
        query_error(&daemon.create_client(), &format!("{INFINITE_CTE} SELECT median(i) FROM n")),
        "more memory",
    );
    assert_eq!(query_rows(&daemon.create_client(), "SELECT median(id) a FROM t"), json!([{ "a": 1.5 }]));
}

#[test]
fn an_application_defined_collation_gives_correct_rows_or_suggests_collate() {
    let (environment, database) = create_environment("");
    database.create_collation("LOCALIZED", |left, right| right.cmp(left)).unwrap();
    let schema =
        "CREATE TABLE c (name TEXT COLLATE LOCALIZED UNIQUE, n); INSERT INTO c VALUES ('b', 2), ('a', 1), ('c', 3);
        CREATE TABLE w (name TEXT COLLATE LOCALIZED PRIMARY KEY) WITHOUT ROWID; INSERT INTO w VALUES ('a')";
    database.execute_batch(schema).unwrap();
    let daemon = environment.serve_without_auth();
    for (sql, expected) in [
        ("SELECT count(*) a FROM c", json!(3)),
        ("SELECT name a FROM w", json!("a")),
        ("SELECT name a FROM c ORDER BY name", json!("c")),
        ("SELECT name a FROM c ORDER BY name COLLATE BINARY", json!("a")),
        ("SELECT n a FROM c WHERE name = 'a' COLLATE BINARY", json!(1)),
    ] {
        assert_eq!(query_rows(&daemon.create_client(), sql)[0]["a"], expected, "{sql}");
    }
    for sql in
        ["SELECT n FROM c WHERE name = 'a'", "SELECT name FROM c NOT INDEXED ORDER BY 1", "SELECT 'a' < 'b' COLLATE X"]
    {
        assert_contains(query_error(&daemon.create_client(), sql), "COLLATE BINARY");
    }
}

#[test]
fn a_slow_function_frees_its_reader_and_the_file_by_the_timeout() {
    let (environment, database) = create_environment("[limits]\ntimeout = '1s'\nsql_readers = 1");
    let daemon = environment.serve_without_auth();
    let (text, pattern) = ("printf('%.*c', 8000000, 'a')", "printf('%.*c', 4000000, 'a') || 'b'");
    let object = format!("({INFINITE_CTE} SELECT json_group_object(i, 1) FROM (SELECT i FROM n LIMIT 100000))");
    for expression in [
        format!("instr({text}, {pattern})"),
        format!("replace({text}, {pattern}, '')"),
        format!("trim({text}, printf('%.*c', 100000, 'b') || 'a')"),
        format!("unhex(printf('%.*c', 8000000, 'z'), {pattern} || 'z')"),
        format!("{text} LIKE '%' || printf('%.*c', 990, 'a') || 'b'"),
        format!("{text} GLOB '*' || printf('%.*c', 990, 'a') || 'b'"),
        format!("{text} REGEXP '(a{{1,100}}){{1,100}}b'"),
        format!("json_patch('{{}}', {object})"),
    ] {
        // One call for each thread, so a function that outlived its call would block the last query.
        for _ in 0..2 {
            daemon.create_client().call_tool("query", json!({ "sql": format!("SELECT length({expression}) FROM t") }));
        }
        let started = Instant::now();
        database.execute_batch("UPDATE t SET name = name || 'x'").unwrap();
        assert_eq!(query_rows(&daemon.create_client(), "SELECT 1 a"), json!([{ "a": 1 }]), "{expression}");
        assert!(started.elapsed() < Duration::from_secs(2), "{expression}");
    }
}

#[test]
fn large_values_can_be_searched_and_like_uses_an_index() {
    let (environment, database) = create_environment("");
    let sql = "CREATE INDEX by_name ON t (name COLLATE NOCASE); CREATE TABLE big AS SELECT hex(zeroblob(500000)) || '한z' body";
    database.execute_batch(sql).unwrap();
    let daemon = environment.serve_without_auth();
    let sql = "SELECT instr(body, 'z') a, length(printf('%s!', body)) b FROM big WHERE body LIKE '%한Z'";
    assert_eq!(query_rows(&daemon.create_client(), sql), json!([{ "a": 1_000_002, "b": 1_000_003 }]));
    assert_eq!(
        query_rows(&daemon.create_client(), "SELECT length(printf('%.*c', 900000, 'a')) a"),
        json!([{ "a": 900_000 }])
    );
    let plan = query_rows(&daemon.create_client(), "EXPLAIN QUERY PLAN SELECT id FROM t WHERE name LIKE 'b%'");
    assert_contains(plan.to_string(), "SEARCH t USING COVERING INDEX by_name");
}
