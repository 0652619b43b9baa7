//! One session. Statements are prepared, so the server accepts only one at a time, and describes it before it runs.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use mysql_async::{
    BinaryProtocol, Column, Conn, OptsBuilder, QueryResult, Row, SslOpts, Value as SqlValue, prelude::Queryable,
};
use mysql_common::named_params::ParsedNamedParams;
use secrecy::ExposeSecret;

use super::{
    dialect::DIALECT,
    grants::parse_excess_privileges,
    values::{convert_argument, convert_value},
};
use crate::source::sql::{
    operation::{READ_ONLY_HINT, UNBOUND_PLACEHOLDER_HINT},
    remote::{
        account::ExcessPrivilege,
        address::Endpoint,
        driver::{Connection, ConnectionSettings, Dialect, Statement},
        error::DatabaseError,
        placeholders::rewrite_placeholders,
    },
    result::{ResultBuilder, ResultLimits, ServerWarning},
};

/// The statements that return rows, but whose columns the server may not know until they run.
const UNDESCRIBED_KEYWORDS: [&str; 4] = ["SHOW", "EXPLAIN", "DESCRIBE", "DESC"];
/// The column names of `SHOW GRANTS` and `SHOW CREATE USER`, which contain the hash of the account's password.
const PASSWORD_COLUMN_PREFIXES: [&str; 2] = ["Grants for ", "CREATE USER for "];
/// The columns of statements such as `CHECK TABLE`, which MariaDB lets a reader run, and which writes to a MyISAM file.
const MAINTENANCE_COLUMNS: [&str; 4] = ["Table", "Op", "Msg_type", "Msg_text"];
/// Each is only prepared, in the source's database, which has no such table.
const PRIVILEGE_PROBES: [(&str, &str); 3] = [
    ("INSERT", "INSERT INTO `mcpman privilege check` VALUES ()"),
    ("UPDATE", "UPDATE `mcpman privilege check` SET a = 1"),
    ("DELETE", "DELETE FROM `mcpman privilege check`"),
];
/// ER_CUT_VALUE_GROUP_CONCAT, ER_WARN_ALLOWED_PACKET_OVERFLOWED and MariaDB's ER_QUERY_RESULT_INCOMPLETE.
const TRUNCATION_CODES: [&str; 3] = ["1260", "1301", "1931"];
const ER_NO_SUCH_THREAD: u16 = 1094;
const ER_NO_SUCH_TABLE: u16 = 1146;

pub struct MysqlConnection {
    driver: Conn,
    is_mariadb: bool,
    /// The probes run once, since a server may log each one that it denies.
    has_passed_probes: bool,
}

impl MysqlConnection {
    async fn fetch_first_column(&mut self, sql: &str) -> Result<Vec<String>, DatabaseError> {
        Ok(self.fetch_text_rows(sql).await?.into_iter().filter_map(|row| row.into_iter().next()).collect())
    }

    /// MariaDB shows the grants of the active role only, and activates one at a time.
    async fn list_mariadb_grants(&mut self) -> Result<Vec<String>, DatabaseError> {
        let format_set_role = |name: &str| match name {
            "" => "SET ROLE NONE".into(),
            _ => format!("SET ROLE `{}`", name.replace('`', "``")),
        };
        let mut grants = self.fetch_first_column("SHOW GRANTS").await?;
        // The roles that are granted to these roles come with them.
        let sql = "SELECT ROLE_NAME, CURRENT_ROLE() FROM information_schema.APPLICABLE_ROLES \
                   WHERE GRANTEE IN (CURRENT_USER(), 'PUBLIC') AND ROLE_NAME <> 'PUBLIC' LIMIT 1000000";
        for [role, initial_role] in self.fetch_text_rows(sql).await?.into_iter().flat_map(<[String; 2]>::try_from) {
            self.driver.query_drop(format_set_role(&role)).await?;
            grants.extend(self.fetch_first_column("SHOW GRANTS").await?);
            self.driver.query_drop(format_set_role(&initial_role)).await?;
        }
        Ok(grants)
    }

    async fn list_mysql_grants(&mut self) -> Result<Vec<String>, DatabaseError> {
        // CURRENT_ROLE() quotes the names.
        let initial_roles = self.fetch_first_column("SELECT CURRENT_ROLE()").await?.concat();
        self.driver.query_drop("SET ROLE ALL").await?;
        let grants = self.fetch_first_column("SHOW GRANTS").await?;
        self.driver.query_drop(format!("SET ROLE {initial_roles}")).await?;
        Ok(grants)
    }

