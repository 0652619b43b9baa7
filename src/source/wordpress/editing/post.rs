//! Reads posts of any type for editing, and checks what the caller may do with them.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    fields::{META_PREFIX, build_field_query, compute_version, is_draft_status},
    listing::list_objects,
    plan::{Kind, Step, Target},
    side_effects::{INSPECTED_FIELDS, check_side_effects},
};
use crate::{
    catalog::Error,
    protocol::Object,
    source::wordpress::{
        client::Client,
        collections::{Collection, find_collection},
        settings::ToolGroup,
        values::{get_id, get_items, get_text},
    },
};

/// These have other routes and rules, and some take effect whatever their status.
const EXCLUDED_TYPES: [&str; 6] =
    ["attachment", "nav_menu_item", "wp_font_family", "wp_global_styles", "wp_template", "wp_template_part"];

pub struct EditablePost {
    pub post_type: Collection,
    pub item: Value,
}

pub async fn fetch_editable_types(client: &Client) -> Result<Vec<Collection>, Error> {
    let mut post_types = client.fetch_post_types().await?;
    post_types.retain(|post_type| !EXCLUDED_TYPES.contains(&&*post_type.slug));
    Ok(post_types)
}

/// Resolves the argument `type`.
pub async fn find_editable_type(client: &Client, arguments: &Value) -> Result<Collection, Error> {
    find_collection(&fetch_editable_types(client).await?, arguments["type"].as_str().unwrap_or("post"), "type").cloned()
}

/// Keeps the order, and drops repetitions.
pub fn collect_ids(ids: &Value) -> Vec<u64> {
    get_items(ids).iter().filter_map(Value::as_u64).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

impl EditablePost {
    /// Fails unless the user may edit the post.
    pub async fn fetch(client: &Client, id: u64, field_names: &[&str]) -> Result<Self, Error> {
        let (mut post_types, hint) = (fetch_editable_types(client).await?, client.site.cache.get_type_hint(id).await);
        post_types.sort_by_key(|post_type| Some(&post_type.slug) != hint.as_ref());
        // Only the route of its own type knows an ID.
        for post_type in post_types {
            if let Some(item) =
                client.get_optional(&format!("{}/{id}", post_type.route), &build_query(field_names)).await?
            {
                client.site.cache.insert_type_hint(id, &post_type.slug).await;
                return Ok(Self { post_type, item });
            }
        }
        Err(Error::not_found(format!("No post, page or other editable item has the ID {id}.")))
    }

    /// Takes two requests for each post type, rather than one for each post.
    pub async fn fetch_all(client: &Client, ids: &[u64], field_names: &[&str]) -> Result<Vec<Self>, Error> {
        let (mut posts, mut prefetched) = (Vec::<Self>::new(), HashMap::new());
        for (index, id) in ids.iter().enumerate() {
            if let Some(post) = prefetched.remove(id) {
                posts.push(post);
                continue;
            }
            let post = Self::fetch(client, *id, field_names).await?;
            if index + 1 < ids.len() && posts.iter().all(|other| other.post_type.slug != post.post_type.slug) {
                let items =
                    list_objects(client, &post.get_target(), &ids[index + 1..], &build_query(field_names)).await?;
                let to_post = |item| Self { post_type: post.post_type.clone(), item };
                prefetched.extend(items.into_iter().map(|(id, item)| (id, to_post(item))));
            }
            posts.push(post);
        }
        Ok(posts)
    }

    pub fn get_target(&self) -> Target {
        Target { kind: Kind::Post, route: self.post_type.route.clone(), id: get_id(&self.item) }
    }

    pub fn describe_post(&self) -> String {
        self.get_target().describe_item(&self.item)
    }

    pub fn check_is_draft(&self, verb: &str) -> Result<(), Error> {
        if is_draft_status(&self.item["status"]) {
            return Ok(());
        }
        let (id, status) = (get_id(&self.item), get_text(&self.item["status"]));
        Err(Error::new(format!("Only drafts can be {verb} with this tool, and the status of ID {id} is {status:?}.")))
    }

    /// Without the `publish` group, no tool reaches anything but drafts.
    pub fn check_is_reachable(&self, client: &Client, verb: &str) -> Result<(), Error> {
        if client.site.settings.exposes(ToolGroup::Publish) { Ok(()) } else { self.check_is_draft(verb) }
    }

    /// `reading_tool` is the tool that returns the current version.
    pub fn check_version(&self, version: &Value, is_required: bool, reading_tool: &str) -> Result<(), Error> {
        match version.as_str() {
            None if is_required => Err(Error::bad_arguments(format!(
                "Invalid arguments: this change needs the `version` that {reading_tool} returns."
            ))),
            Some(version) if version != compute_version(&self.item) => Err(Error::conflict(format!(
                "Conflict: {} was modified after that version was read (last at {}), so nothing was written. \
                 Read it again with {reading_tool}.",
                self.describe_post(),
                get_text(&self.item["modified"])
            ))),
            _ => Ok(()),
        }
    }

    /// `new` may have only fields that were fetched.
    pub async fn plan_update(&self, client: &Client, new: Object) -> Result<Step, Error> {
        for name in new.keys() {
            let (fields, key) =
                name.strip_prefix(META_PREFIX).map_or((&self.item, &**name), |key| (&self.item["meta"], key));
            // WordPress would ignore it.
            if fields.get(key).is_none() {
                let post = self.describe_post();
                return Err(Error::bad_arguments(format!("The REST API has no field `{name}` for {post}.")));
            }
        }
        let mut step = Step::new_update(self.get_target(), &self.item, new);
        check_side_effects(client, &mut step, &self.item).await?;
        Ok(step)
    }
}

fn build_query(field_names: &[&str]) -> Value {
    build_field_query(field_names.iter().copied().chain(["type", "title"]).chain(INSPECTED_FIELDS), "edit")
}

pub async fn check_featured_media(client: &Client, arguments: &Value) -> Result<(), Error> {
    let Some(id) = arguments["featured_media"].as_u64().filter(|id| *id > 0) else { return Ok(()) };
    match client.get_optional(&format!("wp/v2/media/{id}"), &json!({ "_fields": "media_type" })).await? {
        Some(file) if file["media_type"] == "image" => Ok(()),
        _ => Err(Error::bad_arguments(format!("`featured_media`: no image has the ID {id}; search_media lists them."))),
    }
}
