//! Allocates one source per pair of base URL and credential.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};
use url::Url;

use super::{
    document::Spec,
    naming::add_prefix,
    operation::Operation,
    security::{Credential, Requirement},
    values::{get_scalar_text, get_short_string, iter_entries},
};
use crate::import::{
    base_url::{is_remote_plain_http, parse_base_url},
    generated_config::GeneratedConfig,
    names::{self, NameAllocator},
    outline::{ConfigOutline, SourceOutline},
    tool::split_path_template,
    writer::sanitize_line,
};

/// Each source is printed for review, so the list must stay short.
const MAX_SOURCE_COUNT: usize = 32;

pub struct SourceRegistry<'a> {
    spec: &'a Spec,
    url_override: Option<&'a Url>,
    prefix: Option<&'a str>,
    sources: IndexMap<(Url, Vec<Credential>), Source>,
}

#[derive(Default)]
struct Source {
    writes: bool,
    /// The OAuth scopes that its operations need.
    scopes: IndexSet<String>,
}

impl<'a> SourceRegistry<'a> {
    pub fn new(spec: &'a Spec, url_override: Option<&'a Url>, prefix: Option<&'a str>) -> Self {
        Self { spec, url_override, prefix, sources: IndexMap::new() }
    }

    pub fn resolve_base_url(&self, operation: &Operation, config: &mut GeneratedConfig) -> Option<Url> {
        if let Some(url) = self.url_override {
            return Some(url.clone());
        }
        let server_urls =
            if self.spec.is_swagger { vec![self.build_swagger_url(operation)] } else { expand_server_urls(operation) };
        let mut valid_urls = server_urls.iter().flatten().filter_map(|server_url| {
            let mut url = Url::options().base_url(self.spec.url.as_ref()).parse(server_url).ok()?;
            url.set_query(None);
            parse_base_url(url.as_str()).ok()
        });
        let mut url = valid_urls.next()?;
        // Only `--url` can disable TLS; the spec cannot.
        if is_remote_plain_http(&url) {
            config.add_note(format!(
                "the spec's server URL is {url}; HTTPS is used instead. To allow plain HTTP, pass it as --url"
            ));
            _ = url.set_scheme("https");
        }
        Some(url)
    }

    fn build_swagger_url(&self, operation: &Operation) -> Option<String> {
        let path =
            format!("/{}", get_short_string(&self.spec.root["basePath"]).unwrap_or_default().trim_start_matches('/'));
        let Some(host) = get_short_string(&self.spec.root["host"]) else { return Some(path) };
        let supports_scheme = |scheme| {
            operation.iter_inherited("schemes").take(1).flat_map(iter_entries).any(|declared| declared == scheme)
        };
        let default_scheme = self.spec.url.as_ref().map_or("https", Url::scheme);
        let scheme = ["https", "http"].into_iter().find(|scheme| supports_scheme(*scheme)).unwrap_or(default_scheme);
        Some(format!("{scheme}://{host}{path}"))
    }

    /// Returns the index of the source.
    pub fn register_source(
        &mut self,
        server_url: Url,
        requirement: &Requirement,
        writes: bool,
    ) -> Result<usize, String> {
        let key = (server_url, requirement.credentials.clone());
        if self.sources.len() == MAX_SOURCE_COUNT && !self.sources.contains_key(&key) {
            return Err(format!("its base URL or credential would exceed the maximum of {MAX_SOURCE_COUNT} sources"));
        }
        let entry = self.sources.entry(key);
        let (index, source) = (entry.index(), entry.or_default());
        source.writes |= writes;
        source.scopes.extend(requirement.scopes.iter().cloned());
        Ok(index)
    }