    /// A session also gets the database privileges of `USER@'%'` and of the anonymous user, which `SHOW GRANTS` omits.
    async fn probe_inherited_privileges(&mut self) -> Result<Vec<ExcessPrivilege>, DatabaseError> {
        let mut privileges = Vec::new();
        for (privilege, sql) in PRIVILEGE_PROBES {
            match self.driver.prep(sql).await {
                // The server checks the privilege first.
                Err(mysql_async::Error::Server(error)) if error.code != ER_NO_SUCH_TABLE => {}
                Ok(_) | Err(mysql_async::Error::Server(_)) => privileges.push(privilege),
                Err(error) => return Err(error.into()),
            }
        }
        self.has_passed_probes = privileges.is_empty();
        Ok(Vec::from_iter((!privileges.is_empty()).then(|| ExcessPrivilege {
            privilege: privileges.join(", "),
            object: "the database".into(),
            grantee: "through a grant to its name on another host or to the anonymous user, it".into(),
        })))
    }

    /// The server reports only as a warning that it cut a result, or replaced a value that it could not convert.
    async fn fetch_warning(&mut self) -> Result<Option<ServerWarning>, DatabaseError> {
        if self.driver.get_warnings() == 0 {
            return Ok(None);
        }
        let rows = self.fetch_text_rows("SHOW WARNINGS LIMIT 100").await?.into_iter().flat_map(<[String; 3]>::try_from);
        let warnings = rows
            .filter(|[level, ..]| level != "Note")
            .map(|[_, code, message]| ServerWarning { message, is_truncation: TRUNCATION_CODES.contains(&&*code) });
        Ok(warnings.min_by_key(|warning| !warning.is_truncation))
    }
}

impl Connection for MysqlConnection {
    const DIALECT: &'static Dialect = &DIALECT;

    async fn connect(settings: &ConnectionSettings) -> Result<Self, DatabaseError> {
        let mut connection =
            Self { driver: connect_driver(settings).await?, is_mariadb: false, has_passed_probes: false };
        let version = connection.fetch_first_column("SELECT @@version").await?.concat();
        connection.is_mariadb = version.contains("MariaDB");
        Ok(connection)
    }

    async fn fetch_text_rows(&mut self, sql: &str) -> Result<Vec<Vec<String>>, DatabaseError> {
        let convert_to_text = |value| match value {
            SqlValue::Bytes(bytes) => String::from_utf8_lossy(&bytes).into(),
            _ => String::new(),
        };
        let rows: Vec<Row> = self.driver.query(sql).await?;
        Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(convert_to_text).collect()).collect())
    }

    async fn list_excess_privileges(&mut self) -> Result<Vec<ExcessPrivilege>, DatabaseError> {
        let grants = if self.is_mariadb { self.list_mariadb_grants().await? } else { self.list_mysql_grants().await? };
        let grants: indexmap::IndexSet<_> = grants.into_iter().collect();
        let privileges: Vec<_> = grants.iter().filter_map(|line| parse_excess_privileges(line)).collect();
        if privileges.is_empty() && !self.has_passed_probes {
            self.probe_inherited_privileges().await
        } else {
            Ok(privileges)
        }
    }

    async fn begin_transaction(&mut self, timeout: Duration, limits: ResultLimits) -> Result<(), DatabaseError> {
        let timeout_setting = match self.is_mariadb {
            true => format!("max_statement_time = {:.3}", timeout.as_secs_f64()),
            false => format!("max_execution_time = {}", timeout.as_millis()),
        };
        // One more row shows whether the result is truncated. MySQL would silently cut GROUP_CONCAT at 1024 bytes.
        // The session is read-only too, since some statements end a transaction before they run.
        let sql = format!(
            "SET NAMES utf8mb4, time_zone = '+00:00', {timeout_setting}, sql_select_limit = {}, \
             group_concat_max_len = {}; SET SESSION TRANSACTION READ ONLY; START TRANSACTION READ ONLY",
            limits.max_row_count + 1,
            limits.max_bytes.max(1 << 20),
        );
        Ok(self.driver.query_drop(sql).await?)
    }

    async fn run_statement(&mut self, statement: &Statement<'_>) -> Result<ResultBuilder, DatabaseError> {
        reject_named_placeholders(statement.sql)?;
        let prepared = self.driver.prep(statement.sql).await?;
        if !is_query(statement.sql, &prepared.columns()) {
            return Err(DatabaseError::Statement(READ_ONLY_HINT.into()));
        }
        if usize::from(prepared.num_params()) != statement.values.len() {
            return Err(DatabaseError::Statement(UNBOUND_PLACEHOLDER_HINT.into()));
        }
        let values: Vec<_> = statement.values.iter().map(|value| convert_argument(value)).collect();
        let mut rows = self.driver.exec_iter(&prepared, values).await?;
        let columns = rows.columns().unwrap_or_default();
        let mut result = create_result(&columns, statement.limits)?;
        loop {
            let row = match rows.next().await.map_err(DatabaseError::from) {
                Ok(Some(row)) => row,
                Ok(None) => break,
                Err(DatabaseError::MessageTooLarge) => return Ok(result.omit_remaining_rows()),
                Err(error) => return Err(error),
            };
            if !result.push_row(|index| Ok::<_, DatabaseError>(convert_value(&row[index], &columns[index])))? {
                return Ok(result);
            }
        }
        result.server_warning = self.fetch_warning().await?;
        Ok(result)
    }

    async fn discard_rows(&mut self) -> Result<(), DatabaseError> {
        // The driver has closed its socket after an oversized row, and the statement may still be running.
        if self.driver.is_disconnected() {
            return Err(DatabaseError::MessageTooLarge);
        }
        Ok(QueryResult::<BinaryProtocol>::new(&mut self.driver).drop_result().await?)
    }

    async fn reset_session(&mut self) -> Result<(), DatabaseError> {
        let is_reset = self.driver.reset().await?;
        is_reset.then_some(()).ok_or_else(|| DatabaseError::ConnectionLost("the server cannot reset a session".into()))
    }

    async fn abort(self, settings: &ConnectionSettings) -> Result<(), DatabaseError> {
        let connection_id = self.driver.id();
        // Dropping the driver would read the remaining rows in the background. After this it only closes its socket.
        _ = self.driver.disconnect().now_or_never();
        let mut driver = connect_driver(settings).await?;
        match driver.query_drop(format!("KILL CONNECTION {connection_id}")).await {
            Err(mysql_async::Error::Server(error)) if error.code == ER_NO_SUCH_THREAD => {}
            result => result?,
        }
        Ok(driver.disconnect().await?)
    }

    async fn close(self) -> Result<(), DatabaseError> {
        Ok(self.driver.disconnect().await?)
    }
}

