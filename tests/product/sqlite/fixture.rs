//! A sample database, and helpers to query it.

use rusqlite::Connection;

use crate::support::*;

pub const SOURCE_CONFIG: &str =
    "[sources.api]\nkind = 'sqlite'\npath = 'data/my db.db'\nexpose = ['query', 'list_tables']\n";
pub const DATABASE_PATH: &str = "data/my db.db";
pub const INFINITE_CTE: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

pub fn create_environment(extra_config: &str) -> (TestEnvironment, Connection) {
    let environment = TestEnvironment::new(&format!("{SOURCE_CONFIG}{extra_config}"));
    environment.write(DATABASE_PATH, "");
    let database = Connection::open(environment.path(DATABASE_PATH)).unwrap();
    let schema =
        "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT); INSERT INTO t (name) VALUES ('한'), ('b');
        CREATE VIEW v AS SELECT name FROM t;
        CREATE VIRTUAL TABLE docs USING fts5(body); INSERT INTO docs VALUES ('hello world');
        CREATE VIRTUAL TABLE boxes USING rtree(id, low, high); INSERT INTO boxes VALUES (1, 0, 2);";
    database.execute_batch(schema).unwrap();
    (environment, database)
}

pub fn query_rows(client: &Client, sql: &str) -> Value {
    client.call_for_data("query", json!({ "sql": sql }))["rows"].take()
}

pub fn query_error(client: &Client, sql: &str) -> String {
    get_error_text(&client.call_tool("query", json!({ "sql": sql }))).into()
}