    /// Returns the name of each source.
    pub fn write_tables(self, previous: &ConfigOutline, config: &mut GeneratedConfig) -> Vec<String> {
        if !self.sources.is_empty() && self.sources.keys().all(|(_, credentials)| credentials.is_empty()) {
            config.add_note("the spec names no credential for these operations; if the API needs one, pass --auth");
        }
        let outlines = self.build_outlines(config);
        let names = self.allocate_names(&outlines, previous);
        for ((((url, credentials), source), outline), name) in self.sources.iter().zip(outlines).zip(&names) {
            config.write_http_source(name, "http", url);
            let auth_summary = if outline.auth.is_null() { "no credential".into() } else { outline.auth.to_string() };
            // Not truncated like other notes, since the end of a host name determines the server.
            config.notes.insert(format!("source {name} calls {url} with {}", sanitize_line(&auth_summary, usize::MAX)));
            let descriptions: IndexSet<_> = credentials.iter().map(|credential| &credential.description).collect();
            descriptions.iter().filter(|text| !text.is_empty()).for_each(|text| config.settings.write_comment(text));
            config.settings.write_keys(json!({ "auth": outline.auth, "writes": source.writes.then_some(true) }));
        }
        names
    }

    fn build_outlines(&self, config: &mut GeneratedConfig) -> Vec<SourceOutline> {
        let (mut variable_stems, mut stem_names) = (HashMap::new(), NameAllocator::for_tools());
        let build_outline = |((url, credentials), source): (&(Url, Vec<Credential>), &Source)| {
            let scope = sanitize_line(&Vec::from_iter(source.scopes.iter().cloned()).join(" "), 10_000);
            let build_table = |credential: &Credential| {
                let stem = add_prefix(self.prefix, &credential.scheme).to_uppercase().replace('-', "_");
                let stem = variable_stems
                    .entry(credential.scheme.clone())
                    .or_insert_with(|| stem_names.allocate_name(&stem).to_uppercase());
                credential.build_auth_table(stem, &scope, config)
            };
            let mut tables: Vec<_> = credentials.iter().map(build_table).collect();
            let auth = if tables.len() > 1 { tables.into() } else { tables.pop().unwrap_or_default() };
            SourceOutline { url: url.as_str().trim_end_matches('/').into(), auth }
        };
        self.sources.iter().map(build_outline).collect()
    }

    /// A source keeps its name from `previous`, since the owner's overrides refer to it.
    fn allocate_names(&self, outlines: &[SourceOutline], previous: &ConfigOutline) -> Vec<String> {
        let mut allocator = NameAllocator::for_tools();
        let find_previous_name = |outline: &SourceOutline| {
            let (name, _) = previous.sources.iter().find(|(_, other)| {
                other.has_same_auth(outline) && (other.url == outline.url || self.url_override.is_some())
            })?;
            Some(allocator.allocate_name(name))
        };
        let previous_names: Vec<_> = outlines.iter().map(find_previous_name).collect();
        let first_name = self.prefix.unwrap_or("api");
        let mut allocate_name = |index: usize, credentials: &[Credential]| {
            let scheme = credentials.first().and_then(|credential| names::make_portable(&credential.scheme));
            allocator.allocate_name(&match index == 0 && !allocator.contains_name(first_name) {
                true => first_name.into(),
                false => add_prefix(self.prefix, scheme.as_deref().unwrap_or("public")),
            })
        };
        let sources = previous_names.into_iter().zip(self.sources.keys()).enumerate();
        sources
            .map(|(index, (name, (_, credentials)))| name.unwrap_or_else(|| allocate_name(index, credentials)))
            .collect()
    }
}

/// Returns the URLs of the nearest `servers`, with variables set to their defaults. `None` if a default is missing.
fn expand_server_urls(operation: &Operation) -> Vec<Option<String>> {
    let expand_url = |server: &Value| {
        let expand_part = |(literal, name): (&str, Option<&str>)| {
            let default = name.map(|name| &server["variables"][name]["default"]);
            Some(format!("{literal}{}", default.map_or(Some(String::new()), get_scalar_text)?))
        };
        split_path_template(get_short_string(&server["url"])?).map(expand_part).collect()
    };
    let servers = operation.iter_inherited("servers").find(|servers| iter_entries(servers).next().is_some());
    servers.map_or_else(|| vec![Some("/".into())], |servers| iter_entries(servers).map(expand_url).collect())
}
