//! The `[prompts.*]` tables.

use anyhow::Result;
use serde::Deserialize;

use super::{
    document::{Document, SourceSnippet, SpannedString},
    entry::EntryConfig,
    limits::Rate,
    param::{Param, ParamTables},
};

pub struct PromptConfig {
    pub entry: EntryConfig,
    pub text: SourceSnippet,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `description` and `text`")]
pub(super) struct PromptTable {
    title: Option<String>,
    #[serde(default)]
    description: String,
    #[serde(default)]
    params: ParamTables,
    rate: Option<Rate>,
    text: SpannedString,
}

impl PromptConfig {
    pub(super) fn new(name: SpannedString, table: PromptTable, document: &Document) -> Result<Self> {
        let PromptTable { title, description, params, rate, text } = table;
        let params = Param::parse_all(params, document)?;
        let entry = EntryConfig::new(name.get_ref(), &description, params, document.locate(&name));
        Ok(Self { entry: EntryConfig { title, rate, ..entry }, text: document.to_snippet(text) })
    }
}
