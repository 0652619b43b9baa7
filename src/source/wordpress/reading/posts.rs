//! The `search_…` and `get_…` tools of a post type.

use serde_json::{Value, json};

use super::{
    lists::{cache_post_types, count_content_bytes, fetch_page, iter_items_mut},
    names::{Names, resolve_author},
};
use crate::{
    catalog::Error,
    source::wordpress::{
        client::Client,
        parts::{MAX_PART_BYTES, select_text_part},
        routing::complete_date_time,
        settings::ReadableType,
        tool::merge_objects,
        values::{get_id, get_items, get_plain_text, get_source, get_text, remove_empty_members},
    },
    transform::{blocks::strip_shortcodes, html::convert_to_markdown},
};

const EXCERPT_CHARACTER_COUNT: usize = 80;

/// A post type without an editor has no `content`; WordPress 6.5 added `class_list`.
pub fn is_protected(post: &Value) -> bool {
    post["content"]["protected"] == true
        || post["excerpt"]["protected"] == true
        || get_items(&post["class_list"]).iter().any(|class| class == "post-password-required")
}

fn list_fields<'a>(post_type: &'a ReadableType, other_fields: &'a str) -> Vec<&'a str> {
    ["id,type,status,title,date,link,author,featured_media,class_list", other_fields]
        .into_iter()
        .chain(post_type.iter_taxonomies())
        .collect()
}

pub async fn search_posts(client: Client, post_type: ReadableType, arguments: Value) -> Result<Value, Error> {
    let (with_content, is_private) = (arguments["with_content"] == true, client.site.settings.private);
    let complete_date = |name: &str| complete_date_time(&arguments[name]).unwrap_or(arguments[name].clone());
    let overrides = json!({
        "type": null,
        "with_content": null,
        "after": complete_date("after"),
        "before": complete_date("before"),
        "author": resolve_author(&client, &arguments["author"]).await?,
        "_fields": list_fields(&post_type, if with_content { "content,excerpt.protected" } else { "excerpt" }),
    });
    let mut page = fetch_page(&client, &post_type.route, &arguments, overrides).await?;
    let posts = get_items(&page["items"]);
    cache_post_types(&client, posts, "type").await;
    let (names, content_bytes) = (Names::fetch(&client, &post_type, posts).await?, count_content_bytes(posts));
    if !posts.is_empty() || arguments.get("after").or(arguments.get("before")).is_some() {
        page["timezone"] = client.fetch_time_zone_name().await?.into();
    }
    let convert_posts = move || {
        for post in iter_items_mut(&mut page) {
            *post = summarize_post(post, &names, with_content, is_private)?;
        }
        limit_content(&mut page);
        Ok(page)
    };
    client.run_transform(content_bytes, convert_posts).await?
}

fn summarize_post(post: &Value, names: &Names, with_content: bool, with_status: bool) -> Result<Value, Error> {
    let mut summary = json!({
        "id": post["id"],
        "status": with_status.then_some(&post["status"]),
        "title": get_plain_text(&post["title"]),
        "date": get_text(&post["date"]).get(..10),
        "link": post["link"],
    });
    if is_protected(post) {
        return Ok(remove_empty_members(merge_objects([summary, json!({ "protected": true, "excerpt": "" })])));
    }
    if with_content {
        summary["content"] = convert_to_markdown(get_source(&post["content"]))?.into();
    } else {
        let excerpt = strip_shortcodes(&get_plain_text(&post["excerpt"]));
        summary["excerpt"] = excerpt.chars().take(EXCERPT_CHARACTER_COUNT).collect::<String>().into();
    }
    Ok(remove_empty_members(merge_objects([summary, names.describe_post(post)])))
}

/// Shares the size of one part among the texts. Short ones stay whole, and leave more for the others.
fn limit_content(page: &mut Value) {
    let mut posts: Vec<_> = iter_items_mut(page).filter(|post| post["content"].is_string()).collect();
    posts.sort_by_key(|post| get_text(&post["content"]).len());
    let (mut remaining_bytes, post_count) = (MAX_PART_BYTES, posts.len());
    for (index, post) in posts.into_iter().enumerate() {
        let content = get_text(&post["content"]);
        let length = content.floor_char_boundary(remaining_bytes / (post_count - index));
        remaining_bytes -= length;
        if length < content.len() {
            post["content"] = content[..length].into();
            post["truncated"] = true.into();
        }
    }
}

pub async fn get_post(client: Client, post_type: ReadableType, arguments: Value) -> Result<Value, Error> {
    let id = get_id(&arguments);
    if let Some(post) = read_post(&client, &post_type, id, &arguments["part"]).await? {
        return Ok(post);
    }
    let settings = &client.site.settings;
    Err(Error::not_found(match find_post_type(&client, id).await? {
        Some(slug) if settings.post_types.contains_key(&slug) && settings.has_own_tools(&slug) => {
            format!("ID {id} is a {slug}; read it with get_{} or fetch.", slug.replace(['-', '.'], "_"))
        }
        Some(slug) => format!("ID {id} is a {slug}; read it with fetch."),
        None => format!("ID {id} was not found, or is not public."),
    }))
}

/// Returns the slug of a published post's type.
pub async fn find_post_type(client: &Client, id: u64) -> Result<Option<String>, Error> {
    let results = client.get_or_null("wp/v2/search", &json!({ "include": id, "_fields": "id,subtype" })).await?;
    Ok(get_items(&results).iter().find(|result| get_id(result) == id).map(|result| get_text(&result["subtype"]).into()))
}

/// Returns `None` if the type has no such post that the caller may read.
pub async fn read_post(
    client: &Client,
    post_type: &ReadableType,
    id: u64,
    part: &Value,
) -> Result<Option<Value>, Error> {
    let query = json!({ "_fields": list_fields(post_type, "modified,content,meta,acf,excerpt.protected") });
    let post = client.get_optional(&format!("{}/{id}", post_type.route), &query).await?;
    let Some(mut post) = post.filter(Value::is_object) else { return Ok(None) };
    cache_post_types(client, std::slice::from_ref(&post), "type").await;
    let title = get_plain_text(&post["title"]);
    // WordPress withholds only the content of a protected post, not its custom fields or footnotes.
    if is_protected(&post) {
        return Ok(Some(json!({ "id": id, "title": title, "link": post["link"], "protected": true, "content": "" })));
    }
    let content = post["content"].take();
    let convert = |content: Value| move || convert_to_markdown(get_source(&content));
    let (has_content, content_bytes) = (!content.is_null(), get_source(&content).len());
    let markdown = client.run_transform(content_bytes, convert(content)).await??;
    let (text, next_part) = select_text_part(&markdown, part)?;
    let names = Names::fetch(client, post_type, std::slice::from_ref(&post)).await?.describe_post(&post);
    let converted = json!({
        "title": title,
        "content": has_content.then_some(text),
        "excerpt": null,
        "class_list": null,
        "type": null,
        "featured_media": post["featured_media"].as_u64().filter(|id| *id > 0),
        "timezone": client.fetch_time_zone_name().await?,
        "next_part": next_part,
    });
    Ok(Some(remove_empty_members(merge_objects([post, names, converted]))))
}
