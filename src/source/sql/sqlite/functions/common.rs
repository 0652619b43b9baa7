//! What the SQL functions share.

use std::borrow::Cow;

use rusqlite::{Connection, Error, Result, functions::FunctionFlags, types::ValueRef};

/// Allows a function in generated columns, indexes and views.
pub const PURE_FUNCTION: FunctionFlags =
    FunctionFlags::SQLITE_UTF8.union(FunctionFlags::SQLITE_DETERMINISTIC).union(FunctionFlags::SQLITE_INNOCUOUS);

thread_local! {
    /// An empty database, on which no built-in function is overridden.
    static SCRATCH_CONNECTION: std::cell::OnceCell<Connection> = const { std::cell::OnceCell::new() };
}

pub fn with_scratch_connection<T>(work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    SCRATCH_CONNECTION.with(|cell| match cell.get() {
        Some(connection) => work(connection),
        None => Connection::open_in_memory().and_then(|connection| work(cell.get_or_init(|| connection))),
    })
}

/// Converts `value` as `CAST(value AS TEXT)` does. `None` for NULL.
pub fn convert_to_text(value: ValueRef<'_>) -> Result<Option<Cow<'_, [u8]>>> {
    let text: String = match value {
        ValueRef::Null => return Ok(None),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => return Ok(Some(bytes.into())),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => with_scratch_connection(|connection| {
            connection.prepare_cached("SELECT CAST(? AS TEXT)")?.query_row([number], |row| row.get(0))
        })?,
    };
    Ok(Some(text.into_bytes().into()))
}

pub fn build_error(message: impl Into<String>) -> Error {
    Error::UserFunctionError(message.into().into())
}
