//! Looks up the authors, terms and images that posts refer to by ID.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::{
    catalog::Error,
    protocol::Object,
    source::wordpress::{
        client::Client,
        settings::ReadableType,
        values::{get_items, get_plain_text, remove_empty_members},
    },
};

/// The names by ID, for each field of a post. `_embed` would make WordPress look them up again on every call.
#[derive(Default)]
pub struct Names {
    authors: HashMap<u64, Value>,
    images: HashMap<u64, Value>,
    terms: Vec<(String, HashMap<u64, Value>)>,
}

impl Names {
    pub async fn fetch(client: &Client, post_type: &ReadableType, posts: &[Value]) -> Result<Self, Error> {
        let mut names = Self {
            authors: client.get_cached_field_by_id("wp/v2/users", "name", &collect_ids(posts, "author")).await?,
            images: client
                .get_cached_field_by_id("wp/v2/media", "source_url", &collect_ids(posts, "featured_media"))
                .await?,
            terms: Vec::new(),
        };
        for base in post_type.iter_taxonomies() {
            let route = match base {
                "categories" | "tags" => Some(format!("wp/v2/{base}")),
                _ => client
                    .fetch_taxonomies()
                    .await?
                    .into_iter()
                    .find(|other| other.base == base)
                    .map(|found| found.route),
            };
            if let Some(route) = route {
                names.terms.push((
                    base.into(),
                    client.get_cached_field_by_id(&route, "name", &collect_ids(posts, base)).await?,
                ));
            }
        }
        Ok(names)
    }

    /// Returns `{author, terms, featured_image}`. An author or a term whose name is unknown is given by ID.
    pub fn describe_post(&self, post: &Value) -> Value {
        let look_up = |values: &HashMap<u64, Value>, id: &Value| values.get(&id.as_u64()?).cloned();
        let list_terms = |(base, names): &(String, _)| {
            (base.clone(), get_items(&post[base]).iter().map(|id| look_up(names, id).unwrap_or(id.clone())).collect())
        };
        json!({
            "author": look_up(&self.authors, &post["author"]).unwrap_or(post["author"].clone()),
            "terms": remove_empty_members(self.terms.iter().map(list_terms).collect::<Object>().into()),
            "featured_image": look_up(&self.images, &post["featured_media"]),
        })
    }
}

fn collect_ids(posts: &[Value], field: &str) -> Vec<u64> {
    let values = posts.iter().flat_map(|post| get_items(&post[field]).iter().chain([&post[field]]));
    values.filter_map(Value::as_u64).filter(|id| *id > 0).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Returns the ID for the argument `author`, which is an ID or a name.
pub async fn resolve_author(client: &Client, author: &Value) -> Result<Value, Error> {
    let Some(name) = author.as_str().filter(|name| name.parse::<u64>().is_err()) else { return Ok(author.clone()) };
    let name = name.to_lowercase();
    Ok(Value::clone(&*client.get_cached(&format!("author named {name}"), find_author_id(client, &name)).await?))
}

/// Matches a whole name or slug, else whole words of a name. WordPress's search also matches parts of words.
async fn find_author_id(client: &Client, name: &str) -> Result<Value, Error> {
    let query = json!({ "search": name, "per_page": 20, "_fields": "id,name,slug" });
    let users = client.get_unless_refused("wp/v2/users", &query).await?;
    let get_name = |user: &Value| get_plain_text(&user["name"]).to_lowercase();
    let mut matches: Vec<_> =
        get_items(&users).iter().filter(|user| get_name(user) == name || user["slug"] == name).collect();
    if matches.is_empty() {
        let has_words = |user: &&Value| format!(" {} ", get_name(user)).contains(&format!(" {name} "));
        matches.extend(get_items(&users).iter().filter(has_words));
    }
    let reason = match (&matches[..], get_items(&users)) {
        ([user], _) => return Ok(user["id"].clone()),
        _ if users.is_null() => "cannot be a name, because the site hides its users; pass an ID".into(),
        (_, []) => "is the name of no author".into(),
        _ => format!("is not the name of exactly one author; pass one of these IDs: {users}"),
    };
    Err(Error::bad_arguments(format!("Invalid arguments: `author` {reason}.")))
}
