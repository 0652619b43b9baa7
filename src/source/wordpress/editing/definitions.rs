//! The names, descriptions and params of the editing tools.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use serde_json::{Value, json};

use super::{
    comments, drafts, edit_post, media,
    operation::{Planner, WriteOperation},
    sources, undo, update_posts,
};
use crate::{
    catalog::{Effect, UploadParam},
    config::limits::PositiveDuration,
    source::{
        interface::CompiledOperation,
        wordpress::{
            collections::MAX_PAGE_SIZE,
            settings::ToolGroup,
            tool::{
                BuiltinTool, ToolFactory, build_id_list_schema, build_list_params, build_positive_integer_schema,
                build_text_schema, merge_objects,
            },
        },
    },
};

/// For calls that send many requests or a file. Some clients give up after 60 seconds.
const LONG_TIMEOUT: PositiveDuration = PositiveDuration(Duration::from_secs(50));
/// The preview decides whether a call needs confirmation.
const OVERWRITE: Effect = Effect::Destructive { needs_confirmation: false };

pub fn list_editing_tools(factory: &ToolFactory) -> Vec<BuiltinTool> {
    let mut tools = Vec::from(define_source_readers(factory));
    tools.extend(define_draft_writers(factory));
    if factory.site.settings.exposes(ToolGroup::Publish) {
        tools.extend([define_update_posts(factory), define_upload_media(factory), define_update_media(factory)]);
        tools.extend(define_comment_tools(factory));
    }
    let name = undo::format_undo_tool_name(&factory.site.upstream.source_name);
    let params = json!({ "objects": { "type": "array", "items": { "type": "object" } } });
    let mut undo_tool =
        define_write(factory, (&name, "Restore earlier values."), (params, 1), OVERWRITE, |client, arguments| {
            undo::plan_undo(client, arguments).boxed()
        });
    undo_tool.1.is_internal = true;
    tools.push(extend_timeout(factory, undo_tool));
    tools
}

fn define_write(
    factory: &ToolFactory,
    (name, description): (&str, &str),
    (params, required_count): (Value, usize),
    effect: Effect,
    planner: Planner,
) -> BuiltinTool {
    let operation = Arc::new(WriteOperation { site: factory.site.clone(), planner, upload_param: None });
    let entry = factory.create_entry(name, description, params, required_count);
    (entry, CompiledOperation { operation, effect, is_idempotent_write: false, is_internal: false })
}

fn extend_timeout(factory: &ToolFactory, mut tool: BuiltinTool) -> BuiltinTool {
    tool.0.timeout = (factory.site.upstream.limits.timeout.0 < LONG_TIMEOUT.0).then_some(LONG_TIMEOUT);
    tool
}

fn build_ids_schema() -> Value {
    json!({ "type": "array", "items": { "type": "integer", "minimum": 1 }, "minItems": 1, "maxItems": MAX_PAGE_SIZE })
}

fn build_terms_schema(description: &str) -> Value {
    let properties =
        json!({ "taxonomy": build_text_schema("Such as tags or categories."), "name": { "type": "string" } });
    let term = json!({ "type": "object", "properties": properties, "required": ["taxonomy", "name"] });
    json!({ "type": "array", "items": term, "maxItems": 50, "description": description })
}

fn define_source_readers(factory: &ToolFactory) -> [BuiltinTool; 3] {
    let (id, part) = (build_positive_integer_schema(), build_positive_integer_schema());
    let (statuses, search_description): (&[_], _) = match factory.site.settings.exposes(ToolGroup::Publish) {
        true => (
            &["draft", "pending", "future", "private", "trash", "publish"],
            "Search or list drafts and pending posts of any type, or those with another `status`. For navigation \
             menus, pass type wp_navigation and status publish.",
        ),
        false => (&["draft", "pending"], "Search or list drafts and pending posts of any type."),
    };
    let filters =
        json!({ "type": build_text_schema("Default: post."), "status": { "type": "string", "enum": statuses } });
    let mut tools = [
        (
            factory.create_entry("search_drafts", search_description, build_list_params(Value::Null, filters), 0),
            factory.create_read(|_| true, sources::search_drafts),
        ),
        (
            factory.create_entry(
                "get_draft",
                "Read a draft's source and version.",
                json!({ "id": id, "part": part }),
                1,
            ),
            factory.create_read(|_| true, sources::get_draft),
        ),
        (
            factory.create_entry(
                "get_blocks",
                "Outline the blocks of a post of any type, with the paths and version for edit_post. With `path`, \
                 read that block's source.",
                json!({ "id": id, "path": { "type": "string" }, "part": part }),
                1,
            ),
            factory.create_read(|_| true, sources::get_blocks),
        ),
    ];
    tools.iter_mut().for_each(|(entry, _)| entry.is_restricted = true);
    tools
}

