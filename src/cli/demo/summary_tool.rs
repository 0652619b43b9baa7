//! A tool that shows its reviewer a diff and can be undone, which a declared tool cannot.

use std::future::ready;

use serde::Deserialize;
use serde_json::json;

use super::sample_api::{Entities, Entity};
use crate::{
    catalog::{Error, Tool},
    journal::{FieldChange, Inverse, ObjectChange, Preview},
    protocol::Object,
};

pub const NAME: &str = "update_summary";

#[derive(Deserialize, schemars::JsonSchema)]
struct Arguments {
    id: u32,
    summary: String,
    /// Fail if the current summary differs from this.
    old_summary: Option<String>,
}

pub fn create_tool(entities: &Entities) -> Tool {
    let (written_entities, previewed_entities) = (entities.clone(), entities.clone());
    let update_summary = move |arguments: Arguments, _| {
        let mut entities = written_entities.lock();
        ready(find_entity(&mut entities, &arguments).map(|entity| {
            entity.summary = arguments.summary;
            json!(entity)
        }))
    };
    let preview_update = move |arguments: Arguments, _| {
        ready(
            find_entity(&mut previewed_entities.lock(), &arguments)
                .map(|entity| build_preview(entity, arguments.summary)),
        )
    };
    Tool::new(NAME, "Replace the summary of an entity.", update_summary).destructive().preview(preview_update)
}

fn find_entity<'a>(entities: &'a mut [Entity], arguments: &Arguments) -> Result<&'a mut Entity, Error> {
    let entity = entities.iter_mut().find(|entity| entity.id == arguments.id);
    let entity = entity.ok_or_else(|| Error::not_found("No entity has that ID."))?;
    if arguments.old_summary.as_ref().is_some_and(|old_summary| *old_summary != entity.summary) {
        return Err(Error::conflict(format!("The summary was changed to {:?} meanwhile.", entity.summary)));
    }
    Ok(entity)
}

fn build_preview(Entity { id, name, summary: old }: &Entity, new: String) -> Preview {
    let inverse_arguments = [("id", json!(id)), ("summary", json!(old)), ("old_summary", json!(new))];
    let arguments = Object::from_iter(inverse_arguments.map(|(name, value)| (name.into(), value)));
    let fields = vec![FieldChange { name: "summary".into(), old: old.clone(), new }];
    Preview {
        summary: format!("Edit the summary of {name}"),
        objects: vec![ObjectChange { name: (*name).into(), link: None, fields }],
        inverse: Some(Inverse { tool: NAME.into(), arguments }),
        ..Preview::default()
    }
}
