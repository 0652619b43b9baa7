//! Finds out whether somebody has come to use a term or a file that undo would delete for good.

use serde_json::{Value, json};

use super::{
    plan::{Step, Target},
    post::fetch_editable_types,
};
use crate::{
    catalog::Error,
    source::wordpress::{
        client::Client,
        collections::MAX_PAGE_SIZE,
        tool::merge_objects,
        values::{get_id, get_items, get_source, get_text},
    },
};

/// The fields of a term or a file that these checks need.
pub const INSPECTED_FIELDS: [&str; 3] = ["date", "description", "source_url"];

/// Whether the term has a description, or a post that `steps` do not restore has it. Its own `count` omits drafts.
pub async fn is_term_in_use(client: &Client, term: &Target, item: &Value, steps: &[Step]) -> Result<bool, Error> {
    let taxonomy = client.fetch_taxonomies().await?.into_iter().find(|other| other.route == term.route);
    let Some(taxonomy) = taxonomy.filter(|_| get_source(&item["description"]).is_empty()) else { return Ok(true) };
    let restored_ids: Vec<_> =
        steps.iter().filter(|step| step.new.contains_key(&taxonomy.base)).map(|step| step.target.id).collect();
    for post_type in client.fetch_post_types().await?.iter().filter(|other| taxonomy.post_types.contains(&other.slug)) {
        let query = json!({ &taxonomy.base: term.id, "exclude": restored_ids, "status": "any", "_fields": "id" });
        let reply = client.get(&post_type.route, &query).await?;
        if reply.get_total().unwrap_or(0) > 0 || !get_items(&reply.body).is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

pub async fn check_file_is_unused(client: &Client, step: &Step, file: &Value) -> Result<(), Error> {
    for post_type in fetch_editable_types(client).await? {
        if let Some(id) = find_post_with_file(client, &post_type.route, file).await? {
            return Err(Error::conflict(format!(
                "Nothing was undone, because {} {id} uses {}. Remove the file from it first.",
                post_type.slug, step.name
            )));
        }
    }
    Ok(())
}

/// WordPress cannot filter posts by their featured image, so this reads those that were saved since the upload.
async fn find_post_with_file(client: &Client, route: &str, file: &Value) -> Result<Option<u64>, Error> {
    let upload_day = get_text(&file["date"]).get(..10).map(|day| format!("{day}T00:00:00"));
    let filters = json!({ "status": "any", "modified_after": upload_day, "_fields": "id,featured_media" });
    let mut has_posts = false;
    for page in 0.. {
        // Unlike `page`, an `offset` past the end is not an error.
        let range = json!({ "offset": page * MAX_PAGE_SIZE, "per_page": MAX_PAGE_SIZE, "orderby": "id" });
        let posts = client.get_unless_refused(route, &merge_objects([filters.clone(), range])).await?;
        if let Some(post) = get_items(&posts).iter().find(|post| post["featured_media"] == file["id"]) {
            return Ok(Some(get_id(post)));
        }
        has_posts |= !get_items(&posts).is_empty();
        if get_items(&posts).len() < MAX_PAGE_SIZE {
            break;
        }
    }
    if !has_posts {
        return Ok(None);
    }
    let query = merge_objects([filters, json!({ "search": extract_path_stem(get_text(&file["source_url"])) })]);
    Ok(get_items(&client.get_unless_refused(route, &query).await?).first().map(get_id))
}

/// Returns the part of `url` that the URLs of all sizes of an image share, such as `05/photo`.
fn extract_path_stem(url: &str) -> &str {
    let path = url.rmatch_indices('/').nth(1).map_or(url, |(index, _)| &url[index + 1..]);
    path.rsplit_once('.').map_or(path, |(stem, _)| stem).trim_end_matches("-scaled").trim_end_matches("-rotated")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stem_of_a_scaled_image_is_that_of_its_original() {
        assert_eq!(extract_path_stem("https://example.com/uploads/2030/05/a.b-scaled.jpg"), "05/a.b");
    }
}
