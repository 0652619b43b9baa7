//! Generates one tool per route of a namespace.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{
    filters::{PAGE_FILTER, PROTECTED_POST_FILTER},
    route::{Route, convert_placeholder_pattern},
    sensitive::{SensitiveToolFilter, is_sensitive_route},
    site::{Site, iter_strings},
    tool_set::ToolSet,
};
use crate::{
    config::param::Location,
    import::{
        names,
        schema::{ConversionError, SchemaConverter},
        tool::{Param, Tool},
        writer::sanitize_line,
    },
    source::http::{METHOD_OVERRIDE_NAMES, WHOLE_BODY, normalize_php_key},
};

struct Endpoint<'a> {
    route: Route<'a>,
    method: &'a str,
    arguments: &'a Value,
    is_sensitive: bool,
}

pub fn add_namespace_tools(
    tools: &mut ToolSet,
    namespace: &str,
    sensitive_tools: &mut SensitiveToolFilter,
) -> Result<()> {
    let site = tools.site;
    let namespaces: Vec<_> = iter_strings(&site.index["namespaces"]).collect();
    ensure!(
        namespaces.contains(&namespace),
        "the site has no namespace {namespace}; it has {}",
        sanitize_line(&namespaces.join(", "), 2000)
    );
    let endpoints = collect_endpoints(tools, namespace);
    let mut converter = SchemaConverter::new(&site.index, site.index_bytes, endpoints.len());
    for endpoint in endpoints {
        let (method, path) = (endpoint.method, &endpoint.route.path);
        let vendor = namespace.split('/').next().unwrap_or_default();
        let name = names::derive_from_route(method, path.strip_prefix(namespace).unwrap_or(path));
        // Allocated before filtering, so that `--name` cannot change which route a name refers to.
        let name = tools.names.allocate_name(&format!("{vendor} {name}"));
        let requires_credential = method == "GET"
            && !tools.options.authenticates_reads()
            && probe_requires_credential(site, &endpoint.route)?;
        if requires_credential {
            tools.config.add_note(format!(
                "where {namespace} rejects anonymous requests, its tools send the credential and are `restricted`: \
                 a token needs --write, or their names in --tools"
            ));
        }
        let with_credential = tools.options.authenticates_reads() || requires_credential || method != "GET";
        let may_return_secrets = with_credential && endpoint.is_sensitive;
        let result = if !sensitive_tools.match_name(&name) && may_return_secrets {
            Err(format!("the route may return secrets; to include it, pass --name {name}"))
        } else {
            converter.convert_within_budget(|converter| endpoint.build_tool(converter))
        };
        match result {
            Ok(mut tool) => {
                // With --sign-in, WordPress checks each caller's own permissions.
                if method == "GET" && (requires_credential || may_return_secrets && !tools.options.sign_in) {
                    tool.set_key("restricted", true);
                }
                tools.write_tool(&name, tool, with_credential);
            }
            Err(reason) => tools.config.report_omission(&format!("{method} {path}"), &reason),
        }
    }
    Ok(())
}

