//! The text of the built-in tools on PostgreSQL, and the queries on its catalog.

use postgres_protocol::Oid;

use crate::source::sql::{
    builtin::ToolText,
    remote::{account::GrantSyntax, address::UrlSyntax, driver::Dialect, placeholders::SqlSyntax},
};

pub const DIALECT: Dialect = Dialect {
    url: UrlSyntax { schemes: &["postgres", "postgresql"], default_port: 5432, default_socket: "/run/postgresql" },
    sql: SqlSyntax::Postgres,
    grants: GrantSyntax {
        identifier_quote: '"',
        create_account: "CREATE ROLE mcpman_reader LOGIN PASSWORD 'CHOOSE_A_PASSWORD';",
        account: "mcpman_reader",
        schema_access: Some("USAGE ON SCHEMA SCHEMA_NAME"),
        all_tables: "SELECT ON ALL TABLES IN SCHEMA SCHEMA_NAME",
        default_schema: Some("public"),
    },
    tool_text: ToolText {
        query: "Run a read-only SQL query on the PostgreSQL database.",
        sql_param: "One statement, such as a SELECT.",
        list_tables: "List tables and views, with columns, keys and comments.",
        table_details: "details",
        offset_clause: "OFFSET",
    },
    build_list_tables_sql,
    table_names_sql: concat!("SELECT schema, relname FROM (", include_str!("readable_tables.sql"), ") t ORDER BY 1, 2"),
    password_table_sql: "SELECT 'pg_authid' WHERE has_column_privilege('pg_catalog.pg_authid', 'rolpassword', 'SELECT')",
};

pub const EXCESS_PRIVILEGES_SQL: &str = include_str!("excess_privileges.sql");

/// The built-in functions that every account may call, and whose effects a read-only transaction does not contain.
const UNSAFE_FUNCTIONS: [&str; 12] = [
    // These signal the account's other sessions.
    "pg_cancel_backend",
    "pg_terminate_backend",
    // These write to disk, even if the transaction is rolled back.
    "pg_logical_emit_message",
    "lo_creat",
    "lo_create",
    "lo_from_bytea",
    // In PostgreSQL 15, this can reset `transaction_read_only`.
    "set_config",
    // These run SQL from a string, which could hide the other names.
    "query_to_xml",
    "query_to_xmlschema",
    "query_to_xml_and_xmlschema",
    "ts_rewrite",
    "ts_stat",
];

/// Also searches literals and comments, so that the result does not depend on agreeing with the server's lexer.
pub fn find_unsafe_function(sql: &str) -> Option<&'static str> {
    // The only other way to spell a name.
    if sql.contains("U&\"") || sql.contains("u&\"") {
        return Some("a U&\"…\" identifier");
    }
    let mut words = sql.split(|character: char| !character.is_ascii_alphabetic() && character != '_');
    words.find_map(|word| UNSAFE_FUNCTIONS.into_iter().find(|name| name.eq_ignore_ascii_case(word)))
}

/// Selects each array type among `type_oids`, with the base type and the delimiter of its elements.
pub fn build_array_types_sql(type_oids: &[Oid]) -> String {
    let type_oids: Vec<_> = type_oids.iter().map(Oid::to_string).collect();
    format!(
        "SELECT a.oid, coalesce(nullif(e.typbasetype, 0), e.oid), e.typdelim FROM pg_catalog.pg_type a
        JOIN pg_catalog.pg_type e ON e.oid = a.typelem AND e.typarray = a.oid WHERE a.oid IN ({})",
        type_oids.join(",")
    )
}

fn build_list_tables_sql(names_only: bool) -> String {
    let details = if names_only { "" } else { concat!(",\n", include_str!("table_details.sql")) };
    format!(
        "SELECT name, CASE WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END AS type {details}
        FROM (
            SELECT t.*, t.oid::regclass::text AS name
            FROM ({}) t, (SELECT coalesce(nullif(:name::text, ''), '*') AS glob) g,
                translate(regexp_replace(glob, '[!%_]', '!\\&', 'g'), '*?', '%_') pattern
            WHERE relname ILIKE pattern ESCAPE '!' OR schema || '.' || relname ILIKE pattern ESCAPE '!'
                OR t.oid::regclass::text = glob
            ORDER BY name OFFSET :offset
        ) t ORDER BY name",
        include_str!("readable_tables.sql")
    )
}
