//! The TOML that an importer generates, with its notes for the owner.

use indexmap::IndexSet;
use serde_json::json;
use url::Url;

use super::{
    base_url::is_remote_plain_http,
    writer::{TomlWriter, escape_variables, sanitize_line},
};

/// Clients search a larger number of tools rather than list them. Cursor takes no more than this.
pub(super) const MAX_LISTED_TOOL_COUNT: usize = 40;

#[derive(Default)]
pub struct GeneratedConfig {
    /// The server and source tables. Only these may reference environment variables.
    pub(super) settings: TomlWriter,
    pub(super) tools: TomlWriter,
    pub variables: IndexSet<String>,
    /// Warnings and omissions, for standard error.
    pub notes: IndexSet<String>,
}

impl GeneratedConfig {
    pub fn format_toml(&self) -> String {
        format!("{}{}", self.settings, self.tools)
    }

    /// Returns the configuration with a dummy value for each variable, so that it can be validated.
    pub fn format_toml_with_placeholders(&self) -> String {
        let substitute = |text: String, name| text.replace(&format!("${{{name}}}"), "placeholder");
        format!("{}{}", self.variables.iter().fold(self.settings.to_string(), substitute), self.tools)
    }

    pub(super) fn add_note(&mut self, note: impl AsRef<str>) {
        self.notes.insert(sanitize_line(note.as_ref(), 500));
    }

    pub(super) fn report_omission(&mut self, item: &str, reason: &str) {
        self.add_note(format!("left out {}: {reason}", sanitize_line(item, 200)));
    }

    pub(super) fn reference_variable(&mut self, name: &str) -> String {
        self.variables.insert(name.into());
        format!("${{{name}}}")
    }

    pub(super) fn write_server_table(&mut self, name: &str) {
        let name = Some(sanitize_line(name, 100)).filter(|name| !name.is_empty());
        self.settings.write_table_header(&["server"]);
        self.settings.write_key("name", escape_variables(name.as_deref().unwrap_or(env!("CARGO_PKG_NAME"))));
    }

    pub(super) fn write_http_source(&mut self, name: &str, kind: &str, url: &Url) {
        self.settings.write_table_header(&["sources", name]);
        self.settings.write_keys(json!({ "kind": kind, "url": url.as_str().trim_end_matches('/') }));
        if is_remote_plain_http(url) {
            self.settings.write_key("allow_http", true);
            self.add_note(format!(
                "warning: {url} is plain HTTP, so calls and credentials cross the network unencrypted"
            ));
        }
    }
}
