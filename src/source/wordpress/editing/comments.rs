//! `moderate_comments` and `reply_to_comment`.

use serde_json::{Value, json};

use super::{
    fields::select_arguments,
    listing::fetch_objects,
    plan::{Action, Kind, Plan, Step, Target},
    post::collect_ids,
};
use crate::{
    catalog::Error,
    protocol::{Object, truncate_text},
    source::wordpress::{
        client::Client,
        collections::MAX_PAGE_SIZE,
        values::{get_id, get_items, get_plain_text, get_text},
    },
    transform::blocks::convert_markdown_to_html,
};

const ROUTE: &str = "wp/v2/comments";
const FIELDS: &str = "id,post,status,link,author_name";
const HIDDEN_STATUS: &str = "post-trashed";
/// Undo takes two requests for each.
const MAX_HIDDEN_COMMENT_COUNT: usize = 500;

fn create_target(id: u64) -> Target {
    Target { kind: Kind::Comment, route: ROUTE.into(), id }
}

/// Returns each comment, with a name that quotes it, so that a reviewer can judge it.
async fn fetch_comments(client: &Client, ids: &[u64]) -> Result<Vec<(Value, String)>, Error> {
    let targets: Vec<_> = ids.iter().copied().map(create_target).collect();
    let comments = fetch_objects(client, &targets, &[FIELDS, "content"]).await?;
    let add_name = |(target, comment): (&Target, Option<Value>)| {
        let message = format!("No comment has the ID {}; search_comments lists them.", target.id);
        let comment = comment.ok_or_else(|| Error::not_found(message))?;
        let text = get_plain_text(&comment["content"]);
        let name = format!("{} (“{}”)", target.describe_item(&comment), truncate_text(&text, 200));
        Ok((comment, name))
    };
    targets.iter().zip(comments).map(add_name).collect()
}

pub async fn plan_moderation(client: &Client, arguments: &Value) -> Result<Plan, Error> {
    let plan_step = |(comment, name): (Value, String)| Step {
        name,
        ..Step::new_update(create_target(get_id(&comment)), &comment, select_arguments(arguments, &["status"]))
    };
    let comments = fetch_comments(client, &collect_ids(&arguments["ids"])).await?;
    let steps: Vec<_> = comments.into_iter().map(plan_step).collect();
    let subject = if let [step] = &steps[..] { step.name.clone() } else { format!("{} comments", steps.len()) };
    let summary = format!("Set the status of {subject} to {}", get_text(&arguments["status"]));
    Ok(Plan { summary, steps, is_bulk: true, ..Plan::default() })
}

pub async fn plan_reply(client: &Client, arguments: &Value) -> Result<Plan, Error> {
    let (parent, parent_name) = fetch_comments(client, &[get_id(arguments)]).await?.remove(0);
    // The reply would be public, and answer something that visitors cannot see.
    if parent["status"] != "approved" {
        let status = get_text(&parent["status"]);
        return Err(Error::new(format!(
            "That comment has the status {status:?}. Approve it first, with moderate_comments."
        )));
    }
    let markdown = get_text(&arguments["markdown"]).to_owned();
    let html = client.run_transform(markdown.len(), move || convert_markdown_to_html(&markdown)).await?;
    let html = html.map_err(|error| Error::bad_arguments(format!("`markdown`: {error}.")))?;
    // WordPress adds the paragraph tags of a comment itself, and strips them from most users' text.
    let content = html.replace("<p>", "").replace("</p>", "");
    let new = [("post", parent["post"].clone()), ("parent", parent["id"].clone()), ("content", content.into())];
    let new = new.into_iter().map(|(name, value)| (name.into(), value)).collect();
    let step = Step::new_creation(Kind::Comment, ROUTE, format!("a reply to {parent_name}"), new);
    Ok(Plan::from_step("Publish", Step { link: parent["link"].as_str().map(String::from), ..step }))
}

/// WordPress hides the comments of a post that is trashed. Restoring the post over REST does not bring them back, so
/// this adds a step for each of them to `steps`.
pub async fn plan_hidden_comments(client: &Client, post_id: u64, steps: &mut Vec<Step>) -> Result<(), Error> {
    for page in 1.. {
        let query = json!({
            "post": post_id, "status": "all", "type": "all", "page": page, "per_page": MAX_PAGE_SIZE, "_fields": FIELDS,
        });
        let comments = client.get_unless_refused(ROUTE, &query).await?;
        steps.extend(get_items(&comments).iter().map(|comment| {
            let new = Object::from_iter([("status".into(), HIDDEN_STATUS.into())]);
            Step { action: Action::SideEffect, ..Step::new_update(create_target(get_id(comment)), comment, new) }
        }));
        if steps.iter().filter(|step| step.action == Action::SideEffect).count() > MAX_HIDDEN_COMMENT_COUNT {
            return Err(Error::new(format!(
                "Nothing was changed: the trash would hide more than {MAX_HIDDEN_COMMENT_COUNT} comments, which undo \
                 could not restore in time. Pass fewer `ids`, or the status \"draft\"."
            )));
        }
        if get_items(&comments).len() < MAX_PAGE_SIZE {
            break;
        }
    }
    Ok(())
}

/// For a step that takes a post out of the trash. The REST API does not tell which hidden comments were approved.
pub async fn check_no_hidden_comments(client: &Client, Step { target, name, .. }: &Step) -> Result<(), Error> {
    let query = json!({ "post": target.id, "status": HIDDEN_STATUS, "type": "all", "per_page": 1, "_fields": "id" });
    if get_items(&client.get_unless_refused(ROUTE, &query).await?).is_empty() {
        return Ok(());
    }
    Err(Error::new(format!(
        "Nothing was changed: the comments of {name} would stay hidden for good. Use undo_change on the change that \
         trashed it, or ask the user to restore it from the trash in WordPress."
    )))
}
