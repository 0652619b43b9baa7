//! Carries out a plan, and records the inverse of what WordPress really stored.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{
    conflict::update_object,
    dropped::describe_differences,
    fields::{MEDIA_FIELDS, TEXT_FIELDS, build_request_body, compute_version, iter_names, read_field, read_fields},
    plan::{Action, Kind, NewTerm, Plan, Step},
    undo::{Reversal, build_inverse},
};
use crate::{
    catalog::Error,
    protocol::Object,
    source::wordpress::{
        client::{Client, RequestBody},
        tool::merge_objects,
        values::{get_id, get_text, remove_empty_members},
    },
};

/// A further step starts only if this much of the timeout is left, so that the call can report what it did.
const MIN_REMAINING_TIME: Duration = Duration::from_secs(3);

struct Execution<'a> {
    client: &'a Client,
    /// The body of an upload.
    file: Option<RequestBody>,
    is_undo: bool,
    reversals: Vec<Reversal>,
    created_terms: Vec<Step>,
}

/// Fails if nothing was written. If only some steps fail, the result has their errors.
pub async fn apply_plan(client: &Client, plan: Plan, file: Option<RequestBody>) -> Result<Value, Error> {
    let Plan { new_terms, mut steps, is_bulk, is_undo, .. } = plan;
    let mut execution = Execution { client, file, is_undo, reversals: Vec::new(), created_terms: Vec::new() };
    let result = match execution.create_terms(new_terms, &mut steps).await {
        Ok(()) => execution.apply_steps(steps).await,
        Err(error) => Err(error),
    };
    if result.as_ref().is_err_and(|error| !error.is_outcome_unknown()) {
        for term in &execution.created_terms {
            delete_object(client, term).await.map_err(|_| {
                let cause = result.as_ref().err().map(Error::to_string).unwrap_or_default();
                Error::new(format!("{cause} The new {} could not be deleted again.", term.name))
            })?;
        }
    }
    // Terms come last, so that undo has removed them from the posts before it deletes them.
    execution
        .reversals
        .extend(execution.created_terms.iter().filter_map(|term| Reversal::for_step(term, &Object::new())));
    build_inverse(client, &execution.reversals).into_iter().for_each(|inverse| client.context.set_inverse(inverse));
    let mut results = result?;
    let created_terms: Vec<_> =
        execution.created_terms.iter().map(|term| json!({ "id": term.target.id, "name": term.new["name"] })).collect();
    let error_count = results.iter().filter(|result| result.get("error").is_some()).count();
    let warnings = (error_count > 0).then(|| {
        [format!(
            "{error_count} of {} have an `error`. The others were changed, and undo_change restores them.",
            results.len()
        )]
    });
    let output = match is_bulk {
        true => json!({ "warnings": warnings, "results": results, "created_terms": created_terms }),
        false => results.remove(0),
    };
    Ok(remove_empty_members(merge_objects([output, json!({ "change_id": client.context.get_change_id() })])))
}

async fn delete_object(client: &Client, step: &Step) -> Result<Value, Error> {
    let query = json!({ "_method": "DELETE", "force": true, "_fields": "deleted" });
    client.post_json(&step.target.get_item_route(), &query, &json!({})).await
}

