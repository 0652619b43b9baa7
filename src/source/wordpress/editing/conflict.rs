//! Updates one object without losing a concurrent edit.
//!
//! WordPress has no compare-and-swap. The object is read just before the write, which leaves a window of one round
//! trip. Afterwards, the status and the revisions of a post show whether somebody saved in that window.

use serde_json::{Value, json};

use super::{
    fields::{META_PREFIX, TEXT_FIELDS, build_request_body, is_html_field, iter_names, read_field, read_fields},
    plan::{Kind, Step, Target, is_hidden},
};
use crate::{
    catalog::Error,
    protocol::Object,
    source::wordpress::{
        client::Client,
        tool::merge_objects,
        values::{get_id, get_items, get_plain_text, get_text},
    },
};

/// Enough for our revision, an autosave and several concurrent saves.
const LISTED_REVISION_COUNT: usize = 6;

/// Returns the object as WordPress stored it. `query` selects its fields.
pub async fn update_object(client: &Client, step: &Step, query: &Value) -> Result<Value, Error> {
    let Step { target, name, old, new, .. } = step;
    let _lock = client.site.lock_object(target.id).await;
    let has_revisions = target.kind == Kind::Post && TEXT_FIELDS.iter().any(|name| new.contains_key(*name));
    let known_revisions = if has_revisions { list_revision_ids(client, target).await? } else { None };
    let current = client.get(&target.get_item_route(), query).await?.body;
    if new.iter().all(|(name, value)| *value == read_field(&current, name)) {
        return Ok(current);
    }
    if let Some(field) = iter_names(old).find(|field| old[*field] != read_field(&current, field)) {
        return Err(Error::conflict(format!(
            "Conflict: somebody has just changed the {field} of {name}, so it was not written."
        )));
    }
    let stored = match write_fields(client, target, new, query).await {
        Err(error) if target.kind == Kind::Post && new.len() > 1 && !error.is_outcome_unknown() => {
            let is_restored = restore_refused_write(client, step, query).await.is_ok();
            return Err(error.with_unknown_outcome(!is_restored));
        }
        result => result?,
    };
    if target.kind == Kind::Post {
        check_concurrent_save(client, step, &stored, known_revisions.as_deref()).await?;
    }
    Ok(stored)
}

async fn write_fields(client: &Client, target: &Target, fields: &Object, query: &Value) -> Result<Value, Error> {
    let (route, is_trashing) = (target.get_item_route(), fields.get("status") == Some(&json!("trash")));
    // The trash has its own method. And a post must not be published, even briefly, if its custom fields are refused.
    let is_early = |(name, _): &(String, Value)| match is_trashing {
        true => name != "status",
        false => name.starts_with(META_PREFIX) && !is_hidden(fields),
    };
    let (early_fields, other_fields): (Object, Object) = fields.clone().into_iter().partition(is_early);
    if !early_fields.is_empty() {
        client.post_json(&route, query, &build_request_body(&early_fields)).await?;
    }
    if !is_trashing {
        return client.post_json(&route, query, &build_request_body(&other_fields)).await;
    }
    // Without `force`, this fails rather than deletes if the site has no trash.
    client.post_json(&route, &merge_objects([query.clone(), json!({ "_method": "DELETE" })]), &json!({})).await
}

/// WordPress saves a post before it checks its custom fields, so a write that it refuses may be partly stored.
async fn restore_refused_write(
    client: &Client,
    Step { target, old, new, .. }: &Step,
    query: &Value,
) -> Result<(), Error> {
    let (current, mut restored) = (client.get(&target.get_item_route(), query).await?.body, old.clone());
    restored.retain(|name, value| new.contains_key(name) && *value != read_field(&current, name));
    if !restored.is_empty() {
        write_fields(client, target, &restored, query).await?;
    }
    Ok(())
}

/// Newest first. `None` if the post type has no revisions, or the site refuses to list them.
async fn list_revision_ids(client: &Client, target: &Target) -> Result<Option<Vec<u64>>, Error> {
    let query = json!({ "orderby": "id", "order": "desc", "per_page": LISTED_REVISION_COUNT, "_fields": "id,slug" });
    let revisions = client.get_or_null(&format!("{}/revisions", target.get_item_route()), &query).await?;
    let saves = get_items(&revisions).iter().filter(|revision| !get_text(&revision["slug"]).contains("autosave"));
    Ok(revisions.is_array().then(|| saves.map(get_id).collect()))
}

