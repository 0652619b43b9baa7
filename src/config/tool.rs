//! The `[tools.*]` tables.

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::Value;

use super::{
    document::{Document, SourceLocation, SpannedString, reject_keys},
    entry::{EntryConfig, EntryTable, OperationConfig},
    limits::{PositiveDuration, Rate},
    param,
    source::SourceConfigs,
};

pub struct ToolConfig {
    pub entry: EntryConfig,
    pub operation: OperationConfig,
    pub output_schema: Option<Value>,
}

/// A table without `source`, which changes a built-in tool.
pub struct ToolAdjustment {
    pub source_location: SourceLocation,
    pub is_enabled: bool,
    pub confirm: Option<bool>,
    title: Option<String>,
    description: Option<String>,
    rate: Option<Rate>,
    timeout: Option<PositiveDuration>,
    cache_ttl: Option<PositiveDuration>,
    restricted: Option<bool>,
    pinned: Option<bool>,
}

#[derive(Default)]
pub struct ToolConfigs {
    /// Without those that say `enabled = false`.
    pub declared: Vec<ToolConfig>,
    /// By tool name.
    pub adjustments: IndexMap<String, ToolAdjustment>,
}

impl ToolConfigs {
    pub(super) fn new(
        tables: IndexMap<SpannedString, EntryTable>,
        document: &Document,
        sources: &SourceConfigs,
    ) -> Result<Self> {
        let mut tools = Self::default();
        for (name, table) in tables {
            let location = document.locate(&name);
            reject_keys!(table, [uri, mime_type, file, text], location, "a tool");
            if table.source.is_none() && table.path.is_none() && table.sql.is_none() {
                tools.adjustments.insert(name.into_inner(), ToolAdjustment::new(table, location)?);
            } else if table.enabled != Some(false) {
                tools.declared.push(ToolConfig::new(name, table, document, sources)?);
            }
        }
        Ok(tools)
    }
}

impl ToolAdjustment {
    fn new(table: EntryTable, source_location: SourceLocation) -> Result<Self> {
        reject_keys!(
            table,
            [
                params,
                method,
                body,
                omit_empty_body,
                accept,
                credential,
                select,
                only_if,
                read_only,
                output_schema,
                destructive
            ],
            source_location,
            "a table that has no `source` and overrides no included tool"
        );
        let EntryTable { title, description, rate, timeout, cache, restricted, confirm, pinned, .. } = table;
        Ok(Self {
            source_location,
            is_enabled: table.enabled != Some(false),
            confirm,
            title,
            description,
            rate,
            timeout,
            cache_ttl: cache,
            restricted,
            pinned,
        })
    }

    pub fn apply_to(self, entry: &mut EntryConfig) {
        entry.source_location = self.source_location;
        entry.title = self.title.or(entry.title.take());
        entry.description = self.description.unwrap_or(std::mem::take(&mut entry.description));
        entry.rate = self.rate.or(entry.rate);
        entry.timeout = self.timeout.or(entry.timeout);
        entry.cache_ttl = self.cache_ttl.or(entry.cache_ttl);
        entry.is_restricted = self.restricted.unwrap_or(entry.is_restricted);
        entry.is_pinned = self.pinned.unwrap_or(entry.is_pinned);
    }
}

impl ToolConfig {
    fn new(name: SpannedString, mut table: EntryTable, document: &Document, sources: &SourceConfigs) -> Result<Self> {
        let location = document.locate(&name);
        if table.description.is_none() {
            return Err(location.error("missing key `description`, which tells a model when to use the tool"));
        }
        let entry = table.take_entry(&name, document)?;
        let operation = table.take_operation(&entry, document, sources)?;
        let mut output_schema = table.output_schema.map(|table| param::convert_to_json(table.into()));
        if let Some(schema) = &mut output_schema {
            param::check_schema(schema).map_err(|error| location.error(format!("output_schema: {error}")))?;
        }
        Ok(Self { entry, operation, output_schema })
    }
}
