//! What a call will write, as computed from a read of the site.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::{build_field_query, iter_names, read_field, read_fields};
use crate::{
    protocol::Object,
    source::wordpress::values::{get_plain_text, get_text},
};

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    pub summary: String,
    /// A step refers to one of these by its name, in place of an ID.
    pub new_terms: Vec<NewTerm>,
    pub steps: Vec<Step>,
    /// Whether the result has an entry for each step.
    pub is_bulk: bool,
    /// An undo that restores only some objects fails, so that it can be repeated for the others.
    pub is_undo: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct NewTerm {
    pub taxonomy_base: String,
    pub route: String,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Post,
    Media,
    Comment,
    Term,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub kind: Kind,
    /// The route of the collection.
    pub route: String,
    /// Zero until the object is created.
    pub id: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    Delete,
    /// WordPress makes this change itself, as a consequence of the previous update. It is planned so that undo knows it.
    SideEffect,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub target: Target,
    pub action: Action,
    pub name: String,
    pub link: Option<String>,
    /// The fields of `new` and those that may change with them, as they were read.
    pub old: Object,
    pub new: Object,
    /// What visitors would notice, beyond the fields of `new`.
    pub consequence: Option<String>,
    /// Identifies the tags of the content, if WordPress will filter it although `new` does not have it.
    pub markup_digest: Option<String>,
}

impl Plan {
    pub fn from_step(verb: &str, step: Step) -> Self {
        Self { summary: format!("{verb} {}", step.name), steps: vec![step], ..Self::default() }
    }
}

impl Target {
    pub fn get_item_route(&self) -> String {
        format!("{}/{}", self.route, self.id)
    }

    /// An author may moderate the comments on their posts, but not read them in the `edit` context.
    pub fn build_query<'a>(&self, field_names: impl IntoIterator<Item = &'a str>) -> Value {
        build_field_query(field_names, if matches!(self.kind, Kind::Post | Kind::Media) { "edit" } else { "view" })
    }

    /// Returns text such as `post 7 “Title”`. `item` has the fields of `get_name_fields`.
    pub fn describe_item(&self, item: &Value) -> String {
        let (noun, name) = match self.kind {
            Kind::Post => (item["type"].as_str().unwrap_or("post"), &item["title"]),
            Kind::Media => ("file", &item["title"]),
            Kind::Comment => return format!("comment {} by {}", self.id, get_plain_text(&item["author_name"])),
            Kind::Term => ("term", &item["name"]),
        };
        format!("{noun} {} “{}”", self.id, get_plain_text(name))
    }

    pub fn get_name_fields(&self) -> [&'static str; 2] {
        match self.kind {
            Kind::Post | Kind::Media => ["type", "title"],
            Kind::Comment | Kind::Term => ["author_name", "name"],
        }
    }
}

impl Step {
    pub fn new_creation(kind: Kind, route: &str, name: String, new: Object) -> Self {
        let target = Target { kind, route: route.into(), id: 0 };
        Self {
            target,
            action: Action::Create,
            name,
            link: None,
            old: Object::new(),
            new,
            consequence: None,
            markup_digest: None,
        }
    }

    /// Omits the fields of `new` that `item` has already.
    pub fn new_update(target: Target, item: &Value, mut new: Object) -> Self {
        new.retain(|name, value| *value != read_field(item, name));
        // Publishing sets the slug and the date, and the trash renames the slug.
        let has_side_effects = target.kind == Kind::Post && new.contains_key("status");
        let related_names = ["status"].into_iter().chain(["slug", "date"].into_iter().filter(|_| has_side_effects));
        let old = read_fields(item, iter_names(&new).chain(related_names));
        let (name, link) = (target.describe_item(item), item["link"].as_str().map(String::from));
        // A draft can be edited without confirmation. The time makes that invalidate a pending approval.
        let consequence = (target.kind == Kind::Post && is_hidden(&old) && !is_hidden(&new))
            .then(|| format!("Publishes the post as it was saved at {}.", get_text(&item["modified"])));
        Self { target, action: Action::Update, name, link, old, new, consequence, markup_digest: None }
    }

    pub fn is_empty(&self) -> bool {
        self.action == Action::Update && self.new.is_empty()
    }

    /// Whether a visitor could notice the change. An uploaded file is public, but nothing links to it.
    pub fn is_visible(&self) -> bool {
        match (self.target.kind, self.action) {
            _ if self.is_empty() => false,
            (Kind::Post, _) => self.consequence.is_some() || !(is_hidden(&self.old) && is_hidden(&self.new)),
            (Kind::Media, Action::Create) => false,
            _ => true,
        }
    }
}

/// Whether `fields` have no status, or one with which visitors never see a post.
pub fn is_hidden(fields: &Object) -> bool {
    fields.get("status").is_none_or(|status| matches!(get_text(status), "draft" | "pending" | "trash"))
}
