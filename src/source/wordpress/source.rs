//! Opens a WordPress source, and lists its built-in tools.

use std::sync::Arc;

use anyhow::Result;

use super::{
    client::Site,
    dialect::WordPressDialect,
    editing::list_editing_tools,
    health::check_site_health,
    reading::list_reading_tools,
    settings::{KEY_NAMES, SiteSettings, ToolGroup},
    tool::{BuiltinTool, ToolFactory},
};
use crate::{
    config::{
        SourceLocation, Variables,
        entry::{EntryConfig, OperationConfig},
        limits::Limits,
        source::SourceConfig,
    },
    http_client::BlockingClient,
    source::{
        http::HttpSource,
        interface::{CompiledOperation, Source},
    },
    transform::FilterCompiler,
};

/// Each request occupies a PHP worker, and a small site has only four or five to share with its visitors.
const DEFAULT_CONCURRENCY: usize = 2;

struct WordPressSource {
    http: HttpSource,
    site: Arc<Site>,
    source_location: SourceLocation,
}

pub fn open_source(config: &SourceConfig, variables: &Variables, limits: &Limits) -> Result<Box<dyn Source>> {
    let concurrency = DEFAULT_CONCURRENCY.min(limits.upstream_connections);
    let (settings, http_config): (SiteSettings, _) = config.split_keys(&KEY_NAMES)?;
    let (dialect, source_location) = (Arc::new(WordPressDialect::default()), config.source_location.clone());
    let source = HttpSource::new(&http_config, variables, limits, concurrency, Some(dialect.clone()))?;
    // The first three segments are the scheme and the host.
    if source.get_address().split('/').skip(3).any(|segment| matches!(segment, "wp-json" | "wp-admin")) {
        return Err(source.url_location.error("a wordpress source's `url` is the site's home, without /wp-json"));
    }
    if settings.exposes(ToolGroup::Publish) && !settings.exposes(ToolGroup::Drafts) {
        return Err(source_location.error("`expose` has \"publish\", which builds on \"drafts\"; add that too"));
    }
    if settings.exposes(ToolGroup::Drafts) && !source.allows_writes() {
        return Err(source_location.error("`expose` has tools that change the site; set `writes = true`"));
    }
    let site = Site::new(source.upstream.clone(), dialect, settings);
    Ok(Box::new(WordPressSource { http: source, site: site.into(), source_location }))
}

impl Source for WordPressSource {
    fn compile_operation(
        &self,
        entry: &EntryConfig,
        config: OperationConfig,
        filters: &mut FilterCompiler,
    ) -> Result<CompiledOperation> {
        self.http.compile_operation(entry, config, filters)
    }

    fn list_builtin_tools(&self) -> Result<Vec<BuiltinTool>> {
        let (factory, mut tools) =
            (ToolFactory { site: &self.site, source_location: &self.source_location }, Vec::new());
        if self.site.settings.exposes(ToolGroup::Read) {
            tools.extend(list_reading_tools(&factory));
        }
        if self.site.settings.exposes(ToolGroup::Drafts) {
            tools.extend(list_editing_tools(&factory));
        }
        Ok(tools)
    }

    fn check_health(&self) -> Result<String> {
        check_site_health(self.get_address(), self.http.upstream.credential.as_ref(), &self.http.create_client())
    }

    fn allows_writes(&self) -> bool {
        self.http.allows_writes()
    }

    fn needs_sign_in(&self) -> bool {
        self.http.upstream.credential.is_none()
    }

    fn get_address(&self) -> &str {
        self.http.get_address()
    }

    fn create_blocking_client(&self) -> Option<BlockingClient> {
        Some(self.http.create_client())
    }
}
