//! Decides which configuration to use.

use std::path::Path;

use anyhow::Result;

use super::{document::Document, variables::get_environment_variable};

const SYSTEM_FILE: &str = "/etc/mcpman/mcpman.toml";

/// Who starts the server.
#[derive(Clone, Copy, PartialEq)]
pub enum LaunchMode {
    Operator,
    /// Its `DB_PATH` takes precedence over the machine's own configuration.
    DesktopClient,
}

/// `None` when nothing names a configuration.
pub fn locate_config(explicit_path: Option<&Path>, launch_mode: LaunchMode) -> Result<Option<Document>> {
    let stdtbank = || Document::from_text("embedded STDTBank", include_str!("embedded/stdtbank.toml"));
    let sqlite_query = get_environment_variable("DB_PATH").map(|_| {
        Document::from_text("embedded sqlite-query (for DB_PATH)", include_str!("embedded/sqlite-query.toml"))
    });
    let system_file = Path::new(SYSTEM_FILE);
    Ok(if let Some(path) = explicit_path {
        Some(Document::read(path)?)
    } else if is_local_test() {
        Some(stdtbank())
    } else if launch_mode == LaunchMode::DesktopClient && sqlite_query.is_some() {
        sqlite_query
    } else if system_file.try_exists().unwrap_or(true) {
        // A file that cannot be accessed is an error to report, not a reason to serve something else.
        Some(Document::read(system_file)?)
    } else {
        get_environment_variable("STDT_REST_BASE_URL").map(|_| stdtbank()).or(sqlite_query)
    })
}

pub fn is_local_test() -> bool {
    get_environment_variable("STDT_MCP_LOCAL_TEST").is_some_and(|value| value == "1")
}
