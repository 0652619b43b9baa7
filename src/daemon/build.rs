//! Builds a server's catalog and authority from a configuration.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::{
    auth::{
        Authority,
        jwt::Provider,
        oauth::{Issuer, Site},
    },
    catalog::{
        Catalog, DefinitionError, Effect, Entry, EntryBuilder, EntryKind, Policy, Prompt, Resource, Tool, ToolHints,
        check_value,
        portable::{self, PublishedSchema},
        search::DiscoveryTool,
    },
    config::{
        Config, Document, Settings, SourceSnippet, Storage,
        access::OAuth,
        entry::{EntryConfig, OperationConfig},
        param,
        prompt::PromptConfig,
        resource::{ResourceConfig, ResourceOrigin},
        tool::{ToolAdjustment, ToolConfig, ToolConfigs},
    },
    execution::{ConfigSnapshot, create_list_changes_tool, create_undo_change_tool},
    source::{
        CompiledOperation, FileOperation, Operation, OperationHandler, Source, TemplateOperation, open_source,
        result_limit::{LimitedOperation, build_result_schemas},
    },
    transform::{FilterCompiler, Template},
};

/// Further tools compile their schemas again when they are first called. Most tools of a large API never are.
const MAX_PRECOMPILED_TOOL_COUNT: usize = 100;

pub struct ServerBuild {
    pub snapshot: ConfigSnapshot,
    pub storage: Storage,
    pub sources: IndexMap<String, Box<dyn Source>>,
    /// The environment variables that the configuration uses. Secrets have no value here.
    pub used_environment: IndexMap<String, Option<String>>,
    /// Valid definitions that some clients may reject.
    pub warnings: Vec<String>,
}

impl ServerBuild {
    /// Returns text such as "2 tools, 1 prompt".
    pub fn summarize_catalog(&self) -> String {
        let catalog = &self.snapshot.catalog;
        let describe_count = |noun| match catalog.iter_all_entries().filter(|entry| entry.kind.as_str() == noun).count()
        {
            0 if noun != "tool" => None,
            1 => Some(format!("1 {noun}")),
            count => Some(format!("{count} {noun}s")),
        };
        ["tool", "resource", "prompt"].into_iter().filter_map(describe_count).collect::<Vec<_>>().join(", ")
    }
}

pub fn build_server(document: &Document) -> Result<ServerBuild> {
    let Config { storage, settings, discovery, oauth, sources, tools, resources, prompts, variables } =
        Config::load(document)?;
    let open = |(name, config)| Ok((name, open_source(&config, &variables, &settings.limits)?));
    let sources: IndexMap<_, _> = sources.into_iter().map(open).collect::<Result<_>>()?;
    let (catalog, (filters, warnings)) = (Catalog::new(discovery), Default::default());
    let sign_in_source = match &oauth {
        Some(OAuth::BuiltIn { sign_in: Some(sign_in), .. }) => Some(sign_in.source.as_str()),
        _ => None,
    };
    let mut builder =
        CatalogBuilder { sources: &sources, settings: &settings, sign_in_source, catalog, filters, warnings };
    let ToolConfigs { declared, mut adjustments } = tools;
    for (name, source) in &sources {
        for (entry, operation) in source.list_builtin_tools()? {
            let adjustment = adjustments.shift_remove(&entry.name);
            builder.add_builtin_tool(entry, name, operation, adjustment)?;
        }
    }
    declared.into_iter().try_for_each(|tool| builder.add_declared_tool(tool))?;
    if let Some((name, adjustment)) = adjustments.first() {
        return Err(adjustment.source_location.error(format!(
            "there is no built-in or included tool `{name}` to adjust; correct the name, or declare it with `source`"
        )));
    }
    resources.into_iter().try_for_each(|resource| builder.add_resource(resource))?;
    prompts.into_iter().try_for_each(|prompt| builder.add_prompt(prompt))?;
    let CatalogBuilder { mut catalog, warnings, .. } = builder;
    add_change_tools(&mut catalog, &settings)?;
    let authority = oauth.map(|oauth| build_authority(oauth, &settings, &sources));
    let used_environment = variables.used_environment.into_inner();
    Ok(ServerBuild {
        snapshot: ConfigSnapshot { settings, catalog, authority },
        storage,
        sources,
        used_environment,
        warnings,
    })
}

