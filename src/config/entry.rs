//! The keys that tools, resources and prompts share, and those that describe an operation on a source.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    document::{Document, SourceLocation, SourceSnippet, SpannedString, reject_keys},
    limits::{PositiveDuration, Rate},
    param::{Param, ParamTables},
    source::SourceConfigs,
};

pub struct EntryConfig {
    pub source_location: SourceLocation,
    pub name: String,
    pub title: Option<String>,
    pub description: String,
    pub params: Vec<Param>,
    pub rate: Option<Rate>,
    pub timeout: Option<PositiveDuration>,
    pub cache_ttl: Option<PositiveDuration>,
    pub is_restricted: bool,
    /// Listed even if `server.discovery` is "search".
    pub is_pinned: bool,
}

impl EntryConfig {
    pub fn new(name: &str, description: &str, params: Vec<Param>, source_location: SourceLocation) -> Self {
        Self {
            source_location,
            name: name.into(),
            title: None,
            description: description.into(),
            params,
            rate: None,
            timeout: None,
            cache_ttl: None,
            is_restricted: false,
            is_pinned: false,
        }
    }
}

/// Not validated yet: the source decides which of these keys it takes.
#[derive(Serialize)]
pub struct OperationConfig {
    pub source_name: String,
    pub method: Option<SourceSnippet>,
    pub path: Option<SourceSnippet>,
    pub body: Option<SourceSnippet>,
    pub omit_empty_body: Option<bool>,
    pub accept: Option<SourceSnippet>,
    pub credential: Option<bool>,
    pub select: Option<SourceSnippet>,
    pub only_if: Option<PreconditionConfig>,
    pub sql: Option<SourceSnippet>,
    pub read_only: Option<bool>,
    pub destructive: Option<bool>,
    pub confirm: Option<bool>,
}

/// `only_if`: a GET whose response decides whether the operation's own request is sent.
#[derive(Serialize)]
pub struct PreconditionConfig {
    pub path: SourceSnippet,
    pub select: SourceSnippet,
    pub otherwise: String,
}

/// The keys of a tool or a resource. One struct serves both, because serde cannot combine `flatten` with
/// `deny_unknown_fields`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `description`, `source`, and `path` or `sql`")]
pub(super) struct EntryTable {
    pub title: Option<String>,
    pub description: Option<String>,
    pub params: Option<ParamTables>,
    pub rate: Option<Rate>,
    pub timeout: Option<PositiveDuration>,
    pub restricted: Option<bool>,
    pub cache: Option<PositiveDuration>,

    pub source: Option<SpannedString>,
    pub method: Option<SpannedString>,
    pub path: Option<SpannedString>,
    pub body: Option<SpannedString>,
    pub omit_empty_body: Option<bool>,
    pub accept: Option<SpannedString>,
    pub credential: Option<bool>,
    pub select: Option<SpannedString>,
    pub only_if: Option<PreconditionTable>,
    pub sql: Option<SpannedString>,
    pub read_only: Option<bool>,

    pub output_schema: Option<toml::Table>,
    pub destructive: Option<bool>,
    pub confirm: Option<bool>,
    pub enabled: Option<bool>,
    pub pinned: Option<bool>,

    pub uri: Option<String>,
    pub mime_type: Option<String>,
    pub file: Option<String>,
    pub text: Option<SpannedString>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `path`, `select` and `otherwise`")]
pub(super) struct PreconditionTable {
    path: SpannedString,
    select: SpannedString,
    otherwise: String,
}

impl EntryTable {
    pub fn take_entry(&mut self, name: &SpannedString, document: &Document) -> Result<EntryConfig> {
        let params = Param::parse_all(self.params.take().unwrap_or_default(), document)?;
        let description = self.description.take().unwrap_or_default();
        Ok(EntryConfig {
            title: self.title.take(),
            rate: self.rate,
            timeout: self.timeout,
            cache_ttl: self.cache,
            is_restricted: self.restricted == Some(true),
            is_pinned: self.pinned == Some(true),
            ..EntryConfig::new(name.get_ref(), &description, params, document.locate(name))
        })
    }

    pub fn take_operation(
        &mut self,
        entry: &EntryConfig,
        document: &Document,
        sources: &SourceConfigs,
    ) -> Result<OperationConfig> {
        let source_names = || sources.keys().collect::<Vec<_>>();
        let Some(name) = self.source.take() else {
            return Err(entry.source_location.error(format!("`source` must name one of {:?}", source_names())));
        };
        if !sources.contains_key(name.get_ref()) {
            let message = format!("there is no [sources.{name}]; add it, or name one of {:?}", source_names());
            return Err(document.locate(&name).error(message));
        }
        if self.sql.is_some() {
            reject_keys!(self, [omit_empty_body], entry.source_location, "`sql`");
        }
        let to_snippet = |text| document.to_snippet(text);
        let only_if = self.only_if.take().map(|PreconditionTable { path, select, otherwise }| PreconditionConfig {
            path: to_snippet(path),
            select: to_snippet(select),
            otherwise,
        });
        Ok(OperationConfig {
            source_name: name.into_inner(),
            method: self.method.take().map(to_snippet),
            path: self.path.take().map(to_snippet),
            body: self.body.take().map(to_snippet),
            omit_empty_body: self.omit_empty_body,
            accept: self.accept.take().map(to_snippet),
            credential: self.credential,
            select: self.select.take().map(to_snippet),
            only_if,
            sql: self.sql.take().map(to_snippet),
            read_only: self.read_only,
            destructive: self.destructive,
            confirm: self.confirm,
        })
    }
}
