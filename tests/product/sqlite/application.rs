//! A database that another process writes.

use std::{
    fs,
    time::{Duration, Instant},
};

use rusqlite::Connection;

use super::fixture::*;
use crate::support::*;

#[test]
fn the_next_query_sees_another_process_write_alter_or_replace_the_file() {
    let (environment, database) = create_environment("");
    database.execute_batch("PRAGMA journal_mode = WAL").unwrap();
    let daemon = environment.serve_without_auth();
    let query_last_row = || query_rows(&daemon.create_client(), "SELECT * FROM t ORDER BY 1 DESC")[0].take();
    assert_eq!(query_last_row(), json!({ "id": 2, "name": "b" }));
    database.execute_batch("ALTER TABLE t ADD size; INSERT INTO t VALUES (3, 'c', 5)").unwrap();
    assert_eq!(query_last_row(), json!({ "id": 3, "name": "c", "size": 5 }));
    database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    Connection::open(environment.path("new.db")).unwrap().execute_batch("CREATE TABLE t AS SELECT 9 id").unwrap();
    std::fs::rename(environment.path("new.db"), environment.path(DATABASE_PATH)).unwrap();
    assert_eq!(query_last_row(), json!({ "id": 9 }));
    Connection::open(environment.path("new.db")).unwrap().execute_batch("CREATE TABLE t AS SELECT 8 id").unwrap();
    std::fs::copy(environment.path("new.db"), environment.path(DATABASE_PATH)).unwrap();
    assert_eq!(query_last_row(), json!({ "id": 8 }));
    std::fs::remove_file(environment.path(DATABASE_PATH)).unwrap();
    assert_eq!(
        query_error(&daemon.create_client(), "SELECT 1"),
        "The database cannot be opened. The server's operator must fix this."
    );
}

/// Connects, runs `sql` and disconnects, as a PHP request does. With no busy timeout, any lock fails the write.
fn run_request(environment: &TestEnvironment, path: &str, sql: &str) {
    let connection = Connection::open(environment.path(path)).unwrap();
    connection.busy_timeout(Duration::ZERO).unwrap();
    connection.execute_batch(sql).unwrap();
}

fn create_wal_environment() -> TestEnvironment {
    let (environment, database) = create_environment(&declare_tool("count", "sql = 'SELECT count(*) n FROM t'"));
    database.execute_batch("PRAGMA journal_mode = WAL").unwrap();
    environment
}

/// Runs `action` while the daemon executes `sql`, and returns the query's result.
fn run_during_query(daemon: &Daemon, sql: &str, action: impl FnOnce()) -> Value {
    let params = json!({ "name": "query", "arguments": { "sql": sql }, "_meta": { "progressToken": 1 } });
    let mut response = daemon.create_client().open_session().post_body(build_request(7, "tools/call", params));
    assert_eq!(response.read_event()["method"], "notifications/progress");
    action();
    std::iter::repeat_with(|| response.read_event()).find(|message| message["id"] == 7).unwrap()["result"].take()
}

#[test]
fn no_command_creates_a_file_beside_an_idle_wal_database() {
    let environment = create_wal_environment();
    for arguments in [&["check"][..], &["init", "sqlite", DATABASE_PATH], &["call", "count"], &["call", "list_tables"]]
    {
        environment.run_expect_success(arguments);
        assert_eq!(environment.list_files("data"), ["my db.db"], "{arguments:?}");
    }
    let daemon = environment.serve_without_auth();
    assert_eq!(query_rows(&daemon.create_client(), "SELECT count(*) n FROM t"), json!([{ "n": 2 }]));
    assert_eq!(environment.list_files("data"), ["my db.db"]);
}

#[test]
fn after_a_query_the_application_checkpoints_so_a_copy_and_a_replacement_are_complete() {
    let environment = create_wal_environment();
    let daemon = environment.serve_without_auth();
    let application = Connection::open(environment.path(DATABASE_PATH)).unwrap();
    application.execute_batch("INSERT INTO t VALUES (3, 'c')").unwrap();
    assert_eq!(query_rows(&daemon.create_client(), "SELECT max(id) id FROM t"), json!([{ "id": 3 }]));
    application.execute_batch("INSERT INTO t VALUES (4, 'd')").unwrap();
    drop(application);

    fs::copy(environment.path(DATABASE_PATH), environment.path("backup.db")).unwrap();
    let backup = Connection::open(environment.path("backup.db")).unwrap();
    assert_eq!(backup.query_row("SELECT max(id) FROM t", [], |row| row.get(0)), Ok(4));
    run_request(&environment, "new.db", "PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 9 id");
    fs::rename(environment.path("new.db"), environment.path(DATABASE_PATH)).unwrap();
    assert_eq!(query_rows(&daemon.create_client(), "SELECT * FROM t"), json!([{ "id": 9 }]));
    assert_eq!(environment.list_files("data"), ["my db.db"]);
}

