//! Turns a document into a validated [`Config`].

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    access::{AccessTable, OAuth},
    document::{Document, SpannedString},
    entry::EntryTable,
    limits::Limits,
    prompt::{PromptConfig, PromptTable},
    resource::ResourceConfig,
    settings::{Discovery, ServerInfo, Settings},
    source::{SourceConfig, SourceConfigs},
    storage::{Storage, StoreTable},
    tool::ToolConfigs,
    variables::Variables,
};

pub struct Config<'a> {
    pub storage: Storage,
    pub settings: Settings,
    pub discovery: Discovery,
    pub oauth: Option<OAuth>,
    pub sources: SourceConfigs<'a>,
    pub tools: ToolConfigs,
    pub resources: Vec<ResourceConfig>,
    pub prompts: Vec<PromptConfig>,
    /// Each source interpolates its own settings.
    pub variables: Variables<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RootTable {
    /// The document has merged these files already.
    include: IgnoredAny,
    state_dir: Option<SpannedString>,
    store: Option<StoreTable>,
    server: ServerTable,
    access: AccessTable,
    limits: Limits,
    /// Only checked to be a table. The keys of a source depend on its kind.
    sources: IndexMap<String, IgnoredAny>,
    tools: IndexMap<SpannedString, EntryTable>,
    resources: IndexMap<SpannedString, EntryTable>,
    prompts: IndexMap<SpannedString, PromptTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServerTable {
    name: Option<SpannedString>,
    version: Option<SpannedString>,
    instructions: Option<String>,
    url: Option<SpannedString>,
    changes: bool,
    discovery: Discovery,
}

impl<'a> Config<'a> {
    pub fn load(document: &'a Document) -> Result<Self> {
        let tree = document.parse_tree()?;
        let source_tables = tree.get_ref().get("sources").and_then(|sources| sources.get_ref().as_table()).cloned();
        let root: RootTable = document.deserialize(tree)?;
        let variables = Variables::load(document)?;
        let sources = source_tables.into_iter().flatten().map(|(name, table)| {
            let source = SourceConfig::new(name.get_ref(), document.locate(&name), table, document)?;
            Ok((source.name.clone(), source))
        });
        let sources = sources.collect::<Result<SourceConfigs>>()?;
        let tools = ToolConfigs::new(root.tools, document, &sources);
        let resources =
            root.resources.into_iter().map(|(name, table)| ResourceConfig::new(name, table, document, &sources));
        let prompts = root.prompts.into_iter().map(|(name, table)| PromptConfig::new(name, table, document));
        let discovery = root.server.discovery;
        let settings = build_settings(root.server, &root.access, root.limits, &variables)?;
        Ok(Self {
            oauth: root.access.build_oauth(settings.public_url.as_ref(), &sources, &variables)?,
            tools: tools?,
            resources: resources.collect::<Result<_>>()?,
            prompts: prompts.collect::<Result<_>>()?,
            storage: Storage::from_config(root.state_dir, root.store, &variables)?,
            sources,
            settings,
            discovery,
            variables,
        })
    }

    /// For commands that only use stored state, and so should not need the other settings' variables.
    pub fn load_storage(document: &Document) -> Result<Storage> {
        let root: RootTable = document.deserialize(document.parse_tree()?)?;
        Storage::from_config(root.state_dir, root.store, &Variables::load(document)?)
    }
}

fn build_settings(
    server: ServerTable,
    access: &AccessTable,
    limits: Limits,
    variables: &Variables,
) -> Result<Settings> {
    let origins = access.origins.iter().map(|origin| Ok(variables.interpolate_url(origin)?.origin()));
    Ok(Settings {
        info: ServerInfo {
            name: variables.interpolate_or(&server.name, env!("CARGO_PKG_NAME"))?,
            version: variables.interpolate_or(&server.version, env!("CARGO_PKG_VERSION"))?,
        },
        instructions: server.instructions,
        public_url: server.url.map(|url| variables.interpolate_url(&url)).transpose()?,
        lists_changes: server.changes,
        anonymous: access.anonymous,
        origins: origins.collect::<Result<_>>()?,
        limits,
    })
}
