//! Selects the post types that get reading tools, and the filters of each.

use anyhow::Result;
use serde_json::json;

use super::{site::SiteCollection, tool_set::ToolSet};
use crate::{
    catalog::portable::is_portable_name,
    import::{tool::check_path, writer::sanitize_line},
    protocol::Object,
};

const MAX_TAXONOMY_FILTER_COUNT: usize = 6;
/// A taxonomy with such a base would collide with an argument or a result field of the search tools.
const RESERVED_NAMES: [&str; 8] = ["author", "id", "lang", "order", "page", "search", "status", "type"];

/// Returns the source's `post_types` table.
pub fn describe_post_types(tools: &mut ToolSet) -> Result<Object> {
    let (mut types, taxonomies) = (tools.site.fetch_collections("types")?, tools.site.fetch_collections("taxonomies")?);
    for SiteCollection { collection, .. } in types.extract_if(.., |post_type| !has_supported_names(post_type)) {
        tools.config.report_omission(&collection.route, "the route has an unsupported format; try --namespace");
    }
    // Only the first custom types get tools of their own, and these are the ones that always had them.
    types.sort_by_key(|SiteCollection { collection, .. }| {
        (!matches!(&*collection.slug, "post" | "page"), collection.route == format!("wp/v2/{}", collection.base))
    });
    let describe_type = |SiteCollection { collection, label }: SiteCollection| {
        let arguments = tools.site.get_route_arguments(&collection.route);
        let is_filter =
            |base: &&str| arguments.get(base).is_some() && is_portable_name(base) && !RESERVED_NAMES.contains(base);
        let bases = taxonomies.iter().map(|taxonomy| &*taxonomy.collection.base).filter(is_filter);
        let other_filters = ["author", "lang"].into_iter().filter(|name| arguments.get(name).is_some());
        let filters: Vec<_> = bases.take(MAX_TAXONOMY_FILTER_COUNT).chain(other_filters).collect();
        (collection.slug, json!({ "route": collection.route, "label": sanitize_line(&label, 80), "filters": filters }))
    };
    Ok(types.into_iter().map(describe_type).collect())
}

fn has_supported_names(SiteCollection { collection, .. }: &SiteCollection) -> bool {
    let mut names = collection.route.split('/').chain([&*collection.slug]);
    // The built-in tools for these would have the same names.
    let is_reserved = matches!(&*collection.base, "comments" | "content" | "drafts" | "media" | "terms" | "tools")
        || matches!(&*collection.slug, "blocks" | "content" | "draft");
    names.all(|name| is_portable_name(&name.replace('.', "_"))) && check_path(&collection.route).is_ok() && !is_reserved
}
