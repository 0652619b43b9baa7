//! The template variables of the review page. Every function blocks.

use std::{io, time::Instant};

use serde_json::{Value, json};
use url::Url;

use crate::journal::{
    Change, ChangeFilter, ChangeState, Journal, ObjectChange, compute_diff, create_diff_deadline, escape_invisible,
};

pub const PAGE_SIZE: usize = 25;
/// A page takes no further change once it has this much text.
const MAX_PAGE_BYTES: usize = 1 << 20;

/// The pending changes and the first page of history or, with `before_id`, a later page of history.
pub fn build_overview(journal: &Journal, filter: ChangeFilter, before_id: Option<&str>) -> io::Result<Value> {
    let mut view = json!({ "changes": [], "pending_ids": [] });
    if before_id.is_none() {
        view = build_cards(journal.iter_pending(filter)?)?;
        view["is_overview"] = true.into();
    }
    let changes = journal.iter_changes(filter, before_id)?;
    let history = changes.filter(|change| !change.as_ref().is_ok_and(|change| change.state == ChangeState::Pending));
    let mut rows: Vec<_> =
        history.take(PAGE_SIZE + 1).map(|change| change.map(|change| build_row(&change))).collect::<Result<_, _>>()?;
    if rows.len() > PAGE_SIZE {
        rows.truncate(PAGE_SIZE);
        view["older_id"] = rows[PAGE_SIZE - 1]["id"].clone();
    }
    view["history"] = rows.into();
    Ok(view)
}

/// `pending_ids`, which "Approve all" submits, has only changes that are shown in full.
pub fn build_cards(mut changes: impl Iterator<Item = io::Result<Change>>) -> io::Result<Value> {
    let (mut cards, mut pending_ids, mut byte_count) = (Vec::new(), Vec::new(), 0);
    while cards.len() < PAGE_SIZE
        && byte_count < MAX_PAGE_BYTES
        && let Some(change) = changes.next().transpose()?
    {
        let card = build_card(&change);
        byte_count += card.to_string().len();
        cards.push(card);
        pending_ids.extend((change.state == ChangeState::Pending).then_some(change.id));
    }
    Ok(json!({ "changes": cards, "pending_ids": pending_ids, "has_more": changes.next().is_some() }))
}

fn build_row(change: &Change) -> Value {
    json!({
        "id": change.id,
        "state": if change.is_running() { "running".into() } else { change.state.to_string() },
        "time": change.format_time(),
        // A grant's name ends with its id, which means nothing to a person.
        "caller": change.caller.name.split("/grant-").next(),
        "summary": escape_invisible(&change.preview.summary),
    })
}

fn build_card(change: &Change) -> Value {
    let format_argument = |(name, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
        [escape_invisible(name), escape_invisible(&text)]
    };
    let (mut card, diff_deadline) = (build_row(change), create_diff_deadline());
    for (key, value) in [
        ("client", json!(change.caller.get_client_name().map(escape_invisible))),
        ("tool", json!(change.tool)),
        ("reviewer", json!(change.reviewer)),
        ("undoes", json!(change.undoes.as_ref().map(|target| &target.id))),
        ("undone_by", json!(change.undone_by)),
        ("can_undo", json!(change.can_undo())),
        ("outcome", json!(change.describe_outcome().map(escape_invisible))),
        ("objects", change.preview.objects.iter().map(|object| build_object(object, diff_deadline)).collect()),
        ("arguments", json!(change.iter_shown_arguments().map(format_argument).collect::<Vec<_>>())),
    ] {
        card[key] = value;
    }
    card
}

fn build_object(ObjectChange { name, link, fields }: &ObjectChange, diff_deadline: Instant) -> Value {
    let link =
        link.as_deref().and_then(|link| Url::parse(link).ok()).filter(|url| matches!(url.scheme(), "http" | "https"));
    let fields = fields
        .iter()
        .map(|field| json!({ "name": escape_invisible(&field.name), "diff": compute_diff(&field.old, &field.new, diff_deadline) }));
    json!({ "name": escape_invisible(name), "link": link.as_ref().map(Url::as_str), "fields": fields.collect::<Value>() })
}