async fn connect_driver(settings: &ConnectionSettings) -> Result<Conn, DatabaseError> {
    let address = &settings.address;
    let options = OptsBuilder::default()
        .user(Some(&address.user))
        .pass(address.password.as_ref().map(|password| password.expose_secret()))
        .db_name(Some(&address.database))
        // Otherwise the driver reconnects to a socket path that the server names.
        .prefer_socket(false)
        // `reset_session` deallocates every statement.
        .stmt_cache_size(0)
        .max_allowed_packet(Some(settings.get_max_row_bytes()));
    let options = match &address.endpoint {
        Endpoint::Socket(path) => options.socket(Some(path.to_string_lossy())),
        Endpoint::Tcp { host, uses_tls } => {
            let roots = settings.root_certificates.iter().map(|root| root.to_vec().into()).collect();
            let tls = SslOpts::default().with_disable_built_in_roots(true).with_root_certs(roots);
            options.ip_or_hostname(host).tcp_port(address.port).ssl_opts(uses_tls.then_some(tls))
        }
    };
    // The driver panics on MariaDB's ed25519 and parsec methods, unless it is built with their cryptography.
    match AssertUnwindSafe(Conn::new(options)).catch_unwind().await {
        Ok(driver) => Ok(driver?),
        Err(_) => Err(DatabaseError::ConnectFailed(
            "the account's authentication method is not supported; use mysql_native_password, caching_sha2_password \
             or unix_socket"
                .into(),
        )),
    }
}

/// The driver overlooks a quote directly after `-` or `/`, and then mistakes a quoted `:name` for a placeholder.
fn reject_named_placeholders(sql: &str) -> Result<(), DatabaseError> {
    if ParsedNamedParams::parse(sql.as_bytes()).is_ok_and(|parsed| parsed.params().is_empty()) {
        return Ok(());
    }
    let has_named_placeholder = rewrite_placeholders(sql, DIALECT.sql).1.iter().any(|name| name.starts_with(':'));
    Err(DatabaseError::Statement(match has_named_placeholder {
        true => UNBOUND_PLACEHOLDER_HINT.into(),
        false => "a quoted colon would be misread; put a space after each - and / operator, and remove comments".into(),
    }))
}

/// `columns` are the server's description of `sql`, so comments and spelling cannot disguise a statement.
fn is_query(sql: &str, columns: &[Column]) -> bool {
    if columns.is_empty() {
        let keyword = sql.split_ascii_whitespace().next().unwrap_or_default();
        return UNDESCRIBED_KEYWORDS.iter().any(|known| known.eq_ignore_ascii_case(keyword));
    }
    !columns.iter().map(Column::name_str).eq(MAINTENANCE_COLUMNS)
}

fn create_result(columns: &[Column], limits: ResultLimits) -> Result<ResultBuilder, DatabaseError> {
    let names: Vec<_> = columns.iter().map(Column::name_str).collect();
    if let [name] = names.as_slice()
        && PASSWORD_COLUMN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    {
        return Err(DatabaseError::Statement("its result would contain the hash of a password".into()));
    }
    Ok(ResultBuilder::new(&Vec::from_iter(names.iter().map(|name| &**name)), limits)?)
}