/// A declared tool of the same name takes precedence.
fn add_change_tools(catalog: &mut Catalog, settings: &Settings) -> Result<()> {
    let has_builtin_writes =
        catalog.iter_entries(EntryKind::Tool).any(|tool| tool.is_write() && tool.policy.is_always_recorded);
    let list_tool = (has_builtin_writes || settings.lists_changes).then(create_list_changes_tool);
    for tool in list_tool.into_iter().chain(has_builtin_writes.then(create_undo_change_tool)) {
        let tool = tool.map_err(|error| anyhow::anyhow!("{error}"))?;
        if catalog.get_entry(EntryKind::Tool, &tool.key).is_none() {
            catalog.insert_entry(tool);
        }
    }
    Ok(())
}

fn build_authority(oauth: OAuth, settings: &Settings, sources: &IndexMap<String, Box<dyn Source>>) -> Authority {
    match oauth {
        OAuth::External(jwt) => Authority::External(Provider::new(jwt, &settings.limits).into()),
        OAuth::BuiltIn { sign_in, redirect_schemes } => Authority::BuiltIn(Arc::new(Issuer {
            url: settings.public_url.iter().map(|url| url.as_str().trim_end_matches('/')).collect(),
            server_name: settings.info.name.clone(),
            client_documents: Default::default(),
            site: sign_in.and_then(|settings| {
                let http_client = sources[&settings.source].create_blocking_client()?;
                Some(Site { http_client, settings, rechecks: Default::default() })
            }),
            redirect_schemes,
            limits: settings.limits.clone(),
        })),
    }
}

struct CatalogBuilder<'a> {
    sources: &'a IndexMap<String, Box<dyn Source>>,
    settings: &'a Settings,
    sign_in_source: Option<&'a str>,
    catalog: Catalog,
    filters: FilterCompiler,
    warnings: Vec<String>,
}

