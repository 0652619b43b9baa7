//! `update_posts`: the status, date, terms and other fields of one or many posts.

use serde_json::{Value, json};

use super::{
    comments::{check_no_hidden_comments, plan_hidden_comments},
    fields::{META_PREFIX, iter_names, select_arguments},
    plan::Plan,
    post::{EditablePost, check_featured_media, collect_ids},
    side_effects::allows_action,
    terms::TermChanges,
};
use crate::{
    catalog::Error,
    protocol::Object,
    source::wordpress::{client::Client, routing::complete_date_time, values::get_text},
};

const PLAIN_PARAMS: [&str; 7] = ["title", "slug", "excerpt", "status", "date", "featured_media", "parent"];

pub async fn plan_updates(client: &Client, arguments: &Value) -> Result<Plan, Error> {
    let (ids, mut shared) = (collect_ids(&arguments["ids"]), select_arguments(arguments, &PLAIN_PARAMS));
    let meta = arguments["meta"].as_object().into_iter().flatten();
    shared.extend(meta.map(|(key, value)| (format!("{META_PREFIX}{key}"), value.clone())));
    shared.extend(complete_date_time(&arguments["date"]).map(|date| ("date".into(), date)));
    let terms = TermChanges::resolve(client, arguments, true).await?;
    let field_names: Vec<_> = iter_names(&shared).chain(terms.iter_bases()).collect();
    if field_names.is_empty() {
        return Err(Error::bad_arguments("Invalid arguments: pass at least one field to change."));
    }
    let summary_fields =
        field_names.iter().copied().collect::<indexmap::IndexSet<_>>().into_iter().collect::<Vec<_>>().join(", ");
    check_featured_media(client, arguments).await?;
    let posts = EditablePost::fetch_all(client, &ids, &field_names).await?;
    check_parent(client, &arguments["parent"], &posts).await?;
    let subject = if let [post] = &posts[..] { post.describe_post() } else { format!("{} posts", posts.len()) };
    let summary = format!("Change {summary_fields} of {subject}");
    let mut plan = Plan { summary, new_terms: terms.list_new_terms(), is_bulk: true, ..Plan::default() };
    for post in &posts {
        let mut new = shared.clone();
        terms.apply_to(&mut new, &post.item);
        let step = post.plan_update(client, new).await?;
        check_capabilities(post, &step.new, &plan)?;
        let is_trashed = step.new.get("status") == Some(&json!("trash"));
        if step.new.contains_key("status") && step.old["status"] == "trash" {
            check_no_hidden_comments(client, &step).await?;
        }
        plan.steps.push(step);
        if is_trashed {
            plan_hidden_comments(client, post.get_target().id, &mut plan.steps).await?;
        }
    }
    Ok(plan)
}

/// WordPress accepts a parent of any type, and moves a post that is its own parent to the top level.
async fn check_parent(client: &Client, parent: &Value, posts: &[EditablePost]) -> Result<(), Error> {
    let Some(id) = parent.as_u64().filter(|id| *id > 0) else { return Ok(()) };
    let route = &posts[0].post_type.route;
    let exists = client.get_optional(&format!("{route}/{id}"), &json!({ "_fields": "id" })).await?.is_some();
    match posts.iter().find(|post| !exists || post.post_type.route != *route || post.item["id"] == id) {
        Some(post) => Err(Error::bad_arguments(format!(
            "`parent`: ID {id} is not another item of the same type as {}.",
            post.describe_post()
        ))),
        None => Ok(()),
    }
}

/// WordPress would refuse only after other posts or terms had been written.
fn check_capabilities(post: &EditablePost, new: &Object, plan: &Plan) -> Result<(), Error> {
    let publishes =
        new.get("status").is_some_and(|status| matches!(get_text(status), "publish" | "future" | "private"));
    let term_actions = plan.new_terms.iter().map(|term| (format!("create-{}", term.taxonomy_base), "create terms for"));
    match term_actions
        .chain(publishes.then(|| ("publish".into(), "publish")))
        .find(|(action, _)| !allows_action(&post.item, action))
    {
        Some((_, verb)) => {
            Err(Error::new(format!("WordPress does not allow this user to {verb} {}.", post.describe_post())))
        }
        None => Ok(()),
    }
}
