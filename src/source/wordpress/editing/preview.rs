//! Describes a plan for the person who reviews it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde_json::Value;
use similar::{Algorithm, capture_diff_slices_deadline, group_diff_ops};

use super::{
    fields::META_PREFIX,
    plan::{Action, Plan, Step},
    scripts::adds_script,
    undo::{Reversal, build_inverse},
};
use crate::{
    catalog::Error,
    journal::{FieldChange, ObjectChange, Preview},
    source::wordpress::{
        client::Client,
        values::{get_items, get_text},
    },
    transform::{blocks::list_tags, html::convert_to_markdown},
};

/// After this, the diff is coarser but still correct.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

/// The rest of a response that has a post's content.
const OTHER_FIELD_BYTES: usize = 16 << 10;

/// The names of terms and images, by field and ID.
type Labels = HashMap<String, HashMap<u64, Value>>;

pub async fn build_preview(client: &Client, plan: Plan) -> Result<Preview, Error> {
    plan.steps.iter().try_for_each(|step| check_is_readable(client, step))?;
    let is_visible = !plan.new_terms.is_empty() || plan.steps.iter().any(Step::is_visible);
    let is_confirmation_enabled = client.site.settings.confirm;
    let reversals: Vec<_> = plan.steps.iter().filter_map(|step| Reversal::for_step(step, &step.new)).collect();
    let (inverse, labels) = (build_inverse(client, &reversals), fetch_labels(client, &plan.steps).await?);
    let values = plan.steps.iter().flat_map(|step| step.old.values().chain(step.new.values()));
    let text_bytes = values.map(|value| get_text(value).len()).sum();
    let describe_plan = move || {
        let objects =
            plan.steps.iter().filter(|step| !step.is_empty()).map(|step| describe_step(step, &labels)).collect();
        Ok(Preview {
            summary: plan.summary.clone(),
            needs_confirmation: is_confirmation_enabled && (is_visible || plan.steps.iter().any(adds_script)),
            objects,
            inverse,
            state: serde_json::to_value(plan)?,
        })
    };
    client.run_transform(text_bytes, describe_plan).await?
}

/// WordPress returns the content that it has stored. If that is too large, the write has no result and no inverse.
fn check_is_readable(client: &Client, step: &Step) -> Result<(), Error> {
    let (content, max_size) = (step.new.get("content").map_or("", get_text), client.site.upstream.limits.response_size);
    // As PHP encodes JSON.
    let count_bytes = |byte| match byte {
        b'"' | b'/' | b'\\' | ..b' ' => 2,
        0x80..0xc0 => 0,
        0xc0..0xf0 => 6,
        0xf0.. => 12,
        _ => 1,
    };
    if content.bytes().map(count_bytes).sum::<usize>() + OTHER_FIELD_BYTES <= max_size.0 || content.is_empty() {
        return Ok(());
    }
    Err(Error::bad_arguments(format!(
        "Nothing was written: {} would be too large to read again. The limit is {max_size} (limits.response_size).",
        step.name
    )))
}

async fn fetch_labels(client: &Client, steps: &[Step]) -> Result<Labels, Error> {
    let mut ids_by_field = HashMap::<_, Vec<_>>::new();
    for (name, value) in steps.iter().flat_map(|step| step.old.iter().chain(&step.new)) {
        if name == "featured_media" || value.is_array() && !name.starts_with(META_PREFIX) {
            ids_by_field
                .entry(name)
                .or_default()
                .extend(get_items(value).iter().chain([value]).filter_map(Value::as_u64));
        }
    }
    let mut labels = Labels::new();
    for (name, mut ids) in ids_by_field {
        let taxonomy = client.fetch_taxonomies().await?.into_iter().find(|taxonomy| taxonomy.base == *name);
        let (route, field) = taxonomy.map_or(("wp/v2/media".into(), "source_url"), |taxonomy| (taxonomy.route, "name"));
        ids.sort_unstable();
        ids.dedup();
        labels.insert(name.clone(), client.fetch_field_by_id(&route, field, &ids).await?);
    }
    Ok(labels)
}

fn describe_step(step: &Step, labels: &Labels) -> ObjectChange {
    let mut fields = Vec::new();
    for (name, new) in &step.new {
        let [old, new] =
            [step.old.get(name).unwrap_or(&Value::Null), new].map(|value| format_value(value, labels.get(name)));
        match name.as_str() {
            "content" => fields.extend(describe_content(&old, &new)),
            _ => fields.push(FieldChange { name: name.clone(), old, new }),
        }
    }
    if step.action == Action::Delete {
        fields.push(FieldChange { name: "status".into(), old: "exists".into(), new: "permanently deleted".into() });
    }
    let script_note = adds_script(step).then(|| "May add a script, which would act as whoever views it.".into());
    let note = Vec::from_iter(step.consequence.clone().into_iter().chain(script_note)).join(" ");
    fields.extend((!note.is_empty()).then(|| FieldChange { name: "note".into(), old: String::new(), new: note }));
    ObjectChange { name: step.name.clone(), link: step.link.clone(), fields }
}

fn format_value(value: &Value, labels: Option<&HashMap<u64, Value>>) -> String {
    let Some(labels) = labels else {
        return if value.is_string() || value.is_null() { get_text(value).into() } else { value.to_string() };
    };
    let format_id = |id: &Value| match id.as_u64() {
        Some(0) => String::new(),
        Some(id) => labels.get(&id).map_or(format!("ID {id}"), |label| get_text(label).into()),
        None => id.as_str().map(|name| format!("{name} (new)")).unwrap_or_default(),
    };
    value.as_array().map_or(format_id(value), |ids| ids.iter().map(format_id).collect::<Vec<_>>().join(", "))
}

/// Shows the changed lines as text. Text hides scripts and attributes, so changed markup is shown as source too.
fn describe_content(old: &str, new: &str) -> Vec<FieldChange> {
    let [old_lines, new_lines] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let (mut old_regions, mut new_regions) = (Vec::new(), Vec::new());
    let operations =
        capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, Some(Instant::now() + DIFF_TIMEOUT));
    for group in group_diff_ops(operations, 1) {
        let join_lines = |lines: &[&str], range: std::ops::Range<usize>| lines[range].concat();
        old_regions
            .push(group.iter().map(|operation| join_lines(&old_lines, operation.old_range())).collect::<String>());
        new_regions
            .push(group.iter().map(|operation| join_lines(&new_lines, operation.new_range())).collect::<String>());
    }
    let create_field = |name: &str, convert: fn(&String) -> String| {
        let [old, new] = [&old_regions, &new_regions]
            .map(|regions| regions.iter().map(convert).collect::<Vec<_>>().join("\n\n…\n\n"));
        FieldChange { name: name.into(), old, new }
    };
    let text = create_field("content", |html| convert_to_markdown(html).unwrap_or_else(|_| html.clone()));
    let needs_source = text.old == text.new || !list_tags(old).eq(list_tags(new));
    let source = needs_source.then(|| create_field("content (source)", String::clone));
    Some(text).filter(|text| text.old != text.new).into_iter().chain(source).collect()
}