impl CatalogBuilder<'_> {
    fn add_builtin_tool(
        &mut self,
        mut entry: EntryConfig,
        source_name: &str,
        mut operation: CompiledOperation,
        adjustment: Option<ToolAdjustment>,
    ) -> Result<()> {
        let is_confirmation_disabled = adjustment.as_ref().is_some_and(|adjustment| adjustment.confirm == Some(false));
        if let Some(adjustment) = adjustment {
            if !adjustment.is_enabled {
                return Ok(());
            }
            operation.effect = match (operation.effect, adjustment.confirm) {
                (Effect::Read, Some(_)) => {
                    return Err(adjustment.source_location.error("this tool only reads; remove `confirm`"));
                }
                (effect, None) | (effect @ Effect::Write, Some(false)) => effect,
                (_, Some(needs_confirmation)) => Effect::Destructive { needs_confirmation },
            };
            adjustment.apply_to(&mut entry);
        }
        let definition = self.sources[source_name].get_address().into();
        self.add_tool(&entry, source_name, operation, None, |builder| {
            (builder.definition, builder.policy.is_always_recorded) = (definition, true);
            builder.policy.is_confirmation_disabled = is_confirmation_disabled;
        })
    }

    fn add_declared_tool(&mut self, ToolConfig { entry, operation, output_schema }: ToolConfig) -> Result<()> {
        let (source_name, location) = (operation.source_name.clone(), &entry.source_location);
        let source = &self.sources[&source_name];
        let definition = json!([source.get_address(), operation, entry.params]).to_string();
        let method = operation.method.as_ref().map_or("GET".into(), |method| method.text.to_uppercase());
        let route = operation.path.as_ref().map(|path| format!("{method} /{}", path.text.trim_start_matches('/')));
        let operation = self.compile_operation(&entry, operation)?;
        if operation.effect != Effect::Read && !source.allows_writes() {
            return Err(location.error(format!(
                "`{}` changes something; set `writes = true` in [sources.{source_name}], or `read_only = true` on a POST that only reads",
                entry.name
            )));
        }
        self.add_tool(&entry, &source_name, operation, output_schema, |builder| {
            (builder.definition, builder.policy.route) = (definition, route);
        })
    }

    fn add_tool(
        &mut self,
        entry: &EntryConfig,
        source_name: &str,
        CompiledOperation { mut operation, effect, is_idempotent_write, is_internal }: CompiledOperation,
        output_schema: Option<Value>,
        configure: impl FnOnce(&mut EntryBuilder),
    ) -> Result<()> {
        if effect != Effect::Read && entry.cache_ttl.is_some() {
            let message = "a call that changes something cannot be served from a cache; remove `cache`";
            return Err(entry.source_location.error(message));
        }
        if self.catalog.is_searched() && DiscoveryTool::from_name(&entry.name).is_some() {
            return Err(entry.source_location.error("`server.discovery = \"search\"` uses this name; rename the tool"));
        }
        let upload_param = operation.get_upload_param();
        // A cut result would not fit an output schema.
        let max_result_size = self.settings.limits.result_size.filter(|_| output_schema.is_none());
        if let Some(max_size) = max_result_size {
            operation = Arc::new(LimitedOperation { operation, max_size, is_write: effect != Effect::Read });
        }
        let mut builder = create_builder(entry, EntryKind::Tool, operation, None)?;
        for (name, schema) in build_result_schemas().filter(|_| max_result_size.is_some() && effect == Effect::Read) {
            if let Some(param) = entry.params.iter().find(|param| param.name == name) {
                return Err(param.error("`limits.result_size` uses this name; rename it, and keep it in `as`"));
            }
            builder.schema["properties"][name] = schema;
        }
        let PublishedSchema { schema, is_shortened } = portable::publish_schema(&builder.schema);
        builder.set_listing_field("inputSchema", schema);
        (builder.policy.effect, builder.policy.source_name) = (effect, Some(source_name.into()));
        builder.policy.is_internal = is_internal;
        for param in entry.params.iter().filter(|_| effect != Effect::Read) {
            let value = param.get_value(&Default::default()).cloned();
            let masked_value = value.map(|value| if param.options.secret { "[masked]".into() } else { value });
            builder.policy.implicit_arguments.extend(masked_value.map(|value| (param.name.clone(), value)));
        }
        builder.policy.needs_sign_in = (effect != Effect::Read || entry.is_restricted)
            && self.sign_in_source == Some(source_name)
            && self.sources[source_name].needs_sign_in();
        if let Some(name) = upload_param.as_ref().and_then(|param| param.attachment_name.as_ref()) {
            builder.set_listing_field("_meta", json!({ "openai/fileParams": [name] }));
        }
        builder.policy.upload_param = upload_param;
        configure(&mut builder);
        let route = builder.policy.route.clone().unwrap_or_default();
        // In an update, the empty string clears a date, and omitting it would silently keep the old one.
        let is_update = route.starts_with("PATCH ") || route.starts_with("PUT ");
        self.catalog.set_hints(&entry.name, ToolHints { route, is_pinned: entry.is_pinned, is_shortened });
        output_schema.into_iter().for_each(|schema| builder.set_listing_field("outputSchema", schema));
        if is_idempotent_write {
            builder.set_listing_field("annotations", json!({ "idempotentHint": true }));
        }
        let issues = portable::find_portability_issues(&builder.schema).into_iter();
        self.warnings.extend(issues.map(|issue| build_entry_error(EntryKind::Tool, entry, issue.into()).to_string()));
        let mut result = Tool(builder).into_entry();
        if let Ok(Entry { arguments, .. }) = &mut result {
            arguments.keeps_empty_dates = is_update;
            if self.catalog.iter_entries(EntryKind::Tool).len() >= MAX_PRECOMPILED_TOOL_COUNT {
                arguments.release_compiled_schema();
            }
        }
        let duplicate_message = "a source's `expose` has that name already; remove one of them";
        self.insert_entry(EntryKind::Tool, entry, result, duplicate_message)
    }

    fn add_resource(&mut self, ResourceConfig { entry, uri, mut mime_type, origin }: ResourceConfig) -> Result<()> {
        let (kind, mut source_name) = (EntryKind::Resource, None);
        let operation: Arc<dyn Operation> = match origin {
            ResourceOrigin::Operation(config) => {
                source_name = Some(config.source_name.as_str().into());
                let compiled = self.compile_operation(&entry, *config)?;
                if compiled.effect != Effect::Read {
                    let message = "a resource only reads; use GET, or `read_only = true` on a POST";
                    return Err(entry.source_location.error(message));
                }
                compiled.operation
            }
            ResourceOrigin::File(path) => {
                let file = FileOperation::new(path, mime_type, self.settings.limits.response_size);
                let file = file.map_err(|error| build_entry_error(kind, &entry, format!("{error:#}").into()))?;
                mime_type = Some(file.mime_type.clone());
                Arc::new(file)
            }
            ResourceOrigin::Text(text) => {
                mime_type.get_or_insert_with(|| "text/plain".into());
                self.compile_template(&entry, text)?
            }
        };
        let mut builder = create_builder(&entry, kind, operation, mime_type.clone())?;
        builder.policy.source_name = source_name;
        mime_type.into_iter().for_each(|mime_type| builder.set_listing_field("mimeType", mime_type));
        self.insert_entry(kind, &entry, Resource { uri, builder }.into_entry(), "another resource has the same `uri`")
    }

    fn add_prompt(&mut self, PromptConfig { entry, text }: PromptConfig) -> Result<()> {
        let builder = create_builder(&entry, EntryKind::Prompt, self.compile_template(&entry, text)?, None)?;
        self.insert_entry(EntryKind::Prompt, &entry, Prompt(builder).into_entry(), "another prompt has the same name")
    }

    fn compile_operation(&mut self, entry: &EntryConfig, config: OperationConfig) -> Result<CompiledOperation> {
        self.sources[&config.source_name].compile_operation(entry, config, &mut self.filters)
    }

    fn compile_template(&self, entry: &EntryConfig, text: SourceSnippet) -> Result<Arc<dyn Operation>> {
        let max_output_bytes = self.settings.limits.response_size.0;
        Ok(Arc::new(TemplateOperation { template: Template::new(text, &entry.params)?, max_output_bytes }))
    }

    fn insert_entry(
        &mut self,
        kind: EntryKind,
        config: &EntryConfig,
        entry: Result<Entry, DefinitionError>,
        duplicate_message: &str,
    ) -> Result<()> {
        let result = entry.and_then(|entry| match self.catalog.insert_entry(entry) {
            true => Err(duplicate_message.into()),
            false => Ok(()),
        });
        result.map_err(|error| build_entry_error(kind, config, error))
    }
}