fn define_draft_writers(factory: &ToolFactory) -> [BuiltinTool; 3] {
    let (id, text) = (build_positive_integer_schema(), build_text_schema(""));
    let fields = json!({
        "title": text,
        "markdown": build_text_schema("The whole text. It becomes blocks; a URL alone in a paragraph becomes an embed."),
        "content": build_text_schema("Instead of markdown: HTML, with its <!-- wp:… --> block comments."),
        "excerpt": text,
        "categories": build_id_list_schema("IDs from search_terms."),
        "tags": build_id_list_schema("IDs from search_terms."),
        "add_terms": build_terms_schema("Existing terms, by name."),
        "featured_media": { "type": "integer", "minimum": 0, "description": "An image's ID." },
    });
    let creation_params = merge_objects([fields.clone(), json!({ "type": build_text_schema("Default: post.") })]);
    let version = build_text_schema("From get_draft. Needed to replace the text.");
    let update_params = merge_objects([json!({ "id": id, "version": version }), fields]);
    let edit = json!({
        "type": "object",
        "properties": {
            "op": { "type": "string", "enum": ["replace_text", "insert", "replace", "delete", "move"] },
            "find": text, "replace": text, "all": { "type": "boolean" },
            "path": text, "before": text, "after": text, "markdown": text, "html": text,
        },
        "required": ["op"],
    });
    let edit_params = json!({
        "id": id,
        "edits": { "type": "array", "items": edit, "minItems": 1, "maxItems": 100 },
        "version": build_text_schema("From get_blocks. Needed with paths."),
    });
    let subject = if factory.site.settings.exposes(ToolGroup::Publish) { "post, page or menu" } else { "draft" };
    let edit_description = format!(
        "Edit part of a {subject}; all edits apply or none. replace_text(find, replace, all?) changes visible text, \
         and needs no earlier read. insert(before|after, markdown|html), replace(path, markdown|html), delete(path) \
         and move(path, before|after) take paths from get_blocks; insert without one appends. Every edit refers to \
         the text before this call."
    );
    [
        define_write(
            factory,
            ("create_draft", "Create a draft of any type. It is not published."),
            (creation_params, 1),
            Effect::Write,
            |client, arguments| drafts::plan_creation(client, arguments).boxed(),
        ),
        define_write(
            factory,
            ("update_draft", "Replace the given fields of a draft. To change part of its text, use edit_post."),
            (update_params, 1),
            OVERWRITE,
            |client, arguments| drafts::plan_update(client, arguments).boxed(),
        ),
        define_write(factory, ("edit_post", &edit_description), (edit_params, 2), OVERWRITE, |client, arguments| {
            edit_post::plan_edits(client, arguments).boxed()
        }),
    ]
}

fn define_update_posts(factory: &ToolFactory) -> BuiltinTool {
    let text = build_text_schema("");
    let params = json!({
        "ids": build_ids_schema(),
        "title": text,
        "slug": text,
        "excerpt": text,
        "status": { "type": "string", "enum": ["publish", "future", "draft", "pending", "private", "trash"] },
        "date": build_text_schema("Such as 2030-05-01T09:00:00, in the site's time zone unless it has an offset."),
        "featured_media": { "type": "integer", "minimum": 0, "description": "An image's ID, or 0 for none." },
        "parent": { "type": "integer", "minimum": 0 },
        "meta": { "type": "object", "description": "Custom fields to set." },
        "add_terms": build_terms_schema("Missing terms are created."),
        "remove_terms": build_terms_schema("By name."),
    });
    let description =
        "Publish, schedule (status future, with a date), trash, retag or otherwise change posts of any type.";
    let tool = define_write(factory, ("update_posts", description), (params, 1), OVERWRITE, |client, arguments| {
        update_posts::plan_updates(client, arguments).boxed()
    });
    extend_timeout(factory, tool)
}

fn define_upload_media(factory: &ToolFactory) -> BuiltinTool {
    let text = build_text_schema("");
    let attachment = json!({ "download_url": text, "file_id": text, "mime_type": text, "file_name": text });
    let params = json!({
        "filename": { "type": "string", "maxLength": 200 },
        "base64": text,
        "url": build_text_schema("A public HTTPS address."),
        "file": {
            "type": "object",
            "description": "An attachment in ChatGPT.",
            "properties": attachment,
            "required": ["download_url", "file_id"],
        },
        "alt_text": text,
    });
    let description = format!(
        "Add a file of up to {} to the media library. Without `base64`, `url` or `file`, returns a link at which the \
         user uploads it; search_media then finds it.",
        factory.site.upstream.limits.request_size
    );
    let planner: Planner = |client, arguments| media::plan_upload(client, arguments).boxed();
    let (mut entry, mut compiled) =
        define_write(factory, ("upload_media", &description), (params, 1), Effect::Write, planner);
    // Keeps the file, and the signed URL of an attachment, out of the log and the journal.
    entry.params.iter_mut().for_each(|param| param.options.secret = matches!(&*param.name, "base64" | "file"));
    let alternatives = vec!["url".into(), "file".into()];
    let upload_param = Some(UploadParam { name: "base64".into(), alternatives, attachment_name: Some("file".into()) });
    compiled.operation = Arc::new(WriteOperation { site: factory.site.clone(), planner, upload_param });
    extend_timeout(factory, (entry, compiled))
}

fn define_update_media(factory: &ToolFactory) -> BuiltinTool {
    let text = build_text_schema("");
    let params = json!({
        "id": build_positive_integer_schema(), "alt_text": text, "title": text, "caption": text, "description": text,
    });
    let description = "Change a file in the media library. Posts that already show it keep their own alt text.";
    define_write(factory, ("update_media", description), (params, 1), OVERWRITE, |client, arguments| {
        media::plan_update(client, arguments).boxed()
    })
}

fn define_comment_tools(factory: &ToolFactory) -> [BuiltinTool; 2] {
    let status = json!({ "type": "string", "enum": ["approved", "hold", "spam", "trash"] });
    let moderate = define_write(
        factory,
        ("moderate_comments", "Approve comments, hold them, or move them to spam or the trash."),
        (json!({ "ids": build_ids_schema(), "status": status }), 2),
        OVERWRITE,
        |client, arguments| comments::plan_moderation(client, arguments).boxed(),
    );
    let reply = define_write(
        factory,
        ("reply_to_comment", "Publish a reply to an approved comment."),
        (json!({ "id": build_positive_integer_schema(), "markdown": { "type": "string", "minLength": 1 } }), 2),
        Effect::Write,
        |client, arguments| comments::plan_reply(client, arguments).boxed(),
    );
    [extend_timeout(factory, moderate), reply]
}
