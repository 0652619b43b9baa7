//! The site's post types, taxonomies and time zone, and lookups in its collections.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    client::{Client, ignore_failure},
    values::{get_id, get_items, get_plain_text, get_text},
};
use crate::catalog::Error;

pub const MAX_PAGE_SIZE: usize = 100;

/// A post type or a taxonomy.
#[derive(Clone)]
pub struct Collection {
    pub slug: String,
    /// The last segment of `route`. For a taxonomy, also the field of a post that lists its terms.
    pub base: String,
    pub route: String,
    /// The slugs of a taxonomy's post types.
    pub post_types: Vec<String>,
}

pub struct TimeZone {
    /// Such as `Asia/Seoul` or `UTC+9`.
    pub name: String,
    pub offset_seconds: i64,
}

impl Collection {
    pub fn from_definition(slug: &str, definition: &Value) -> Option<Self> {
        // Fonts have placeholders in their base.
        let base = definition["rest_base"].as_str().filter(|base| !base.contains('('))?;
        Some(Self {
            slug: slug.into(),
            base: base.into(),
            route: format!("{}/{base}", definition["rest_namespace"].as_str().unwrap_or("wp/v2")),
            post_types: get_items(&definition["types"]).iter().map(|slug| get_text(slug).into()).collect(),
        })
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.slug == name || self.base == name
    }
}

impl Client {
    pub async fn fetch_post_types(&self) -> Result<Vec<Collection>, Error> {
        self.fetch_collections("wp/v2/types").await
    }

    pub async fn fetch_taxonomies(&self) -> Result<Vec<Collection>, Error> {
        self.fetch_collections("wp/v2/taxonomies").await
    }

    async fn fetch_collections(&self, route: &'static str) -> Result<Vec<Collection>, Error> {
        let fetch = async { Ok(self.get_optional(route, &Value::Null).await?.unwrap_or_default()) };
        let definitions = self.get_cached(route, fetch).await?;
        let definitions = definitions.as_object().into_iter().flatten();
        Ok(definitions.filter_map(|(slug, definition)| Collection::from_definition(slug, definition)).collect())
    }

    /// Omits the objects that do not exist, or that the site hides.
    pub async fn fetch_field_by_id(&self, route: &str, field: &str, ids: &[u64]) -> Result<HashMap<u64, Value>, Error> {
        let mut values = HashMap::new();
        for ids in ids.chunks(MAX_PAGE_SIZE) {
            let query = json!({ "include": ids, "per_page": MAX_PAGE_SIZE, "_fields": ["id", field] });
            for item in get_items(&self.get_unless_refused(route, &query).await?) {
                let value = if field == "name" { get_plain_text(&item[field]).into() } else { item[field].clone() };
                values.insert(get_id(item), value);
            }
        }
        Ok(values)
    }

    /// Like `fetch_field_by_id`, but requests only the IDs that are not cached, and omits them if that fails.
    pub async fn get_cached_field_by_id(
        &self,
        route: &str,
        field: &str,
        ids: &[u64],
    ) -> Result<HashMap<u64, Value>, Error> {
        let (cache, format_key) = (&self.site.cache, |id: u64| format!("{field} of {route}/{id}"));
        let (mut values, mut missing_ids) = (HashMap::new(), Vec::new());
        for &id in ids {
            match cache.get_value(&self.viewer, &format_key(id)).await {
                Some(value) => values.extend((!value.is_null()).then(|| (id, Value::clone(&value)))),
                None => missing_ids.push(id),
            }
        }
        if let Some(fetched) = ignore_failure(self.fetch_field_by_id(route, field, &missing_ids).await.map(Some))? {
            for id in missing_ids {
                cache.insert_value(&self.viewer, &format_key(id), fetched.get(&id).cloned().into()).await;
            }
            values.extend(fetched);
        }
        Ok(values)
    }

    /// `None` if the site hides its index.
    pub async fn fetch_time_zone(&self) -> Result<Option<TimeZone>, Error> {
        let query = json!({ "_fields": "timezone_string,gmt_offset" });
        let index = self.get_cached("index", self.get_unless_refused("", &query)).await?;
        let hours = index["gmt_offset"].as_f64().or(get_text(&index["gmt_offset"]).parse().ok());
        Ok(hours.map(|hours| TimeZone {
            name: match get_text(&index["timezone_string"]) {
                "" => format!("UTC{hours:+}"),
                name => name.into(),
            },
            offset_seconds: (hours * 3600.0) as i64,
        }))
    }

    pub async fn fetch_time_zone_name(&self) -> Result<Option<String>, Error> {
        Ok(ignore_failure(self.fetch_time_zone().await)?.map(|zone| zone.name))
    }
}

/// Finds a collection by its slug or its base. `param_name` is for the error.
pub fn find_collection<'a>(
    collections: &'a [Collection],
    name: &str,
    param_name: &str,
) -> Result<&'a Collection, Error> {
    // `tag` is what people call `post_tag`.
    let name = if name == "tag" && !collections.iter().any(|other| other.has_name(name)) { "post_tag" } else { name };
    collections.iter().find(|collection| collection.has_name(name)).ok_or_else(|| {
        let bases: Vec<_> = collections.iter().map(|collection| &collection.base).collect();
        Error::bad_arguments(format!("Invalid arguments: `{param_name}` must be one of {bases:?}, not {name:?}."))
    })
}
