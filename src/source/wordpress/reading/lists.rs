//! Pages of a collection, and the tools that list terms, media and comments.

use serde_json::{Value, json};

use crate::{
    catalog::Error,
    protocol::Object,
    source::wordpress::{
        client::Client,
        collections::find_collection,
        tool::merge_objects,
        values::{get_id, get_items, get_plain_text, get_source, get_text},
    },
    transform::html::convert_to_markdown,
};

/// Returns `{total, more, items}`. The arguments are the query, except for the members of `overrides`.
pub async fn fetch_page(client: &Client, route: &str, arguments: &Value, overrides: Value) -> Result<Value, Error> {
    let reply = client.get(route, &merge_objects([arguments.clone(), overrides])).await?;
    if !reply.body.is_array() {
        return Err(Error::new("The site's response is not a list. A plugin may have replaced this route."));
    }
    let mut page =
        json!({ "total": reply.get_total(), "more": reply.has_page_after(arguments["page"].as_u64().unwrap_or(1)) });
    page["items"] = reply.body;
    Ok(page)
}

pub fn iter_items_mut(page: &mut Value) -> impl Iterator<Item = &mut Value> {
    page["items"].as_array_mut().into_iter().flatten().filter(|item| item.is_object())
}

/// Saves a later call by ID the requests that find its type. `field` has the slug of the type.
pub async fn cache_post_types(client: &Client, posts: &[Value], field: &str) {
    for post in posts {
        client.site.cache.insert_type_hint(get_id(post), get_text(&post[field])).await;
    }
}

pub fn count_content_bytes(items: &[Value]) -> usize {
    items.iter().map(|item| get_source(&item["content"]).len() + get_source(&item["excerpt"]).len()).sum()
}

pub async fn search_terms(client: Client, arguments: Value) -> Result<Value, Error> {
    let mut taxonomies = client.fetch_taxonomies().await?;
    // The others, such as menus, are not public.
    let is_filter = |base: &String| client.site.settings.post_types.values().any(|other| other.filters.contains(base));
    taxonomies.retain(|taxonomy| matches!(&*taxonomy.slug, "category" | "post_tag") || is_filter(&taxonomy.base));
    let taxonomy = find_collection(&taxonomies, get_text(&arguments["taxonomy"]), "taxonomy")?;
    let overrides = json!({ "taxonomy": null, "_fields": "id,name,count,parent" });
    let mut page = fetch_page(&client, &taxonomy.route, &arguments, overrides).await?;
    iter_items_mut(&mut page).for_each(|term| term["name"] = get_plain_text(&term["name"]).into());
    Ok(page)
}

pub async fn search_media(client: Client, arguments: Value) -> Result<Value, Error> {
    let overrides = json!({ "_fields": "id,title,mime_type,source_url,alt_text" });
    let mut page = fetch_page(&client, "wp/v2/media", &arguments, overrides).await?;
    for file in iter_items_mut(&mut page) {
        *file = json!({
            "id": file["id"],
            "title": get_plain_text(&file["title"]),
            "mime_type": file["mime_type"],
            "url": file["source_url"],
            "alt_text": file["alt_text"],
        });
    }
    Ok(page)
}

pub fn selects_hidden_comments(arguments: &Object) -> bool {
    arguments.get("status").is_some_and(|status| status != "approved")
}

pub async fn search_comments(client: Client, arguments: Value) -> Result<Value, Error> {
    let is_hidden = arguments.as_object().is_some_and(selects_hidden_comments);
    if is_hidden && !client.context.0.caller.can_write() {
        return Err(Error::new("Only a caller with write access may list comments that are not approved."));
    }
    let status = Some(&arguments["status"]).filter(|_| is_hidden);
    let overrides = json!({ "status": status, "_fields": "id,post,parent,author_name,date,content" });
    let mut page = fetch_page(&client, "wp/v2/comments", &arguments, overrides).await?;
    let content_bytes = count_content_bytes(get_items(&page["items"]));
    let convert_comments = move || {
        for comment in iter_items_mut(&mut page) {
            comment["author_name"] = get_plain_text(&comment["author_name"]).into();
            comment["content"] = convert_to_markdown(get_source(&comment["content"]))?.into();
        }
        Ok(page)
    };
    client.run_transform(content_bytes, convert_comments).await?
}