impl Execution<'_> {
    async fn create_terms(&mut self, new_terms: Vec<NewTerm>, steps: &mut [Step]) -> Result<(), Error> {
        for NewTerm { taxonomy_base, route, name } in new_terms {
            let new = Object::from_iter([("name".into(), name.as_str().into())]);
            let mut term = Step::new_creation(Kind::Term, &route, format!("term “{name}”"), new);
            term.target.id =
                get_id(&self.client.post_json(&route, &json!({ "_fields": "id" }), &json!(term.new)).await?);
            for ids in steps.iter_mut().filter_map(|step| step.new.get_mut(&taxonomy_base)?.as_array_mut()) {
                ids.iter_mut().filter(|id| **id == *name).for_each(|id| *id = term.target.id.into());
                ids.sort_by_key(Value::as_u64);
            }
            self.created_terms.push(term);
        }
        Ok(())
    }

    async fn apply_steps(&mut self, steps: Vec<Step>) -> Result<Vec<Value>, Error> {
        let is_single = steps.iter().filter(|step| step.action != Action::SideEffect).count() == 1;
        let (mut results, mut errors, mut has_written) = (Vec::new(), Vec::new(), false);
        for mut step in steps {
            if step.action == Action::SideEffect {
                self.reversals.extend(Reversal::for_step(&step, &step.new));
                continue;
            }
            let has_time =
                results.is_empty() || Instant::now() + MIN_REMAINING_TIME < self.client.context.0.control.deadline;
            let result = match has_time {
                // A post that was not restored still has the term.
                true if step.action == Action::Delete && !errors.is_empty() => continue,
                true => self.apply_step(&mut step, is_single).await,
                false => Err(Error::new("Not written, because the call reached its timeout. Repeat it for this ID.")),
            };
            match result {
                Ok(result) => {
                    has_written |= !step.is_empty();
                    results.push(result);
                }
                Err(error) => {
                    self.reversals.extend(Reversal::for_step(&step, &step.new).filter(|_| error.is_outcome_unknown()));
                    results.push(json!({ "id": step.target.id, "error": error.to_string() }));
                    errors.push(error);
                    // If the cause is the input, the other objects would be refused too.
                    if !has_written && !self.is_undo {
                        break;
                    }
                }
            }
        }
        let is_outcome_unknown = errors.iter().any(Error::is_outcome_unknown);
        match &errors[..] {
            [error, ..] if !has_written => Err(error.clone().with_unknown_outcome(is_outcome_unknown)),
            [error, ..] if self.is_undo => Err(Error::outcome_unknown(format!(
                "{} of {} objects were not restored; repeat the undo for them. The first error: {error}",
                errors.len(),
                results.len()
            ))),
            _ => Ok(results),
        }
    }

    async fn apply_step(&mut self, step: &mut Step, is_detailed: bool) -> Result<Value, Error> {
        let (client, kind) = (self.client, step.target.kind);
        if step.is_empty() {
            return Ok(json!({ "id": step.target.id, "status": step.old["status"], "unchanged": true }));
        }
        let writes_text = kind == Kind::Post && TEXT_FIELDS.iter().any(|name| step.new.contains_key(*name));
        let text_names = TEXT_FIELDS.into_iter().filter(|_| writes_text);
        // Undo deletes an upload, so it must notice a change to any of its texts.
        let is_upload = kind == Kind::Media && step.action == Action::Create;
        let other_names = text_names.chain(MEDIA_FIELDS.into_iter().filter(|_| is_upload)).chain(["status"]);
        let names: Vec<_> = iter_names(&step.old).chain(iter_names(&step.new)).chain(other_names).collect();
        let filtered_name = step.markup_digest.as_ref().map(|_| "content");
        let query = step.target.build_query(names.iter().copied().chain(["title", "source_url"]).chain(filtered_name));
        let item = match (step.action, self.file.take()) {
            (Action::Delete, _) => {
                return delete_object(client, step).await.map(|_| json!({ "id": step.target.id, "deleted": true }));
            }
            (Action::Create, Some(file)) => {
                client.post(&step.target.route, &merge_objects([query, json!(step.new)]), file).await?
            }
            (Action::Create, None) => {
                client.post_json(&step.target.route, &query, &build_request_body(&step.new)).await?
            }
            _ => update_object(client, step, &query).await?,
        };
        let mut stored = read_fields(&item, names);
        step.target.id = get_id(&item);
        self.reversals.extend(Reversal::for_step(step, &stored));
        let (sent, digest) = (step.new.clone(), step.markup_digest.clone());
        stored.extend(read_fields(&item, filtered_name));
        let text_bytes = stored.values().map(|value| get_text(value).len()).sum();
        let warnings = client.run_transform(text_bytes, move || describe_differences(&sent, &stored, digest)).await;
        let mut result = json!({
            "id": step.target.id,
            "status": Some(&item["status"]).filter(|_| kind != Kind::Media),
            "date": step.new.get("date").map(|_| &item["date"]),
            "warnings": warnings.unwrap_or_else(|_| vec!["The stored text could not be compared with the sent text.".into()]),
        });
        if is_detailed {
            result["title"] = item.get("title").map(|_| read_field(&item, "title")).into();
            let (name, url) = if kind == Kind::Media { ("url", &item["source_url"]) } else { ("link", &item["link"]) };
            (result[name], result["version"]) = (url.clone(), writes_text.then(|| compute_version(&item)).into());
        }
        Ok(remove_empty_members(result))
    }
}
