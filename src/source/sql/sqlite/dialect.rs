//! The text and the SQL of the built-in tools on SQLite.

use crate::source::sql::builtin::ToolText;

pub const TOOL_TEXT: ToolText = ToolText {
    query: "Run a read-only SQL query on the SQLite database.",
    sql_param: "One SQLite statement, such as a SELECT.",
    list_tables: "List the database's tables and views, each with its CREATE statement.",
    table_details: "CREATE statements",
    offset_clause: "LIMIT -1 OFFSET",
};

/// Takes `name` and `offset`. Omits the internal tables of SQLite and of its search indexes.
pub fn build_list_tables_sql(names_only: bool) -> String {
    let columns = if names_only { "name, type" } else { "name, type, sql" };
    format!(
        r"SELECT {columns} FROM sqlite_schema
        WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
        AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')
        AND (coalesce(:name, '') IN ('', name) OR lower(name) GLOB lower(:name))
        ORDER BY name LIMIT -1 OFFSET coalesce(:offset, 0)"
    )
}
