//! The text of the built-in tools on MySQL and MariaDB, and the queries on their catalog.

use crate::source::sql::{
    builtin::ToolText,
    remote::{account::GrantSyntax, address::UrlSyntax, driver::Dialect, placeholders::SqlSyntax},
};

pub const DIALECT: Dialect = Dialect {
    url: UrlSyntax {
        schemes: &["mysql", "mariadb", "mysql2"],
        default_port: 3306,
        default_socket: "/run/mysqld/mysqld.sock",
    },
    sql: SqlSyntax::Mysql,
    grants: GrantSyntax {
        identifier_quote: '`',
        create_account: "CREATE USER mcpman_reader@localhost IDENTIFIED BY 'CHOOSE_A_PASSWORD';",
        account: "mcpman_reader@localhost",
        schema_access: None,
        all_tables: "SELECT ON SCHEMA_NAME.*",
        default_schema: None,
    },
    tool_text: ToolText {
        query: "Run a read-only SQL query on the MySQL or MariaDB database.",
        sql_param: "One statement, such as a SELECT. NOW() is in UTC.",
        list_tables: "List tables and views, with columns, keys and comments.",
        table_details: "details",
        offset_clause: "LIMIT n OFFSET",
    },
    build_list_tables_sql,
    table_names_sql: concat!(
        "SELECT TABLE_SCHEMA, TABLE_NAME FROM (",
        include_str!("readable_tables.sql"),
        ") t ORDER BY 1, 2"
    ),
    password_table_sql: "SELECT CONCAT('mysql.', TABLE_NAME) FROM information_schema.TABLES \
                         WHERE TABLE_SCHEMA = 'mysql' AND TABLE_NAME IN ('user', 'global_priv')",
};

/// The glob `:name` as a pattern for LIKE.
const NAME_PATTERN: &str = "REPLACE(REPLACE(REPLACE(REPLACE(REPLACE(LOWER(COALESCE(NULLIF(:name, ''), '*')), \
                            '!', '!!'), '%', '!%'), '_', '!_'), '*', '%'), '?', '_') ESCAPE '!'";

fn build_list_tables_sql(names_only: bool) -> String {
    let (detail_columns, detail_rows) = match names_only {
        true => ("", ""),
        false => (
            ", MAX(column_list) AS `columns`, MAX(key_list) AS `keys`, MAX(table_comment) AS comment",
            include_str!("table_details.sql"),
        ),
    };
    let [matches_name, matches_qualified_name] = ["TABLE_NAME", "CONCAT(TABLE_SCHEMA, '.', TABLE_NAME)"]
        .map(|name| format!("LOWER(CONVERT({name} USING utf8mb4)) COLLATE utf8mb4_bin LIKE {NAME_PATTERN}"));
    // OFFSET takes neither NULL nor an expression, and needs a LIMIT, which would override `sql_select_limit`.
    let sql = format!(
        "SELECT MAX(table_path) AS name, MAX(table_kind) AS type {detail_columns} FROM (
            SELECT id, ROW_NUMBER() OVER (ORDER BY table_path, id) AS position, table_path, table_kind, table_comment,
                NULL AS column_list, NULL AS key_list
            FROM ({} AND MATCHES_GLOB) t {detail_rows}
        ) parts GROUP BY id HAVING MAX(position) > COALESCE(:offset, 0) ORDER BY MAX(position)",
        include_str!("readable_tables.sql"),
    );
    // MariaDB opens every table that a catalog query's own WHERE does not exclude.
    sql.replace("MATCHES_GLOB", &format!("({matches_name} OR {matches_qualified_name})"))
}
