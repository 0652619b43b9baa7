//! The inverse of a step, and the internal tool that applies inverses.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    fields::{TEXT_FIELDS, compute_digest, iter_names, read_field},
    listing::fetch_objects,
    plan::{Action, Kind, Plan, Step, Target},
    side_effects::{self, check_side_effects},
    usage::{self, check_file_is_unused, is_term_in_use},
};
use crate::{
    catalog::Error,
    journal::Inverse,
    protocol::Object,
    source::wordpress::{client::Client, settings::ToolGroup, values::get_text},
};

const MAX_LITERAL_BYTES: usize = 200;

/// The journal keeps these, so the format must stay readable.
#[derive(Serialize, Deserialize)]
pub struct Reversal {
    target: Target,
    /// The fields to write. `None` deletes the object.
    values: Option<Object>,
    /// What the change left in the object. A long text is replaced by its digest.
    expected: Object,
}

/// Internal tools share one namespace with those of other sources.
pub fn format_undo_tool_name(source_name: &str) -> String {
    format!("restore_{}", compute_digest(&source_name.into()))
}

pub fn build_inverse(client: &Client, reversals: &[Reversal]) -> Option<Inverse> {
    let tool = format_undo_tool_name(&client.site.upstream.source_name);
    (!reversals.is_empty())
        .then(|| Inverse { tool, arguments: Object::from_iter([("objects".into(), json!(reversals))]) })
}

fn abbreviate_value(value: &Value) -> Value {
    if get_text(value).len() > MAX_LITERAL_BYTES { json!({ "digest": compute_digest(value) }) } else { value.clone() }
}

impl Reversal {
    /// `stored` has the fields as the step left them. `None` if there is nothing to reverse.
    pub fn for_step(step: &Step, stored: &Object) -> Option<Self> {
        let values = match (step.action, step.target.kind) {
            (Action::Delete, _) => return None,
            (Action::Create, _) if step.target.id == 0 => return None,
            (Action::Create, Kind::Media | Kind::Term) => None,
            (Action::Create, _) => Some(Object::from_iter([("status".into(), "trash".into())])),
            _ => {
                let is_changed = |(name, old): &(&String, &Value)| stored.get(*name).is_some_and(|value| value != *old);
                let values: Object =
                    step.old.iter().filter(is_changed).map(|(name, old)| (name.clone(), old.clone())).collect();
                Some(Some(values).filter(|values| !values.is_empty())?)
            }
        };
        let is_checked = |name: &str| match (step.action, step.target.kind) {
            _ if name == "status" => true,
            (Action::Create, Kind::Post) => TEXT_FIELDS.contains(&name),
            (Action::Create, kind) => kind != Kind::Comment,
            _ => values.as_ref().is_some_and(|values| values.contains_key(name)),
        };
        let expected = stored.iter().filter(|(name, _)| is_checked(name));
        let expected = expected.map(|(name, value)| (name.clone(), abbreviate_value(value))).collect();
        Some(Self { target: step.target.clone(), values, expected })
    }

    /// `item` is the object as it is now. Returns `None` if it is gone or restored already, as after a write whose
    /// outcome was unknown, or if it is a term that must stay. `earlier_steps` are those that will run before.
    async fn plan_step(
        self,
        client: &Client,
        item: Option<Value>,
        earlier_steps: &[Step],
    ) -> Result<Option<Step>, Error> {
        let Self { target, values, expected } = self;
        let Some(item) = item else {
            let error = Error::conflict(format!("ID {} was deleted since, so the change cannot be undone.", target.id));
            return if values.is_none() { Ok(None) } else { Err(error) };
        };
        let action = if values.is_some() { Action::Update } else { Action::Delete };
        let mut step = Step { action, ..Step::new_update(target, &item, values.unwrap_or_default()) };
        if step.is_empty() {
            return Ok(None);
        }
        let describe_modification = |(name, expected): (&String, &Value)| {
            let current = abbreviate_value(&read_field(&item, name));
            let is_long = current.get("digest").or(expected.get("digest")).is_some();
            let description = if is_long { "was edited".into() } else { format!("is now {current}, not {expected}") };
            (current != *expected).then(|| format!("its {name} {description}"))
        };
        let modifications: Vec<_> = expected.iter().filter_map(describe_modification).collect();
        if !modifications.is_empty() {
            let (name, modifications) = (&step.name, modifications.join("; "));
            return Err(Error::conflict(format!(
                "Nothing was undone, because {name} was modified since: {modifications}."
            )));
        }
        match step.target.kind {
            Kind::Post => check_side_effects(client, &mut step, &item).await?,
            Kind::Media if action == Action::Delete => check_file_is_unused(client, &step, &item).await?,
            Kind::Term if is_term_in_use(client, &step.target, &item, earlier_steps).await? => return Ok(None),
            _ => {}
        }
        Ok(Some(step))
    }
}

pub async fn plan_undo(client: &Client, arguments: &Value) -> Result<Plan, Error> {
    let reversals = Vec::<Reversal>::deserialize(&arguments["objects"])?;
    let targets: Vec<_> = reversals.iter().map(|reversal| reversal.target.clone()).collect();
    let names =
        reversals.iter().flat_map(|reversal| iter_names(&reversal.expected).chain(reversal.target.get_name_fields()));
    let names: IndexSet<_> = names.chain(side_effects::INSPECTED_FIELDS).chain(usage::INSPECTED_FIELDS).collect();
    let items = fetch_objects(client, &targets, &Vec::from_iter(names)).await?;
    let mut steps = Vec::new();
    for (reversal, item) in reversals.into_iter().zip(items) {
        let step = reversal.plan_step(client, item, &steps).await?;
        steps.extend(step);
    }
    if steps.iter().any(Step::is_visible) && !client.site.settings.exposes(ToolGroup::Publish) {
        return Err(Error::new(
            "Undoing this would change what visitors see, and the source does not expose \"publish\".",
        ));
    }
    let summary = match &steps[..] {
        [] => return Err(Error::conflict("Nothing was undone, because everything already has its earlier value.")),
        [step] if step.action == Action::Delete => format!("Permanently delete {}", step.name),
        [step] => format!("Restore {}", step.name),
        [step, others @ ..] => format!("Restore {} and {} more", step.name, others.len()),
    };
    Ok(Plan { summary, steps, is_bulk: true, is_undo: true, ..Plan::default() })
}
