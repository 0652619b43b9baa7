//! Generates one tool per operation of a Swagger 2.0 or OpenAPI 3 spec.

mod body;
mod body_format;
mod bundle;
mod document;
mod files;
mod naming;
mod operation;
mod options;
mod parameter;
mod report;
mod security;
mod selection;
mod sources;
mod syntax;
mod token_parameter;
mod tool_builder;
mod values;

use anyhow::{Result, ensure};
use serde_json::json;

pub use self::options::Options;
use self::{
    document::Spec,
    report::Report,
    security::SecuritySelector,
    selection::{collect_operations, select_operations},
    sources::SourceRegistry,
    tool_builder::build_tool,
    values::get_scalar_text,
};
use super::{
    generated_config::{GeneratedConfig, MAX_LISTED_TOOL_COUNT},
    outline::ConfigOutline,
    schema::SchemaConverter,
    writer::{escape_variables, sanitize_line},
};

/// Below the 25,000 tokens that Claude Code takes from one call.
const RESULT_SIZE: &str = "60KB";

/// `previous` is that of the file that `--update` replaces, or empty.
pub fn generate_config(path_or_url: &str, options: &Options, previous: &ConfigOutline) -> Result<GeneratedConfig> {
    let (url_override, auth_override) = (options.parse_url()?, options.parse_auth()?);
    let spec = Spec::load(path_or_url, options.parse_headers()?)?;
    let (mut config, mut report, mut tools) = (GeneratedConfig::default(), Report::default(), Vec::new());
    let operations = collect_operations(&spec, &mut report);
    let mut security = SecuritySelector::new(&operations, auth_override);
    let selected_operations = select_operations(operations, options, &mut report)?;
    let mut sources = SourceRegistry::new(&spec, url_override.as_ref(), options.prefix.as_deref());
    let mut converter = SchemaConverter::new(&spec.root, spec.size_bytes, selected_operations.len());
    for (name, operation) in &selected_operations {
        let Some(base_url) = sources.resolve_base_url(operation, &mut config) else {
            ensure!(operation.has_own_servers(), "the spec has no absolute server URL; pass --url BASE");
            report
                .add_omission(operation.format_label(name), "its own server has no absolute URL; import it with --url");
            continue;
        };
        let result = security.select_requirement(operation, &base_url).and_then(|requirement| {
            let credentials = &requirement.credentials;
            let converted =
                converter.convert_within_budget(|converter| build_tool(operation, credentials, converter))?;
            let source_index = sources.register_source(base_url, &requirement, operation.is_write())?;
            Ok((converted, source_index, requirement.filled_parameter))
        });
        match result {
            Ok(((tool, omitted_parts), source_index, filled_parameter)) => {
                for (part, reason) in omitted_parts {
                    report.add_omission(format!("{part} of {name}"), reason);
                }
                let filled = filled_parameter.map(|name| format!("the credential is also sent as `{name}`"));
                let adjustments = converter.describe_cut().map(str::to_owned).into_iter().chain(filled);
                adjustments.for_each(|adjustment| report.add_adjustment(name, adjustment));
                tools.push((name, source_index, tool));
            }
            Err(reason) => report.add_omission(operation.format_label(name), reason),
        }
    }
    report.write_notes(options.verbose, &mut config);
    write_settings(&spec, tools.len(), options.write, &mut config);
    let source_names = sources.write_tables(previous, &mut config);
    ConfigOutline::parse(&config.settings.to_string())?
        .check_origins(previous, url_override.map(|url| url.origin()))?;
    for (name, source_index, tool) in tools {
        tool.write_table(name, &source_names[source_index], &mut config.tools);
    }
    Ok(config)
}

fn write_settings(spec: &Spec, tool_count: usize, allows_writes: bool, config: &mut GeneratedConfig) {
    let (info, is_searched) = (&spec.root["info"], tool_count > MAX_LISTED_TOOL_COUNT);
    config.write_server_table(&get_scalar_text(&info["title"]).unwrap_or_default());
    config.settings.write_keys(json!({
        "version": get_scalar_text(&info["version"]).map(|version| escape_variables(&sanitize_line(&version, 40))),
        "discovery": is_searched.then_some("search"),
        "changes": allows_writes.then_some(true),
    }));
    config.settings.write_table_header(&["limits"]);
    config.settings.write_key("result_size", RESULT_SIZE);
    if is_searched {
        config.add_note("clients will search the tools rather than list them; `mcpman tools --all` lists them");
    }
}
