//! `create_draft` and `update_draft`.

use serde_json::Value;

use super::{
    fields::{TEXT_FIELDS, select_arguments},
    plan::{Kind, Plan, Step},
    post::{EditablePost, check_featured_media, find_editable_type},
    terms::{TERM_ID_PARAMS, TermChanges},
};
use crate::{
    catalog::Error,
    protocol::Object,
    source::wordpress::{
        client::Client,
        values::{get_id, get_plain_text, get_text},
    },
    transform::blocks::{check_html, convert_markdown},
};

const PLAIN_PARAMS: [&str; 5] = ["title", "excerpt", "categories", "tags", "featured_media"];

pub async fn plan_creation(client: &Client, arguments: &Value) -> Result<Plan, Error> {
    let post_type = find_editable_type(client, arguments).await?;
    let (mut new, terms) = collect_fields(client, arguments).await?;
    terms.apply_to(&mut new, &Value::Null);
    for base in TERM_ID_PARAMS.into_iter().chain(terms.iter_bases()).filter(|base| new.contains_key(*base)) {
        let taxonomies = client.fetch_taxonomies().await?;
        if !taxonomies.iter().any(|taxonomy| taxonomy.base == base && taxonomy.post_types.contains(&post_type.slug)) {
            return Err(Error::bad_arguments(format!("The type {} has no {base}.", post_type.slug)));
        }
    }
    new.insert("status".into(), "draft".into());
    let name = format!("draft {} “{}”", post_type.slug, get_plain_text(&arguments["title"]));
    Ok(Plan::from_step("Create", Step::new_creation(Kind::Post, &post_type.route, name, new)))
}

/// No status is sent: if the post were published after the check, `draft` would unpublish it.
pub async fn plan_update(client: &Client, arguments: &Value) -> Result<Plan, Error> {
    let (mut new, terms) = collect_fields(client, arguments).await?;
    let field_names: Vec<_> = TEXT_FIELDS.into_iter().chain(PLAIN_PARAMS).chain(terms.iter_bases()).collect();
    let post = EditablePost::fetch(client, get_id(arguments), &field_names).await?;
    post.check_is_draft("edited")?;
    post.check_version(&arguments["version"], new.contains_key("content"), "get_draft")?;
    terms.apply_to(&mut new, &post.item);
    if new.is_empty() {
        return Err(Error::bad_arguments("Invalid arguments: pass at least one field to change."));
    }
    Ok(Plan::from_step("Update", post.plan_update(client, new).await?))
}

async fn collect_fields(client: &Client, arguments: &Value) -> Result<(Object, TermChanges), Error> {
    let mut new = select_arguments(arguments, &PLAIN_PARAMS);
    let (name, text) = match (arguments.get("markdown"), arguments.get("content")) {
        (Some(_), Some(_)) => {
            return Err(Error::bad_arguments("Invalid arguments: pass `markdown` or `content`, not both."));
        }
        (Some(markdown), None) => ("markdown", Some(markdown)),
        (None, html) => ("content", html),
    };
    if let Some(text) = text.map(|text| get_text(text).to_owned()) {
        let text_bytes = text.len();
        let convert =
            move || if name == "markdown" { convert_markdown(&text) } else { check_html(&text).map(|()| text) };
        let content = client.run_transform(text_bytes, convert).await?;
        new.insert(
            "content".into(),
            content.map_err(|error| Error::bad_arguments(format!("`{name}`: {error}.")))?.into(),
        );
    }
    check_featured_media(client, arguments).await?;
    Ok((new, TermChanges::resolve(client, arguments, false).await?))
}
