//! The site-wide `search` and `fetch`, whose results have the shape that ChatGPT's connectors expect.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::{
    lists::{cache_post_types, count_content_bytes, fetch_page},
    posts::{find_post_type, is_protected, read_post},
};
use crate::{
    catalog::Error,
    source::wordpress::{
        client::Client,
        settings::ReadableType,
        values::{get_id, get_items, get_plain_text, get_text, remove_empty_members},
    },
    transform::blocks::strip_shortcodes,
};

const SNIPPET_BYTES: usize = 240;
const BYTES_BEFORE_MATCH: usize = 80;

pub async fn search_site(client: Client, arguments: Value) -> Result<Value, Error> {
    let query = get_text(&arguments["query"]).to_owned();
    let overrides = json!({ "query": null, "search": query, "_fields": "id,title,url,subtype" });
    let page = fetch_page(&client, "wp/v2/search", &arguments, overrides).await?;
    cache_post_types(&client, get_items(&page["items"]), "subtype").await;
    let mut ids_by_type = BTreeMap::<_, Vec<_>>::new();
    for result in get_items(&page["items"]) {
        ids_by_type.entry(get_text(&result["subtype"])).or_default().push(get_id(result));
    }
    let mut posts = Vec::new();
    for (slug, ids) in ids_by_type {
        if let Some(post_type) = find_readable_type(&client, slug).await? {
            let query = json!({ "include": ids, "_fields": "id,content,excerpt,class_list" });
            posts.extend_from_slice(get_items(&client.get_or_null(&post_type.route, &query).await?));
        }
    }
    let content_bytes = count_content_bytes(&posts);
    let build_results = move || {
        let build_result = |result: &Value| {
            let post = posts.iter().find(|post| post["id"] == result["id"] && !is_protected(post));
            let text = post.map(|post| get_plain_text(post.get("content").unwrap_or(&post["excerpt"])));
            json!({
                "id": get_id(result).to_string(),
                "title": get_plain_text(&result["title"]),
                "url": result["url"],
                "type": result["subtype"],
                "snippet": extract_snippet(&strip_shortcodes(&text.unwrap_or_default()), &query),
            })
        };
        let results: Vec<_> = get_items(&page["items"]).iter().map(build_result).collect();
        json!({ "results": results, "total": page["total"], "more": page["more"] })
    };
    client.run_transform(content_bytes, build_results).await
}

/// Returns the text around the whole query, else around its first word that occurs, else the start.
fn extract_snippet(text: &str, query: &str) -> String {
    // Keeps the offsets valid, which a character whose lowercase form has another length would not.
    let fold_case = |text: &str| -> String {
        text.chars()
            .map(|c| c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8()).unwrap_or(c))
            .collect()
    };
    let (folded_text, query) = (fold_case(text), fold_case(&query.replace('"', "")));
    let offset = [query.trim()].into_iter().chain(query.split_whitespace()).find_map(|term| folded_text.find(term));
    let start = text.floor_char_boundary(offset.unwrap_or(0).saturating_sub(BYTES_BEFORE_MATCH));
    let end = text.floor_char_boundary(start + SNIPPET_BYTES);
    [if start > 0 { "…" } else { "" }, text[start..end].trim(), if end < text.len() { "…" } else { "" }].concat()
}

/// A type that was registered after `init` ran is not in the settings.
async fn find_readable_type(client: &Client, slug: &str) -> Result<Option<ReadableType>, Error> {
    if let Some(post_type) = client.site.settings.post_types.get(slug) {
        return Ok(Some(post_type.clone()));
    }
    let post_type = client.fetch_post_types().await?.into_iter().find(|post_type| post_type.slug == slug);
    Ok(post_type.map(|post_type| ReadableType { route: post_type.route, label: None, filters: Vec::new() }))
}