/// If somebody saved or published the post during our write, puts back what they left, and fails.
async fn check_concurrent_save(
    client: &Client,
    step: &Step,
    stored: &Value,
    known_revisions: Option<&[u64]>,
) -> Result<(), Error> {
    let Step { target, name, old, new, .. } = step;
    let to_unknown_outcome = |error: Error| error.with_unknown_outcome(true);
    let their_text = match known_revisions {
        Some(known_ids) => {
            find_concurrent_revision(client, step, stored, known_ids).await.map_err(to_unknown_outcome)?
        }
        None => None,
    };
    let has_new_status = !new.contains_key("status") && stored["status"] != old["status"];
    if their_text.is_none() && !has_new_status {
        return Ok(());
    }
    let query = target.build_query(iter_names(new));
    let current = client.get(&target.get_item_route(), &query).await.map_err(to_unknown_outcome)?.body;
    let own_names = list_own_fields(client, new, stored, &current).await.map_err(to_unknown_outcome)?;
    let mut restored = old.clone();
    restored.extend(their_text.unwrap_or_default());
    restored.retain(|field, _| own_names.contains(field));
    if !restored.is_empty() {
        write_fields(client, target, &restored, &query).await.map_err(to_unknown_outcome)?;
    }
    // A save that came after ours may be based on it.
    let is_superseded = own_names.len() < new.len();
    let outcome = if is_superseded { "may include part of this change" } else { "this change was taken back" };
    let message = format!(
        "Conflict: somebody saved {name} while this change was being written: their version stands, and {outcome}. \
         Its status is {}. Read it again.",
        current["status"]
    );
    Err(Error::conflict(message).with_unknown_outcome(is_superseded))
}

/// Returns the names of the fields of `sent` that still have our value. `stored` alone does not tell, because WordPress
/// reads the post again for its response, and so may return a save that followed ours.
async fn list_own_fields(
    client: &Client,
    sent: &Object,
    stored: &Value,
    current: &Value,
) -> Result<Vec<String>, Error> {
    let read_values = |(name, sent): (&String, &Value)| {
        let value = read_field(current, name);
        (value == read_field(stored, name)).then(|| (name.clone(), sent.clone(), value))
    };
    let fields: Vec<_> = sent.iter().filter_map(read_values).collect();
    let text_bytes = fields.iter().map(|(_, sent, value)| get_text(sent).len() + get_text(value).len()).sum();
    // WordPress respells markup.
    let is_own = |(name, sent, value): &(String, Value, Value)| {
        !is_html_field(name) || sent == value || get_plain_text(sent) == get_plain_text(value)
    };
    client.run_transform(text_bytes, move || fields.into_iter().filter(is_own).map(|(name, ..)| name).collect()).await
}

/// Returns the written text fields of the newest revision that has neither the text that we read nor ours.
async fn find_concurrent_revision(
    client: &Client,
    Step { target, old, new, .. }: &Step,
    stored: &Value,
    known_ids: &[u64],
) -> Result<Option<Object>, Error> {
    let mut new_ids = list_revision_ids(client, target).await?.unwrap_or_default();
    new_ids.retain(|id| known_ids.first().is_none_or(|latest_id| id > latest_id));
    // One of them is ours.
    if new_ids.len() < 2 {
        return Ok(None);
    }
    let names = iter_names(new).filter(|name| TEXT_FIELDS.contains(name));
    for id in new_ids {
        let route = format!("{}/revisions/{id}", target.get_item_route());
        let query = json!({ "context": "edit", "_fields": names.clone().collect::<Vec<_>>() });
        let revision = client.get(&route, &query).await?.body;
        // A missing field must not be restored as an empty one.
        if !names.clone().all(|name| revision[name]["raw"].is_string()) {
            return Err(Error::new("The post was saved twice at once, and its revisions cannot be read."));
        }
        let text = read_fields(&revision, names.clone());
        if text != read_fields(stored, names.clone()) && text.iter().any(|(name, value)| old[name] != *value) {
            return Ok(Some(text));
        }
    }
    Ok(None)
}
