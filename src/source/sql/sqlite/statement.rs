//! Prepares one read-only statement, binds its arguments and reads its rows.

use rusqlite::{
    Batch, Connection, Statement,
    config::DbConfig,
    fallible_iterator::FallibleIterator,
    types::{Value as SqlValue, ValueRef},
};
use serde_json::Value;

use super::{dialect::TOOL_TEXT, error::QueryError};
use crate::source::sql::{
    operation::{READ_ONLY_HINT, UNBOUND_PLACEHOLDER_HINT},
    result::{Cell, Continuation, ResultBuilder, ResultLimits},
};

pub fn prepare_statement<'a>(connection: &'a Connection, sql: &str) -> Result<Statement<'a>, QueryError> {
    let reject = |message: &str| Err(QueryError::Statement(message.into()));
    if sql.contains('\0') {
        return reject("the SQL contains a NUL character");
    }
    // With this enabled, a mistyped "column" silently becomes a string. Older views need it, though.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, !sql.contains('"'))?;
    // `Connection::prepare` recurses once for each further statement.
    let mut statements = Batch::new(connection, sql);
    let Some(statement) = statements.next().map_err(|error| explain_quoted_string(error.into(), sql))? else {
        return reject("the SQL contains no statement");
    };
    if !statement.readonly() || statement.column_count() == 0 {
        return reject(READ_ONLY_HINT);
    }
    match statements.next() {
        Ok(None) => Ok(statement),
        _ => reject("only one statement may run at a time"),
    }
}

/// SQLite has no error code for an unknown column.
fn explain_quoted_string(error: QueryError, sql: &str) -> QueryError {
    let QueryError::Statement(message) = &error else { return error };
    match message.strip_prefix("no such column: \"").and_then(|rest| rest.split_once('"')) {
        Some((name, _)) if !sql.contains(&format!("\"{name}\"")) => QueryError::Statement(format!(
            "a view has the string {name:?} in double quotes, so the query may have none; use `backticks`"
        )),
        _ => error,
    }
}

/// `None` for an integer above `i64::MAX`.
pub fn convert_argument(argument: &Value) -> Option<SqlValue> {
    Some(match argument {
        Value::Null => SqlValue::Null,
        Value::Bool(flag) => SqlValue::Integer((*flag).into()),
        Value::Number(number) if number.is_f64() => SqlValue::Real(number.as_f64()?),
        Value::Number(number) => SqlValue::Integer(number.as_i64()?),
        Value::String(text) => SqlValue::Text(text.clone()),
        // For json_each.
        nested => SqlValue::Text(nested.to_string()),
    })
}

/// Returns the result as JSON.
pub fn run_query(
    connection: &Connection,
    sql: &str,
    values: &[SqlValue],
    limits: ResultLimits,
    continuation: Continuation,
) -> Result<String, QueryError> {
    let mut statement = prepare_statement(connection, sql)?;
    if statement.parameter_count() != values.len() {
        return Err(QueryError::Statement(UNBOUND_PLACEHOLDER_HINT.into()));
    }
    for (index, value) in values.iter().enumerate() {
        statement.raw_bind_parameter(index + 1, value)?;
    }
    // The connection's read transaction fixes the schema, so the columns cannot change in the first step.
    let column_names: Vec<_> = statement.column_names().collect();
    let mut result =
        ResultBuilder::new(&column_names, limits).map_err(|error| QueryError::Statement(error.to_string()))?;
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        if !result.push_row(|index| row.get_ref(index).map(convert_cell))? {
            break;
        }
    }
    Ok(result.finish(continuation, &TOOL_TEXT))
}

fn convert_cell(value: ValueRef) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Real(number) => Cell::Real(number),
        ValueRef::Text(bytes) => Cell::Text(bytes.into()),
        ValueRef::Blob(bytes) => Cell::Blob(bytes.into()),
    }
}
