//! Finds out what an account can read and do.

use anyhow::Result;

use super::{
    account::{TableName, describe_refusal, list_wordpress_secret_tables},
    driver::{Connection, ConnectionSettings, open_connection},
    error::DatabaseError,
};
use crate::protocol::truncate_text;

const MAX_NAME_LIST_BYTES: usize = 300;

pub struct Inspection {
    pub tables: Vec<TableName>,
    /// Names the readable tables that contain credentials, if there are any.
    pub secrets_warning: Option<String>,
    /// The statements that create a reading account.
    pub account_statements: String,
    /// Why `query` refuses the account, if it does. Includes `account_statements`.
    pub refusal: Option<String>,
}

pub async fn inspect_account<C: Connection>(connection: &mut C, database: &str) -> Result<Inspection, DatabaseError> {
    let privileges = connection.list_excess_privileges().await?;
    let rows = connection.fetch_text_rows(C::DIALECT.table_names_sql).await?;
    let tables: Vec<_> =
        rows.into_iter().flat_map(<[String; 2]>::try_from).map(|[schema, name]| TableName { schema, name }).collect();
    let account_statements = C::DIALECT.grants.format_statements(database, &tables, &privileges);
    let refusal = (!privileges.is_empty()).then(|| describe_refusal(&privileges, &account_statements));
    let mut secret_tables = connection.fetch_text_rows(C::DIALECT.password_table_sql).await?.concat();
    secret_tables.extend(list_wordpress_secret_tables(&tables).into_iter().map(String::from));
    let secrets_warning = (!secret_tables.is_empty()).then(|| {
        let names = secret_tables.join(", ").replace(char::is_control, " ");
        format!(
            "`query` can read the password hashes, tokens or keys in {}",
            truncate_text(&names, MAX_NAME_LIST_BYTES)
        )
    });
    Ok(Inspection { tables, secrets_warning, account_statements, refusal })
}

/// For commands. Blocks, and works with or without a runtime on the calling thread.
pub fn inspect_database<C: Connection>(settings: &ConnectionSettings) -> Result<Inspection> {
    let inspect = async {
        let mut connection: C = open_connection(settings).await?;
        let inspection = inspect_account(&mut connection, &settings.address.database);
        let inspection = tokio::time::timeout(settings.limits.timeout.0, inspection).await;
        let inspection = inspection.unwrap_or(Err(DatabaseError::TimedOut))?;
        _ = connection.close().await;
        Ok(inspection)
    };
    let run_to_completion = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let inspection = runtime.block_on(inspect);
        // A DNS lookup may still be running.
        runtime.shutdown_background();
        inspection
    };
    std::thread::scope(|scope| scope.spawn(run_to_completion).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