pub async fn fetch_document(client: Client, arguments: Value) -> Result<Value, Error> {
    let reference = get_text(&arguments["id"]).trim();
    let id = match arguments["id"].as_u64().or(reference.parse().ok()) {
        Some(id) => id,
        None => resolve_url(&client, reference).await?,
    };
    let settings = &client.site.settings;
    let slug = match client.site.cache.get_type_hint(id).await.filter(|slug| settings.post_types.contains_key(slug)) {
        None => find_post_type(&client, id).await?,
        slug => slug,
    };
    // The search route knows only published posts, and a plugin may have closed it.
    let slugs = slug.map_or(settings.post_types.keys().cloned().collect(), |slug| vec![slug]);
    for slug in slugs {
        let Some(post_type) = find_readable_type(&client, &slug).await? else { continue };
        if let Some(mut post) = read_post(&client, &post_type, id, &arguments["part"]).await? {
            let [_, title, text, url, next_part] =
                ["id", "title", "content", "link", "next_part"].map(|name| post[name].take());
            post["type"] = slug.into();
            return Ok(remove_empty_members(json!({
                "id": id.to_string(),
                "title": title,
                "text": get_text(&text),
                "url": url,
                "metadata": remove_empty_members(post),
                "next_part": next_part,
            })));
        }
    }
    Err(Error::not_found(format!("ID {id} was not found, or is not public.")))
}

/// Finds the post with that link. The URL itself is never requested.
async fn resolve_url(client: &Client, reference: &str) -> Result<u64, Error> {
    let home_url = Url::parse(&format!("{}/", client.site.upstream.base_url)).map_err(Error::other)?;
    let not_found_error =
        || Error::not_found("`id` is neither an ID nor the URL of a public post on this site; try search.");
    let url = home_url.join(reference).map_err(|_| not_found_error())?;
    let get_host = |url: &Url| url.host_str().unwrap_or_default().trim_start_matches("www.").to_owned();
    let id_param = url.query_pairs().find(|(name, _)| matches!(&**name, "p" | "page_id"));
    if let Some(id) = id_param.and_then(|(_, id)| id.parse().ok()).filter(|_| get_host(&url) == get_host(&home_url)) {
        return Ok(id);
    }
    let get_address = |url: &Url| {
        let path = percent_decode_str(url.path()).decode_utf8_lossy().trim_end_matches('/').to_lowercase();
        (get_host(url), path)
    };
    let address = get_address(&url);
    // With plain permalinks, the link of a custom type is `?TYPE=SLUG`.
    let query_slug = url.query_pairs().find(|(name, _)| client.site.settings.post_types.contains_key(&**name));
    let last_segment = address.1.rsplit('/').next().unwrap_or_default().trim_end_matches(".html");
    let slug = query_slug.as_ref().map_or(last_segment, |(_, slug)| slug);
    // Some permalink structures end with the ID.
    let queries = [Some(("slug", slug)), slug.parse::<u64>().ok().map(|_| ("include", slug))];
    for (name, value) in queries.into_iter().flatten().filter(|_| !slug.is_empty()) {
        for (type_slug, post_type) in &client.site.settings.post_types {
            let posts = client.get_optional(&post_type.route, &json!({ name: value, "_fields": "id,link" })).await?;
            let has_address =
                |post: &&Value| Url::parse(get_text(&post["link"])).is_ok_and(|link| get_address(&link) == address);
            if let Some(post) = posts.iter().flat_map(get_items).find(has_address) {
                client.site.cache.insert_type_hint(get_id(post), type_slug).await;
                return Ok(get_id(post));
            }
        }
    }
    Err(not_found_error())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snippet_shows_the_match_in_any_case() {
        let text = format!("İ{} Écran plat {}", "가".repeat(200), "나".repeat(200));
        for query in ["écran PLAT", "missing écran"] {
            let snippet = extract_snippet(&text, query);
            assert!(snippet.contains("Écran plat") && snippet.starts_with('…') && snippet.len() < 250, "{snippet}");
        }
    }
}
