//! Resolves the terms that a call names, and computes the terms of a post.

use serde_json::{Value, json};

use super::plan::NewTerm;
use crate::{
    catalog::Error,
    protocol::Object,
    source::wordpress::{
        client::Client,
        collections::{Collection, MAX_PAGE_SIZE, find_collection},
        values::{get_items, get_plain_text, get_text},
    },
};

/// The fields that take a list of term IDs, in the tools for drafts.
pub const TERM_ID_PARAMS: [&str; 2] = ["categories", "tags"];

#[derive(Default)]
pub struct TermChanges {
    /// Each taxonomy with an ID, or with the name of a term that does not exist yet.
    added: Vec<(Collection, Value)>,
    removed: Vec<(Collection, Value)>,
}

impl TermChanges {
    /// Reads `add_terms` and `remove_terms`, and checks the IDs in `categories` and `tags`.
    pub async fn resolve(client: &Client, arguments: &Value, may_create: bool) -> Result<Self, Error> {
        for base in TERM_ID_PARAMS {
            let ids: Vec<_> = get_items(&arguments[base]).iter().filter_map(Value::as_u64).collect();
            let names = client.fetch_field_by_id(&format!("wp/v2/{base}"), "name", &ids).await?;
            // WordPress would ignore it.
            if let Some(id) =
                get_items(&arguments[base]).iter().find(|id| id.as_u64().is_none_or(|id| !names.contains_key(&id)))
            {
                return Err(Error::bad_arguments(format!(
                    "`{base}`: no term has the ID {id}; search_terms lists them."
                )));
            }
        }
        let mut changes = Self::default();
        for (param, terms) in [("add_terms", &mut changes.added), ("remove_terms", &mut changes.removed)] {
            for term in get_items(&arguments[param]) {
                let (taxonomies, name) = (client.fetch_taxonomies().await?, get_text(&term["name"]).trim());
                let taxonomy = find_collection(&taxonomies, get_text(&term["taxonomy"]), "taxonomy")?;
                let id = find_term_id(client, taxonomy, name).await?;
                let id = id
                    .or((may_create && param == "add_terms" && !name.is_empty()).then(|| name.into()))
                    .ok_or_else(|| {
                        Error::bad_arguments(format!(
                            "`{param}`: {} has no term {name:?}; search_terms lists them.",
                            taxonomy.base
                        ))
                    })?;
                terms.push((taxonomy.clone(), id));
            }
        }
        Ok(changes)
    }

    pub fn iter_bases(&self) -> impl Iterator<Item = &str> {
        self.added.iter().chain(&self.removed).map(|(taxonomy, _)| &*taxonomy.base)
    }

    pub fn list_new_terms(&self) -> Vec<NewTerm> {
        let mut new_terms = Vec::new();
        for (taxonomy, name) in self.added.iter().filter(|(_, term)| term.is_string()) {
            let term = NewTerm {
                taxonomy_base: taxonomy.base.clone(),
                route: taxonomy.route.clone(),
                name: get_text(name).into(),
            };
            new_terms.extend((!new_terms.contains(&term)).then_some(term));
        }
        new_terms
    }

    /// Sets the changed taxonomies in `new`, starting from its own lists or else from those of `post`.
    pub fn apply_to(&self, new: &mut Object, post: &Value) {
        for base in self.iter_bases() {
            new.entry(base).or_insert_with(|| get_items(&post[base]).into());
        }
        for (base, terms) in new.iter_mut().filter(|(name, _)| !name.contains('.')) {
            let Some(terms) = terms.as_array_mut() else { continue };
            terms.retain(|term| !self.removed.iter().any(|(taxonomy, other)| taxonomy.base == *base && other == term));
            terms
                .extend(self.added.iter().filter(|(taxonomy, _)| taxonomy.base == *base).map(|(_, term)| term.clone()));
            terms.sort_by_key(|term| (term.as_u64(), get_text(term).to_owned()));
            terms.dedup();
        }
    }
}

/// Matches a name in any case, else a slug.
async fn find_term_id(client: &Client, taxonomy: &Collection, name: &str) -> Result<Option<Value>, Error> {
    // WordPress stores names with entities.
    for (filter, value) in [("search", name.replace('&', "&amp;")), ("slug", name.into())] {
        let query = json!({ filter: value, "per_page": MAX_PAGE_SIZE, "_fields": "id,name,slug,parent" });
        let terms = client.get(&taxonomy.route, &query).await?.body;
        let is_match = |term: &&Value| {
            get_plain_text(&term["name"]).to_lowercase() == name.to_lowercase()
                || filter == "slug" && term["slug"] == name
        };
        match &get_items(&terms).iter().filter(is_match).collect::<Vec<_>>()[..] {
            [] => {}
            [term] => return Ok(Some(term["id"].clone())),
            matches if matches.iter().any(|term| term["slug"] == name) => {}
            matches => {
                let message = format!(
                    "{} has several terms named {name:?}; pass the slug of one: {}",
                    taxonomy.base,
                    json!(matches)
                );
                return Err(Error::bad_arguments(message));
            }
        }
    }
    Ok(None)
}
