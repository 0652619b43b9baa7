//! The names, descriptions and params of the reading tools.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{lists, posts, search};
use crate::{
    catalog::Error,
    source::wordpress::{
        client::Client,
        settings::{ReadableType, SiteSettings, ToolGroup},
        tool::{
            BuiltinTool, ToolFactory, build_id_list_schema, build_list_params, build_positive_integer_schema,
            build_text_schema, merge_objects,
        },
    },
};

pub fn list_reading_tools(factory: &ToolFactory) -> Vec<BuiltinTool> {
    let settings = &factory.site.settings;
    let mut tools = vec![
        define_tool(
            factory,
            ("search", "Search all of the site's posts, pages and other content. Read a result with fetch."),
            (json!({ "query": { "type": "string", "minLength": 1 }, "page": build_positive_integer_schema() }), 1),
            search::search_site,
        ),
        define_tool(
            factory,
            ("fetch", "Read any post or page as Markdown, by its ID or URL. Long text has a next_part."),
            (json!({ "id": { "type": ["string", "integer"] }, "part": build_positive_integer_schema() }), 1),
            search::fetch_document,
        ),
    ];
    let (named_types, shared_types): (Vec<_>, Vec<_>) =
        settings.post_types.iter().partition(|(slug, _)| settings.has_own_tools(slug));
    let mut documented_name = None;
    for (slug, post_type) in named_types {
        let names = [format!("search_{}", post_type.get_base()), format!("get_{slug}")]
            .map(|name| name.replace(['-', '.'], "_"));
        let label = post_type.label.as_deref().unwrap_or(post_type.get_base());
        let types = PostTypes { label, post_types: vec![post_type.clone()], has_type_param: false };
        tools.extend(define_post_tools(factory, &names, types, documented_name.as_deref()));
        documented_name.get_or_insert_with(|| names[0].clone());
    }
    if !shared_types.is_empty() {
        let post_types = settings.iter_custom_types().map(|(_, post_type)| post_type.clone()).collect();
        let names = ["search_content".into(), "get_content".into()];
        let types = PostTypes { label: "other items", post_types, has_type_param: true };
        tools.extend(define_post_tools(factory, &names, types, documented_name.as_deref()));
    }
    let taxonomy = build_text_schema("categories, tags, or another filter of a search tool.");
    let parent = build_id_list_schema("Only files attached to these posts.");
    tools.extend([
        define_tool(
            factory,
            ("search_terms", "Search or list categories, tags and other terms, with their IDs."),
            (build_list_params(json!({ "taxonomy": taxonomy }), Value::Null), 1),
            lists::search_terms,
        ),
        define_tool(
            factory,
            ("search_media", "Search or list images and other uploaded files."),
            (build_list_params(Value::Null, json!({ "parent": parent })), 0),
            lists::search_media,
        ),
        define_comment_tool(factory),
    ]);
    tools
}

fn define_tool<F: Future<Output = Result<Value, Error>> + Send + 'static>(
    factory: &ToolFactory,
    (name, description): (&str, &str),
    (params, required_count): (Value, usize),
    read: impl Fn(Client, Value) -> F + Send + Sync + 'static,
) -> BuiltinTool {
    let is_private = factory.site.settings.private;
    (factory.create_entry(name, description, params, required_count), factory.create_read(move |_| is_private, read))
}

/// What one pair of tools reads.
struct PostTypes<'a> {
    label: &'a str,
    post_types: Vec<ReadableType>,
    /// Whether the argument `type` selects one of `post_types`.
    has_type_param: bool,
}

/// Only one search tool describes the params that all share. `documented_name` is that tool, unless it is this one.
fn define_post_tools(
    factory: &ToolFactory,
    [search_name, get_name]: &[String; 2],
    PostTypes { label, post_types, has_type_param }: PostTypes,
    documented_name: Option<&str>,
) -> [BuiltinTool; 2] {
    let bases: Vec<_> = post_types.iter().map(ReadableType::get_base).collect();
    let type_param = if has_type_param { json!({ "type": { "type": "string", "enum": bases } }) } else { Value::Null };
    let filters = build_filter_params(&factory.site.settings, Some(&post_types[0]).filter(|_| !has_type_param));
    let mut search_params = build_list_params(type_param.clone(), filters);
    let search_description = match documented_name {
        Some(name) => format!("Like {name}, for {label}."),
        None => {
            add_param_descriptions(&mut search_params);
            format!("Search or list {label}, newest first. Dates are in the site's time zone.")
        }
    };
    let id_params = json!({ "id": { "type": "integer" }, "part": build_positive_integer_schema() });
    let (post_types, type_count) = (Arc::new(post_types), usize::from(has_type_param));
    let select_type = move |arguments: &Value| {
        post_types.iter().find(|other| arguments["type"] == other.get_base()).unwrap_or(&post_types[0]).clone()
    };
    let select_search_type = select_type.clone();
    [
        define_tool(
            factory,
            (search_name, &search_description),
            (search_params, type_count),
            move |client, arguments| posts::search_posts(client, select_search_type(&arguments), arguments),
        ),
        define_tool(
            factory,
            (get_name, &format!("Read {label} by ID.")),
            (merge_objects([type_param, id_params]), type_count + 1),
            move |client, arguments| posts::get_post(client, select_type(&arguments), arguments),
        ),
    ]
}

fn add_param_descriptions(params: &mut Value) {
    for (name, keyword, text) in [
        ("per_page", "description", "Default: 10."),
        ("include", "description", "Only these IDs."),
        ("after", "format", "date-time"),
        ("before", "format", "date-time"),
        ("author", "description", "A name or ID."),
        ("with_content", "description", "Give each text, not just its start."),
    ] {
        params.get_mut(name).into_iter().for_each(|schema| schema[keyword] = text.into());
    }
}

fn build_filter_params(settings: &SiteSettings, post_type: Option<&ReadableType>) -> Value {
    let text = build_text_schema("");
    let mut params = json!({
        "slug": text,
        "after": text,
        "before": text,
        "orderby": { "type": "string", "enum": ["date", "modified", "title", "relevance"] },
        "order": { "type": "string", "enum": ["asc", "desc"] },
        "with_content": { "type": "boolean" },
    });
    for filter in post_type.iter().flat_map(|post_type| &post_type.filters) {
        params[filter] = match filter.as_str() {
            "author" => json!({ "type": ["string", "integer"] }),
            "lang" => build_text_schema("A language code."),
            _ => build_id_list_schema("IDs from search_terms."),
        };
    }
    if settings.private {
        params["status"] =
            json!({ "type": "string", "enum": ["publish", "future", "draft", "pending", "private", "any"] });
    }
    params
}

fn define_comment_tool(factory: &ToolFactory) -> BuiltinTool {
    let (settings, mut filters) =
        (&factory.site.settings, json!({ "post": build_id_list_schema("Only on these posts.") }));
    if settings.exposes(ToolGroup::Publish) {
        let description = "Default: approved. The others need write access; hold awaits moderation.";
        filters["status"] =
            json!({ "type": "string", "enum": ["approved", "hold", "spam", "trash"], "description": description });
    }
    let (params, is_private) = (build_list_params(Value::Null, filters), settings.private);
    let entry = factory.create_entry("search_comments", "Search or list comments, newest first.", params, 0);
    let sends_credential = move |arguments: &_| is_private || lists::selects_hidden_comments(arguments);
    (entry, factory.create_read(sends_credential, lists::search_comments))
}
