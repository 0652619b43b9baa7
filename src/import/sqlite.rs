//! A database: the two built-in tools, and an example of a declared tool.

use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension};
use serde_json::json;

use super::{
    generated_config::GeneratedConfig,
    writer::{TomlWriter, escape_variables},
};
use crate::{
    config::limits::Limits,
    source::sql::sqlite::{Database, parse_path},
};

pub fn generate_config(file: &Path) -> Result<GeneratedConfig> {
    // An absolute path keeps the configuration valid in any directory.
    let path = std::path::absolute(parse_path(file)?).context("invalid database path")?;
    let keyed_table = Database::new(&path, Limits::default().sql_memory.0)
        .inspect(find_keyed_table)?
        .with_context(|| format!("cannot read the schema of {}", path.display()))?;

    let mut config = GeneratedConfig::default();
    config.write_server_table(&path.file_stem().unwrap_or_default().to_string_lossy());
    let path = escape_variables(path.to_str().context("the database's path must be UTF-8")?);
    config.settings.write_table_header(&["sources", "db"]);
    config.settings.write_keys(json!({ "kind": "sqlite", "path": path }));
    config.settings.write_comment("`query` can read every table. To offer less, remove it and declare tools.");
    config.settings.write_key("expose", json!(["query", "list_tables"]));
    if let Some((table, key, is_integer)) = keyed_table {
        let quote_identifier = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        let mut example = TomlWriter::default();
        example.write_table_header(&["tools", "get_row"]);
        example.write_keys(json!({
            "description": format!("One row of {table}."),
            "source": "db",
            "sql": format!("SELECT * FROM {} WHERE {} = :key", quote_identifier(&table), quote_identifier(&key)),
        }));
        example.write_dotted_key(&["params", "key"], &json!({ "type": if is_integer { "integer" } else { "string" } }));
        config.tools.write_commented_out(&example);
    }
    Ok(config)
}

/// Returns the first table with a single-column primary key, that column, and whether its type is an integer.
fn find_keyed_table(connection: &Connection) -> rusqlite::Result<Option<(String, String, bool)>> {
    let sql = "SELECT t.name, c.name, c.type LIKE '%INT%' FROM sqlite_schema t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.rootpage > 0 AND c.pk > 0 GROUP BY t.rowid HAVING count(*) = 1 LIMIT 1";
    connection.query_row(sql, [], |row| row.try_into()).optional()
}
