//! Finds what else WordPress changes when it saves a post. What undo could not restore is refused.

use serde_json::{Value, json};

use super::{
    dropped::{compute_markup_digest, find_restricted_markup},
    plan::Step,
    schedule::adjust_schedule,
};
use crate::{
    catalog::Error,
    source::wordpress::{
        client::Client,
        values::{get_items, get_source, get_text},
    },
};

/// The fields of a post that `check_side_effects` needs.
pub const INSPECTED_FIELDS: [&str; 6] = ["slug", "date", "date_gmt", "parent", "password", "_links"];

pub async fn check_side_effects(client: &Client, step: &mut Step, post: &Value) -> Result<(), Error> {
    if step.is_empty() {
        return Ok(());
    }
    adjust_schedule(client, step, post).await?;
    check_password_survives(step, post)?;
    check_markup_survives(client, step, post).await?;
    if !step.is_visible() && moves_published_children(client, step, post).await? {
        step.consequence = Some("Changes the URLs of its published children.".into());
    }
    Ok(())
}

/// WordPress links each action that the user may take on a post, such as `publish`.
pub fn allows_action(post: &Value, action: &str) -> bool {
    post["_links"].get(format!("wp:action-{action}")).is_some()
}

/// Publishing the post again, by undo too, would show its text to everybody.
fn check_password_survives(step: &Step, post: &Value) -> Result<(), Error> {
    if step.new.get("status") != Some(&json!("private")) || get_text(&post["password"]).is_empty() {
        return Ok(());
    }
    Err(Error::new(format!(
        "WordPress would delete the password of {} if it became private, so nothing was written. The status \"draft\" \
         hides it and keeps the password.",
        step.name
    )))
}

/// WordPress filters the whole content on every save, and the user could not put back what it removes.
async fn check_markup_survives(client: &Client, step: &mut Step, post: &Value) -> Result<(), Error> {
    if allows_action(post, "unfiltered-html") {
        return Ok(());
    }
    let target = &step.target;
    let content = match post.get("content") {
        Some(content) => content.clone(),
        None => client.get(&target.get_item_route(), &target.build_query(["content"])).await?.body["content"].take(),
    };
    let content_bytes = get_source(&content).len();
    let inspect = move || (find_restricted_markup(get_source(&content)), compute_markup_digest(get_source(&content)));
    match client.run_transform(content_bytes, inspect).await? {
        (None, digest) => {
            step.markup_digest = Some(digest).filter(|_| !step.new.contains_key("content"));
            Ok(())
        }
        (Some(markup), _) => Err(Error::new(format!(
            "WordPress would remove the {markup} from {} if this user saved it, so nothing was written. A user with \
             the unfiltered_html capability must make this change.",
            step.name
        ))),
    }
}

/// The URL of a page has the slugs of its ancestors, even if those are drafts. The trash renames a slug.
async fn moves_published_children(client: &Client, step: &Step, post: &Value) -> Result<bool, Error> {
    let is_trash = |status: Option<&Value>| status.is_some_and(|status| status == "trash");
    let changes_path = step.new.contains_key("slug")
        || step.new.contains_key("parent")
        || step.new.contains_key("status")
            && [&step.old, &step.new].iter().any(|fields| is_trash(fields.get("status")));
    if !changes_path || post.get("parent").is_none() {
        return Ok(false);
    }
    let query = json!({ "parent": step.target.id, "per_page": 1, "_fields": "id" });
    Ok(!get_items(&client.get(&step.target.route, &query).await?.body).is_empty())
}
