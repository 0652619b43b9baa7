//! A connection that can only read its one file. SQLite itself decides what a statement would do.

use std::{cmp::Ordering, os::unix::ffi::OsStrExt, path::Path, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{
    Batch, Connection, OpenFlags,
    config::DbConfig,
    fallible_iterator::FallibleIterator,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
};

use super::{
    error::{COLLATE_HINT, QueryError},
    functions,
    interrupt::{Interrupt, StopCondition},
    strategy::AccessMode,
};

/// These describe the object that they are given. `database_list` is omitted, since it shows the file's path.
const SCHEMA_PRAGMAS: [&str; 7] =
    ["foreign_key_list", "index_info", "index_list", "index_xinfo", "table_info", "table_list", "table_xinfo"];
/// These read a setting when they are given no value. FTS and R*Tree use some.
const READABLE_PRAGMAS: [&str; 9] = [
    "application_id",
    "collation_list",
    "data_version",
    "encoding",
    "function_list",
    "page_count",
    "page_size",
    "schema_version",
    "user_version",
];
const BUILTIN_COLLATIONS: [&str; 3] = ["BINARY", "NOCASE", "RTRIM"];
const MAX_SMALL_VALUE_BYTES: usize = 128 << 10;
const MAX_PATTERN_BYTES: i32 = 1000;
const STEPS_BETWEEN_CHECKS: i32 = 50;

/// A query first runs with `Small`, and again with `Large` if a value exceeds that limit.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueSize {
    /// Every instruction is short, so the built-in LIKE and GLOB are safe. Only they can use an index.
    Small,
    /// Checks for an interrupt at every opportunity, and limits the cost of LIKE and GLOB.
    Large,
}

pub struct Reader {
    connection: Connection,
    interrupt: Interrupt,
}

impl Reader {
    /// Opens the database file only, and takes no lock.
    pub fn connect(path: &Path, mode: AccessMode) -> rusqlite::Result<Connection> {
        let options = match mode {
            AccessMode::Immutable => "immutable=1",
            AccessMode::SharedWalIndex => "readonly_shm=1",
            AccessMode::PrivateWalIndex => "vfs=unix-none",
        };
        let uri = format!("file:{}?{options}", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Connection::open_with_flags(uri, flags)
    }

    /// Restricts `connection`, loads the schema and starts the read transaction that lasts until it is closed.
    pub fn initialize(
        mut connection: Connection,
        mode: AccessMode,
        value_size: ValueSize,
        max_memory_bytes: usize,
    ) -> Result<Self, QueryError> {
        let interrupt = Interrupt::default();
        let max_value_bytes = (max_memory_bytes / 4).min(i32::MAX as usize);
        connection.busy_timeout(Duration::ZERO)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        // A read-only connection would still run ATTACH and VACUUM INTO.
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LIKE_PATTERN_LENGTH, MAX_PATTERN_BYTES)?;
        functions::register_math(&connection)?;
        functions::register_percentiles(&connection, max_value_bytes)?;
        functions::register_regexp(&connection, &interrupt)?;
        functions::register_cost_limits(&connection, &interrupt, max_value_bytes, value_size == ValueSize::Large)?;
        if mode == AccessMode::PrivateWalIndex {
            // Moves the WAL index to the heap. The `unix-none` VFS takes no lock.
            run_statements(&connection, "PRAGMA locking_mode = EXCLUSIVE")?;
        }
        // Sorting in memory counts against the heap limit, and creates no file.
        let setup = format!(
            "PRAGMA hard_heap_limit = {max_memory_bytes}; PRAGMA temp_store = MEMORY; PRAGMA query_only = 1;
            BEGIN; SELECT 1 FROM sqlite_schema"
        );
        run_statements(&connection, &setup)?;
        register_application_collations(&connection, &interrupt)?;

        let (length_limit, step_count) = match value_size {
            ValueSize::Small => (max_value_bytes.min(MAX_SMALL_VALUE_BYTES), STEPS_BETWEEN_CHECKS),
            ValueSize::Large => (max_value_bytes, 1),
        };
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, length_limit as i32)?;
        let handler_interrupt = interrupt.clone();
        connection.progress_handler(step_count, Some(move || handler_interrupt.should_stop()))?;
        connection.authorizer(Some(authorize_action))?;
        Ok(Self { connection, interrupt })
    }

    pub fn run<T>(
        &self,
        stop_condition: StopCondition,
        query: impl Fn(&Connection) -> Result<T, QueryError>,
    ) -> Result<T, QueryError> {
        self.interrupt.set_condition(stop_condition);
        let outcome = query(&self.connection);
        self.interrupt.reset().map_or(outcome, Err)
    }
}

fn run_statements(connection: &Connection, sql: &str) -> rusqlite::Result<()> {
    let mut statements = Batch::new(connection, sql);
    while let Some(mut statement) = statements.next()? {
        statement.raw_query().next()?;
    }
    Ok(())
}

/// SQLite cannot open an index without its collation, even to count entries. A substitute order would make index
/// searches miss rows, so these placeholders fail the query if they are ever called.
fn register_application_collations(connection: &Connection, interrupt: &Interrupt) -> rusqlite::Result<()> {
    let mut statement = connection.prepare("PRAGMA collation_list")?;
    let names: Vec<String> = statement.query_map([], |row| row.get(1))?.collect::<Result<_, _>>()?;
    for name in names.iter().filter(|name| !contains_name(&BUILTIN_COLLATIONS, name)) {
        let message = format!("only the application defines the collation {name}; {COLLATE_HINT}");
        let interrupt = interrupt.clone();
        connection.create_collation(name.as_str(), move |_, _| {
            interrupt.trigger(|| QueryError::Statement(message.clone()));
            Ordering::Equal
        })?;
    }
    Ok(())
}

/// Denies read-only actions whose effect would outlast the call. A stricter rule would break virtual tables.
fn authorize_action(request: AuthContext) -> Authorization {
    let is_allowed = match request.action {
        AuthAction::Pragma { pragma_name: name, pragma_value: value } => {
            contains_name(&SCHEMA_PRAGMAS, name) || (value.is_none() && contains_name(&READABLE_PRAGMAS, name))
        }
        AuthAction::Attach { .. } | AuthAction::Detach { .. } | AuthAction::Unknown { .. } => false,
        AuthAction::Transaction { .. } | AuthAction::Savepoint { .. } => false,
        AuthAction::Function { function_name } => !contains_name(&["fts3_tokenizer", "load_extension"], function_name),
        _ => true,
    };
    if is_allowed { Authorization::Allow } else { Authorization::Deny }
}

fn contains_name(names: &[&str], name: &str) -> bool {
    names.iter().any(|candidate| candidate.eq_ignore_ascii_case(name))
}