fn collect_endpoints<'a>(tools: &mut ToolSet<'a>, namespace: &str) -> Vec<Endpoint<'a>> {
    let routes = tools.site.index["routes"].as_object().into_iter().flatten();
    // Every namespace has an index route, which only lists its other routes.
    let routes = routes
        .filter(|(pattern, definition)| definition["namespace"] == namespace && pattern.trim_matches('/') != namespace);
    let mut endpoints = Vec::new();
    for (pattern, definition) in routes {
        for endpoint in definition["endpoints"].as_array().into_iter().flatten() {
            // POST, PUT and PATCH of one endpoint run the same code.
            let is_supported = |candidate: &&str| iter_strings(&endpoint["methods"]).any(|method| method == *candidate);
            for method in [&["GET"][..], &["POST", "PUT", "PATCH"], &["DELETE"]]
                .map(|equivalent_methods| equivalent_methods.iter().copied().find(is_supported))
                .into_iter()
                .flatten()
            {
                let variants = Route::parse_variants(pattern);
                let reason = if variants.is_empty() {
                    "the route pattern cannot be converted to a path template"
                } else if method != "GET" && matches!(namespace, "wp/v2" | "batch/v1") {
                    "the route could modify published content"
                } else if method != "GET" && !tools.options.allows_writes() {
                    "the method may write; pass --write"
                } else {
                    endpoints.extend(variants.into_iter().map(|route| {
                        let is_sensitive = is_sensitive_route(&route.path, &definition["endpoints"]);
                        Endpoint { route, method, arguments: &endpoint["args"], is_sensitive }
                    }));
                    continue;
                };
                tools.config.report_omission(&format!("{method} {pattern}"), reason);
            }
        }
    }
    endpoints
}

fn probe_requires_credential(site: &Site, route: &Route) -> Result<bool> {
    let path = route.build_sample_path();
    if !site.rejects_anonymous_get(&path)? {
        return Ok(false);
    }
    // A permission callback also fails if the sample object does not exist. Its collection then decides.
    let collection = path.rsplit_once('/').map(|(collection, _)| collection).filter(|_| route.path.ends_with('}'));
    match collection.filter(|collection| !site.get_route_arguments(collection).is_null()) {
        Some(collection) if site.is_not_found(&path)? => site.rejects_anonymous_get(collection),
        _ => Ok(true),
    }
}

impl<'a> Endpoint<'a> {
    fn build_tool(&self, converter: &mut SchemaConverter<'a>) -> Result<Tool, ConversionError> {
        let path = &self.route.path;
        let mut tool = Tool::new(format!("{} {path}, of the site's REST API.", self.method), self.method, path.clone());
        let mut used_names: HashSet<_> = METHOD_OVERRIDE_NAMES.map(str::to_owned).into();
        for &(name, pattern) in &self.route.placeholders {
            if !used_names.insert(normalize_php_key(name)) {
                return Err(format!("the path param name `{name}` is reserved or duplicated").into());
            }
            let mut keys = converter.convert_param(&[&self.arguments[name]])?;
            let is_digits = matches!(pattern, r"\d+" | r"[\d]+" | "[0-9]+");
            if *keys.entry("type").or_insert(if is_digits { "integer" } else { "string" }.into()) == "string" {
                // A value that does not match the pattern could address another route.
                converter.add_pattern(&convert_placeholder_pattern(pattern), &mut keys)?;
            }
            tool.params.push(Param { name: name.into(), location: Location::Path, required: true, keys });
        }
        let location = if tool.takes_body() { Location::Body } else { Location::Query };
        // WordPress also lists the path params here, and a query value would override the path's.
        for (name, argument) in self.arguments.as_object().into_iter().flatten() {
            if !used_names.contains(&normalize_php_key(name)) {
                let keys = converter.convert_param(&[argument])?;
                tool.params.push(Param { name: name.clone(), location, required: argument["required"] == true, keys });
            }
        }
        if tool.takes_body() {
            // Plugins often read fields that they do not declare.
            let keys = [("type", "object"), ("description", "JSON fields that have no argument of their own.")];
            let keys = keys.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
            tool.params.push(Param { name: WHOLE_BODY.into(), location, required: false, keys });
        }
        if self.method != "GET" {
            // The route index does not describe side effects, so each call needs confirmation.
            tool.set_key("destructive", true);
        } else {
            let filters = [
                path.starts_with("wp/v2/").then_some(PROTECTED_POST_FILTER),
                self.arguments.get("page").map(|_| PAGE_FILTER),
            ];
            let filter = filters.into_iter().flatten().collect::<Vec<_>>().join("\n| ");
            tool.set_key("select", Some(filter).filter(|filter| !filter.is_empty()));
        }
        Ok(tool)
    }
}
