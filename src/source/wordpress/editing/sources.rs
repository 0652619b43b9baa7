//! The tools that read the source of posts: `search_drafts`, `get_draft` and `get_blocks`.

use serde_json::{Value, json};

use super::{
    fields::{TEXT_FIELDS, compute_version, read_field},
    post::{EditablePost, find_editable_type},
    terms::TERM_ID_PARAMS,
};
use crate::{
    catalog::Error,
    source::wordpress::{
        client::Client,
        collections::MAX_PAGE_SIZE,
        parts::{MAX_PART_BYTES, select_part, select_text_part},
        tool::merge_objects,
        values::{get_id, get_items, get_source},
    },
    transform::blocks::{build_outline, get_block_source},
};

/// Above this, `total` is unknown.
const MAX_COUNTED_POST_COUNT: u64 = 300;

/// WordPress counts posts before it removes those that the user may not edit, so they are counted here.
pub async fn search_drafts(client: Client, arguments: Value) -> Result<Value, Error> {
    let post_type = find_editable_type(&client, &arguments).await?;
    let page_size = arguments["per_page"].as_u64().unwrap_or(10) as usize;
    let start = page_size.saturating_mul(arguments["page"].as_u64().unwrap_or(1) as usize - 1);
    let (mut posts, mut has_more) = (Vec::new(), true);
    for page in 1.. {
        let overrides = json!({
            "type": null,
            "status": arguments["status"].as_str().unwrap_or("draft,pending"),
            "context": "edit",
            "page": page,
            "per_page": MAX_PAGE_SIZE,
            "_fields": "id,status,title.raw,modified",
        });
        let reply = client.get(&post_type.route, &merge_objects([arguments.clone(), overrides])).await?;
        posts.extend_from_slice(get_items(&reply.body));
        has_more = reply.has_page_after(page) == Some(true);
        let is_countable = reply.get_total().is_some_and(|total| total <= MAX_COUNTED_POST_COUNT);
        if !has_more || !is_countable && posts.len() >= start.saturating_add(page_size) {
            break;
        }
    }
    for post in posts.iter().skip(start).take(page_size) {
        client.site.cache.insert_type_hint(get_id(post), &post_type.slug).await;
    }
    let convert_post = |post: &Value| merge_objects([post.clone(), json!({ "title": read_field(post, "title") })]);
    Ok(json!({
        "total": (!has_more).then_some(posts.len()),
        "more": has_more || posts.len() > start.saturating_add(page_size),
        "items": posts.iter().skip(start).take(page_size).map(convert_post).collect::<Value>(),
    }))
}

pub async fn get_draft(client: Client, arguments: Value) -> Result<Value, Error> {
    let post = EditablePost::fetch(&client, get_id(&arguments), &[&TEXT_FIELDS[..], &TERM_ID_PARAMS].concat()).await?;
    post.check_is_draft("read")?;
    let names = ["id", "type", "status", "title", "excerpt", "categories", "tags", "modified"];
    let fields = names.into_iter().filter(|name| post.item.get(name).is_some());
    let mut draft: Value = fields.map(|name| (name, read_field(&post.item, name))).collect();
    let (content, next_part) = select_text_part(get_source(&post.item["content"]), &arguments["part"])?;
    (draft["version"], draft["content"]) = (compute_version(&post.item).into(), content.into());
    Ok(add_next_part(draft, next_part))
}

pub async fn get_blocks(client: Client, arguments: Value) -> Result<Value, Error> {
    let post = EditablePost::fetch(&client, get_id(&arguments), &TEXT_FIELDS).await?;
    post.check_is_reachable(&client, "read")?;
    let content_bytes = get_source(&post.item["content"]).len();
    let describe_blocks = move || {
        let (version, source, part) =
            (compute_version(&post.item), get_source(&post.item["content"]), &arguments["part"]);
        let to_error = |error| Error::new(format!("The blocks cannot be read: {error}."));
        if let Some(path) = arguments["path"].as_str() {
            let (name, source) = get_block_source(source, path).map_err(to_error)?;
            let (source, next_part) = select_text_part(source, part)?;
            return Ok(add_next_part(
                json!({ "version": version, "path": path, "name": name, "source": source }),
                next_part,
            ));
        }
        let (mut parts, mut part_bytes) = (vec![Vec::new()], 0);
        for entry in build_outline(source).map_err(to_error)? {
            let entry_bytes = serde_json::to_string(&entry)?.len() + 1;
            if part_bytes + entry_bytes > MAX_PART_BYTES {
                parts.push(Vec::new());
                part_bytes = 0;
            }
            part_bytes += entry_bytes;
            parts.last_mut().expect("there is a first part").push(entry);
        }
        let (blocks, next_part) = select_part(parts, part)?;
        Ok(add_next_part(json!({ "version": version, "blocks": blocks }), next_part))
    };
    client.run_transform(content_bytes, describe_blocks).await?
}

fn add_next_part(mut result: Value, next_part: Option<usize>) -> Value {
    next_part.into_iter().for_each(|number| result["next_part"] = number.into());
    result
}