fn create_builder(
    entry: &EntryConfig,
    kind: EntryKind,
    operation: Arc<dyn Operation>,
    mime_type: Option<String>,
) -> Result<EntryBuilder> {
    // A fixed value or a default bypasses a call's validation, so it is validated here.
    for param in &entry.params {
        if let Some(value) = param.get_value(&Default::default()) {
            let subject = format!("the {} of `{}`", if param.is_hidden() { "value" } else { "default" }, param.name);
            check_value(&param.schema, value, &subject).map_err(|reason| param.source_location.error(reason))?;
        }
    }
    let (schema, handler) = (param::build_input_schema(&entry.params), OperationHandler { operation, kind, mime_type });
    let mut builder = EntryBuilder::new(&entry.name, &entry.description, schema, Arc::new(handler));
    let secret_params = entry.params.iter().filter(|param| param.options.secret);
    builder.policy = Policy {
        is_restricted: entry.is_restricted,
        sends_no_client_messages: true,
        rate: entry.rate,
        timeout: entry.timeout,
        cache_ttl: entry.cache_ttl,
        secret_arguments: secret_params.map(|param| param.name.clone()).collect(),
        ..Policy::default()
    };
    entry.title.iter().for_each(|title| builder.set_listing_field("title", title.as_str()));
    Ok(builder)
}

/// Points at the line of the param that is the cause, else at the entry's.
fn build_entry_error(kind: EntryKind, entry: &EntryConfig, error: DefinitionError) -> anyhow::Error {
    let param = entry.params.iter().find(|param| Some(&param.name) == error.property_name.as_ref());
    let location = param.map_or(&entry.source_location, |param| &param.source_location);
    location.error(format!("{} `{}`: {error}", kind.as_str(), entry.name))
}
