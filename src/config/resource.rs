//! The `[resources.*]` tables.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    document::{Document, SourceSnippet, SpannedString, reject_keys},
    entry::{EntryConfig, EntryTable, OperationConfig},
    source::SourceConfigs,
};

pub struct ResourceConfig {
    pub entry: EntryConfig,
    pub uri: String,
    pub mime_type: Option<String>,
    pub origin: ResourceOrigin,
}

pub enum ResourceOrigin {
    Operation(Box<OperationConfig>),
    File(PathBuf),
    Text(SourceSnippet),
}

impl ResourceConfig {
    pub(super) fn new(
        name: SpannedString,
        mut table: EntryTable,
        document: &Document,
        sources: &SourceConfigs,
    ) -> Result<Self> {
        let entry = table.take_entry(&name, document)?;
        let location = &entry.source_location;
        reject_keys!(table, [output_schema, destructive, confirm, enabled, pinned], location, "a resource");
        let origin = match (table.source.is_some(), table.file.take(), table.text.take()) {
            (true, None, None) => ResourceOrigin::Operation(table.take_operation(&entry, document, sources)?.into()),
            (false, Some(_), None) if !entry.params.is_empty() => {
                return Err(location.error("a resource's `file` is never templated; remove its params"));
            }
            (false, Some(file), None) => ResourceOrigin::File(document.resolve_path(file)),
            (false, None, Some(text)) => ResourceOrigin::Text(document.to_snippet(text)),
            _ => return Err(location.error("a resource needs exactly one of `source`, `file` and `text`")),
        };
        if !matches!(origin, ResourceOrigin::Operation(_)) {
            reject_keys!(
                table,
                [method, path, body, omit_empty_body, accept, credential, select, only_if, sql, cache, read_only],
                location,
                "a file or text"
            );
        }
        let uri = table.uri.ok_or_else(|| location.error("missing key `uri`, such as \"docs://guide\""))?;
        Ok(Self { entry, uri, mime_type: table.mime_type, origin })
    }
}
