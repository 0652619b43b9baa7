//! `edit_post`.

use serde::Deserialize;
use serde_json::Value;

use super::{fields::TEXT_FIELDS, plan::Plan, post::EditablePost};
use crate::{
    catalog::Error,
    protocol::Object,
    source::wordpress::{
        client::Client,
        values::{get_id, get_items, get_source},
    },
    transform::blocks::{Edit, apply_edits},
};

pub async fn plan_edits(client: &Client, arguments: &Value) -> Result<Plan, Error> {
    let parse_edit = |(index, edit)| {
        Edit::deserialize(edit)
            .map_err(|error| Error::bad_arguments(format!("Invalid arguments: edits[{index}]: {error}.")))
    };
    let edits = get_items(&arguments["edits"]).iter().enumerate().map(parse_edit).collect::<Result<Vec<_>, _>>()?;
    let post = EditablePost::fetch(client, get_id(arguments), &TEXT_FIELDS).await?;
    post.check_is_reachable(client, "edited")?;
    post.check_version(&arguments["version"], edits.iter().any(Edit::uses_paths), "get_blocks")?;
    let source = get_source(&post.item["content"]).to_owned();
    let root_name = (post.post_type.slug == "wp_navigation").then_some("navigation");
    let input_bytes = source.len() + arguments["edits"].to_string().len();
    let content = client.run_transform(input_bytes, move || apply_edits(&source, &edits, root_name)).await?;
    let content = content.map_err(|error| Error::bad_arguments(format!("Nothing was changed: {error}.")))?;
    Ok(Plan::from_step(
        "Edit",
        post.plan_update(client, Object::from_iter([("content".into(), content.into())])).await?,
    ))
}