#[test]
fn a_checkpoint_during_a_query_succeeds_and_the_rows_are_from_one_commit() {
    let environment = create_wal_environment();
    run_request(&environment, DATABASE_PATH, "CREATE TABLE u AS SELECT id FROM t");
    // Infinite in the first commit's snapshot, so only a restart on the next commit returns rows.
    let sql = format!(
        "{INFINITE_CTE} SELECT (SELECT count(*) FROM t) t, count(*) n, (SELECT count(*) FROM u) u
        FROM (SELECT i FROM n LIMIT (SELECT iif(count(*) = 2, -1, 1) FROM t))"
    );
    let result = run_during_query(&environment.serve_without_auth(), &sql, || {
        run_request(
            &environment,
            DATABASE_PATH,
            "BEGIN; INSERT INTO t VALUES (3, 'c'); INSERT INTO u VALUES (3); COMMIT",
        );
        assert_eq!(environment.list_files("data"), ["my db.db"]);
    });
    assert_eq!(result["structuredContent"]["rows"], json!([{ "t": 3, "n": 1, "u": 3 }]), "{result}");
}

#[test]
fn a_long_query_yields_to_a_writer_with_a_rollback_journal() {
    let (environment, _) = create_environment("");
    let sql = format!("{INFINITE_CTE} SELECT count(*) FROM t CROSS JOIN n");
    let started = Instant::now();
    let result = run_during_query(&environment.serve_without_auth(), &sql, || {
        run_request(&environment, DATABASE_PATH, "INSERT INTO t VALUES (3, 'c')");
    });
    assert_contains(get_error_text(&result), "yielded to an application that is writing");
    assert!(started.elapsed() < Duration::from_secs(15));
}

#[test]
fn a_wal_left_by_a_crash_is_read_with_or_without_its_index_and_is_not_modified() {
    let source = create_wal_environment();
    let application = Connection::open(source.path(DATABASE_PATH)).unwrap();
    application.execute_batch("INSERT INTO t VALUES (3, 'c')").unwrap();
    for suffixes in [&["", "-shm", "-wal"][..], &["", "-wal"]] {
        let environment = TestEnvironment::new(SOURCE_CONFIG);
        let paths: Vec<_> = suffixes.iter().map(|suffix| format!("{DATABASE_PATH}{suffix}")).collect();
        paths.iter().for_each(|path| environment.write(path, fs::read(source.path(path)).unwrap()));
        assert_contains(
            environment.run_expect_success(&["call", "query", "sql=SELECT max(id) id FROM t"]),
            r#"{"id":3}"#,
        );
        assert_eq!(environment.list_files("data").len(), paths.len());
        assert!(
            paths.iter().all(|path| fs::read(environment.path(path)).unwrap() == fs::read(source.path(path)).unwrap())
        );
    }
}

#[test]
fn a_replacement_is_not_combined_with_the_previous_wal() {
    for journal_mode in ["WAL", "DELETE"] {
        let environment = create_wal_environment();
        let (daemon, application) =
            (environment.serve_without_auth(), Connection::open(environment.path(DATABASE_PATH)).unwrap());
        application.execute_batch("INSERT INTO t VALUES (3, 'old')").unwrap();
        query_rows(&daemon.create_client(), "SELECT * FROM t");
        run_request(
            &environment,
            "new.db",
            &format!("PRAGMA journal_mode = {journal_mode}; CREATE TABLE t (id, name)"),
        );
        fs::rename(environment.path("new.db"), environment.path(DATABASE_PATH)).unwrap();
        assert_contains(query_error(&daemon.create_client(), "SELECT * FROM t"), "operator must fix");
        daemon.wait_for_log("-wal file of the previous database");
    }
}

#[test]
fn an_interrupted_transaction_is_never_read() {
    let (source, application) = create_environment("");
    let sql = format!(
        "PRAGMA cache_size = 1; BEGIN; UPDATE t SET name = 'uncommitted';
        INSERT INTO t (name) {INFINITE_CTE} SELECT zeroblob(5000) FROM n LIMIT 100"
    );
    application.execute_batch(&sql).unwrap();
    let environment = TestEnvironment::new(SOURCE_CONFIG);
    for path in [DATABASE_PATH.to_owned(), format!("{DATABASE_PATH}-journal")] {
        environment.write(&path, fs::read(source.path(&path)).unwrap());
    }
    assert_contains(environment.run_expect_failure(&["call", "list_tables"]), "interrupted transaction");
}

#[test]
fn a_symbolic_link_leads_to_the_wal_beside_its_target() {
    let environment = create_wal_environment();
    let application = Connection::open(environment.path(DATABASE_PATH)).unwrap();
    application.execute_batch("INSERT INTO t VALUES (3, 'c')").unwrap();
    std::os::unix::fs::symlink(DATABASE_PATH, environment.path("link?%41#.db")).unwrap();
    environment.write_config(&SOURCE_CONFIG.replace(DATABASE_PATH, "link?%41#.db"));
    assert_contains(environment.run_expect_success(&["call", "query", "sql=SELECT max(id) id FROM t"]), r#"{"id":3}"#);
}
