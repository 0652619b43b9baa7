//! Reads many objects with few requests.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::plan::{Kind, Target};
use crate::{
    catalog::Error,
    source::wordpress::{
        client::Client,
        collections::MAX_PAGE_SIZE,
        tool::merge_objects,
        values::{get_id, get_items},
    },
};

/// Reads objects from the collection of `sibling`. Omits those that a list does not return, for whatever reason.
pub async fn list_objects(
    client: &Client,
    sibling: &Target,
    ids: &[u64],
    query: &Value,
) -> Result<HashMap<u64, Value>, Error> {
    let filters = match sibling.kind {
        Kind::Post => json!({ "status": "any,trash" }),
        Kind::Comment => json!({ "status": "any", "type": "all" }),
        Kind::Media | Kind::Term => Value::Null,
    };
    let mut objects = HashMap::new();
    for ids in ids.chunks(MAX_PAGE_SIZE) {
        let page = json!({ "include": ids, "per_page": MAX_PAGE_SIZE });
        let items = client.get_or_null(&sibling.route, &merge_objects([query.clone(), filters.clone(), page])).await?;
        objects.extend(get_items(&items).iter().map(|item| (get_id(item), item.clone())));
    }
    Ok(objects)
}

/// Returns the object of each target, or `None` if it does not exist.
pub async fn fetch_objects(
    client: &Client,
    targets: &[Target],
    field_names: &[&str],
) -> Result<Vec<Option<Value>>, Error> {
    let build_query = |target: &Target| target.build_query(field_names.iter().copied());
    let (mut groups, mut listed) = (IndexMap::new(), HashMap::new());
    for target in targets {
        groups.entry(&target.route).or_insert_with(|| (target, Vec::new())).1.push(target.id);
    }
    groups.retain(|_, (_, ids)| ids.len() > 1);
    for (route, (sibling, ids)) in groups {
        listed.insert(route, list_objects(client, sibling, &ids, &build_query(sibling)).await?);
    }
    let mut objects = Vec::new();
    for target in targets {
        objects.push(match listed.get_mut(&target.route).and_then(|objects| objects.remove(&target.id)) {
            None => client.get_optional(&target.get_item_route(), &build_query(target)).await?,
            object => object,
        });
    }
    Ok(objects)
}
