//! Generates a `wordpress` source, and a tool for each ability and each route of the selected plugin namespaces.

mod abilities;
mod filters;
mod options;
mod plugin;
mod post_types;
mod route;
mod sensitive;
mod site;
mod tool_set;

use anyhow::{Result, ensure};
use serde_json::json;

pub use self::options::Options;
use self::{
    options::{PASSWORD_VARIABLE, USERNAME_VARIABLE},
    sensitive::SensitiveToolFilter,
    site::Site,
    tool_set::{SOURCE_NAME, ToolSet},
};
use super::{
    generated_config::{GeneratedConfig, MAX_LISTED_TOOL_COUNT},
    names::NameAllocator,
};
use crate::transform::html;

pub fn generate_config(url: &str, options: &Options) -> Result<GeneratedConfig> {
    let site = Site::discover(url, options.authenticates_reads())?;
    let (config, names) = (GeneratedConfig::default(), NameAllocator::for_tools());
    let needs_credential = options.authenticates_reads() || options.allows_writes();
    let mut tools = ToolSet { site: &site, options, config, names, tool_count: 0, needs_credential };
    let post_types = post_types::describe_post_types(&mut tools)?;
    if options.abilities {
        ensure!(
            !site.get_route_arguments(abilities::ABILITIES_ROUTE).is_null(),
            "the site has no abilities; they need WordPress 6.9 or later"
        );
        abilities::add_ability_tools(&mut tools)?;
    }
    let mut sensitive_tools = SensitiveToolFilter::new(&options.sensitive_tool_globs);
    for namespace in &options.namespaces {
        plugin::add_namespace_tools(&mut tools, namespace.trim_matches('/'), &mut sensitive_tools)?;
    }
    sensitive_tools.check_all_matched()?;
    let ToolSet { mut config, tool_count, needs_credential, .. } = tools;
    let has_core_routes = !post_types.is_empty();
    ensure!(
        has_core_routes || tool_count > 0,
        "the site has disabled WordPress's core routes; select a plugin's routes with --namespace"
    );

    config.write_server_table(&html::convert_to_text(site.index["name"].as_str().unwrap_or_default())?);
    let builtin_count = count_builtin_tools(post_types.len(), options);
    config
        .settings
        .write_keys(json!({ "discovery": (builtin_count + tool_count > MAX_LISTED_TOOL_COUNT).then_some("search") }));
    if options.sign_in {
        config.settings.write_key("url", format!("{}/mcp", site.home_url.origin().ascii_serialization()));
        config.settings.write_table_header(&["access"]);
        config.settings.write_comment("Users sign in with their WordPress account, and the tools act as them.");
        config.settings.write_key("sign_in", SOURCE_NAME);
    }
    config.write_http_source(SOURCE_NAME, "wordpress", &site.home_url);
    if needs_credential && !options.sign_in {
        let [username, password] = [USERNAME_VARIABLE, PASSWORD_VARIABLE].map(|name| config.reference_variable(name));
        let auth = json!({ "username": username, "password": password });
        config.settings.write_comment("An Application Password, from Users > Profile.");
        config.settings.write_key("auth", auth);
    }
    let groups = [("read", true), ("drafts", options.allows_writes()), ("publish", options.publish)];
    let groups: Vec<_> = groups.into_iter().filter_map(|(name, is_exposed)| is_exposed.then_some(name)).collect();
    config.settings.write_keys(json!({
        "writes": options.allows_writes().then_some(true),
        "private": options.authenticates_reads().then_some(true),
        "expose": has_core_routes.then_some(groups),
    }));
    post_types.iter().for_each(|(slug, table)| config.settings.write_dotted_key(&["post_types", slug], table));
    Ok(config)
}

/// Includes `list_changes` and `undo_change`. At most six post types have a pair of tools.
fn count_builtin_tools(post_type_count: usize, options: &Options) -> usize {
    5 + 2 * post_type_count.min(6) + 8 * usize::from(options.allows_writes()) + 5 * usize::from(options.publish)
}
