//! A PostgreSQL or MySQL database: the two built-in tools, and a report of what the account can read.

use anyhow::{Context, Result};
use serde_json::json;

use super::{generated_config::GeneratedConfig, writer::sanitize_line};
use crate::{
    config::{get_environment_variable, limits::Limits},
    source::sql::{
        mysql::MysqlConnection,
        postgres::PostgresConnection,
        remote::{
            Inspection,
            address::DatabaseAddress,
            driver::{Connection, ConnectionSettings},
            inspect_database,
        },
    },
};

const URL_VARIABLE: &str = "DATABASE_URL";

pub fn generate_postgres_config() -> Result<GeneratedConfig> {
    generate_config::<PostgresConnection>()
}

pub fn generate_mysql_config() -> Result<GeneratedConfig> {
    generate_config::<MysqlConnection>()
}

fn generate_config<C: Connection>() -> Result<GeneratedConfig> {
    let kind = C::DIALECT.url.schemes[0];
    let url = get_environment_variable(URL_VARIABLE)
        .with_context(|| format!("set {URL_VARIABLE} to a URL such as {kind}://USER:PASSWORD@localhost/DATABASE"))?;
    let address = DatabaseAddress::parse(&url, &C::DIALECT.url).context(URL_VARIABLE)?;
    let settings = ConnectionSettings::new(address, &Limits::default())?;
    let inspection = inspect_database::<C>(&settings)?;

    let mut config = GeneratedConfig::default();
    config.write_server_table(&settings.address.database);
    config.settings.write_table_header(&["sources", "db"]);
    // Not `reference_variable`, whose dummy value is not a URL. The variable is set, so validation can use it.
    config.settings.write_keys(json!({ "kind": kind, "url": format!("${{{URL_VARIABLE}}}") }));
    config
        .settings
        .write_comment("`query` can read all that the account can. To offer less, grant less, or declare tools.");
    config.settings.write_key("expose", json!(["query", "list_tables"]));
    report_access(&mut config, &inspection);
    config.add_note(format!("keep {URL_VARIABLE} in the environment, or in mcpman.env beside the configuration"));
    Ok(config)
}

/// The notes bypass `add_note`, which would join the lines of SQL.
fn report_access(config: &mut GeneratedConfig, inspection: &Inspection) {
    let Inspection { tables, secrets_warning, account_statements, refusal } = inspection;
    let names =
        tables.iter().map(|table| format!("\n  {}", sanitize_line(&format!("{}.{}", table.schema, table.name), 300)));
    config.notes.insert(format!(
        "tables and views that the account can read: {}{}",
        tables.len(),
        String::from_iter(names)
    ));
    if let Some(refusal) = refusal {
        config.notes.insert(format!("warning: {refusal}"));
    } else if let Some(warning) = secrets_warning {
        config.notes.insert(format!(
            "warning: {warning}. These statements create an account that cannot:\n{account_statements}"
        ));
    }
}
