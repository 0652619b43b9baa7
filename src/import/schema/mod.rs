//! Converts the schema dialects of Swagger, OpenAPI and WordPress to the subset that every client accepts.
//!
//! A constraint that cannot be converted is dropped. The result may accept more than the API does, but never less.

mod budget;
mod layers;
mod subtypes;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use self::{budget::ImportBudget, layers::SchemaLayers, subtypes::Subtypes};
use super::{
    description::convert_description,
    pattern::PatternCache,
    reference,
    writer::{join_sentences, sanitize_line},
};
use crate::protocol::Object;

/// Tried in order until a tool's schemas fit its budget: the nesting depth, and the length of a nested description.
const SHORTENING_STEPS: [(usize, usize); 7] =
    [(MAX_DEPTH, MAX_DESCRIPTION_BYTES), (MAX_DEPTH, 0), (6, 0), (4, 0), (3, 0), (2, 0), (1, 0)];
const MAX_DEPTH: usize = 16;
/// The cost of one schema or reference, excluding its text.
const NODE_COST: usize = 24;
/// Patterns are short, but slow to compile.
const PATTERN_COST: usize = 200;
const MAX_DESCRIPTION_BYTES: usize = 400;

pub enum ConversionError {
    TooLarge,
    Unsupported(String),
}

impl<T: Into<String>> From<T> for ConversionError {
    fn from(reason: T) -> Self {
        Self::Unsupported(reason.into())
    }
}

pub struct SchemaConverter<'a> {
    pub root: &'a Value,
    budget: ImportBudget,
    /// Of the current tool.
    remaining_budget: usize,
    depth: usize,
    nested_description_bytes: usize,
    /// The current tool has fields below `depth`.
    has_cut_fields: bool,
    ancestors: Vec<&'a Value>,
    patterns: PatternCache,
    subtypes: Subtypes<'a>,
}

impl<'a> SchemaConverter<'a> {
    pub fn new(root: &'a Value, input_bytes: usize, tool_count: usize) -> Self {
        Self {
            root,
            budget: ImportBudget::new(input_bytes, tool_count),
            remaining_budget: 0,
            depth: 0,
            nested_description_bytes: 0,
            has_cut_fields: false,
            ancestors: Vec::new(),
            patterns: PatternCache::default(),
            subtypes: Subtypes::new(root),
        }
    }

    /// Says what the last tool lost to fit its budget.
    pub fn describe_cut(&self) -> Option<&'static str> {
        match (self.has_cut_fields, self.nested_description_bytes) {
            (true, _) => Some("too large, so deeply nested fields are accepted but not described"),
            (false, 0) => Some("too large, so nested fields have no descriptions"),
            (false, _) => None,
        }
    }

    /// Builds one tool, dropping nested descriptions and then nested fields until it fits its budget.
    pub fn convert_within_budget<T>(
        &mut self,
        build: impl Fn(&mut Self) -> Result<T, ConversionError>,
    ) -> Result<T, String> {
        let attempts = SHORTENING_STEPS.map(|step| (step, self.budget.get_tool_budget()));
        let (mut result, mut consumed_bytes) = (Err(ConversionError::TooLarge), 0);
        for (step, budget) in attempts.into_iter().chain([((0, 0), self.budget.get_fallback_budget())]) {
            ((self.depth, self.nested_description_bytes), self.remaining_budget) = (step, budget);
            self.has_cut_fields = false;
            self.ancestors.clear();
            result = build(self);
            // A failed attempt is charged too, which bounds the time of an import.
            consumed_bytes = consumed_bytes.max(budget - self.remaining_budget);
            if !matches!(result, Err(ConversionError::TooLarge)) {
                break;
            }
        }
        self.budget.charge_tool(consumed_bytes);
        result.map_err(|error| match error {
            ConversionError::TooLarge => {
                "the argument schemas exceed the size budget; if the spec is large, import fewer operations at once"
                    .into()
            }
            ConversionError::Unsupported(reason) => reason,
        })
    }

    pub fn consume_budget(&mut self, bytes: usize) -> Result<(), ConversionError> {
        let remainder = self.remaining_budget.checked_sub(bytes + NODE_COST);
        self.remaining_budget = remainder.unwrap_or(0);
        remainder.map(drop).ok_or(ConversionError::TooLarge)
    }

    /// Converts a param's schema. If several of `schemas` have a keyword, the first takes precedence.
    pub fn convert_param(&mut self, schemas: &[&'a Value]) -> Result<Object, ConversionError> {
        self.convert_schemas(schemas, self.depth)
    }

    /// Converts a body's schema, whose properties may become params.
    pub fn convert_body(&mut self, schema: &'a Value) -> Result<Object, ConversionError> {
        self.convert_schemas(&[schema], self.depth + 1)
    }

    /// Returns false, and adds nothing, if `pattern` cannot be enforced.
    pub fn add_pattern(&mut self, pattern: &str, schema: &mut Object) -> Result<bool, ConversionError> {
        self.consume_budget(PATTERN_COST + pattern.len())?;
        let can_enforce = self.patterns.can_enforce(pattern);
        schema.extend(can_enforce.then(|| ("pattern".into(), pattern.into())));
        Ok(can_enforce)
    }

    fn convert_schemas(&mut self, schemas: &[&'a Value], depth: usize) -> Result<Object, ConversionError> {
        let layers = self.collect_layers(schemas)?;
        self.convert_layers(&layers, depth)
    }

    fn convert_layers(&mut self, layers: &SchemaLayers<'a>, mut depth: usize) -> Result<Object, ConversionError> {
        let Some(&first_schema) = layers.schemas.first() else { return Ok(Object::new()) };
        // Scanning an `enum` takes time even if it is then dropped.
        self.consume_budget(layers.get_enum_values().len())?;
        let description_bytes = if depth >= self.depth { MAX_DESCRIPTION_BYTES } else { self.nested_description_bytes };
        if self.ancestors.iter().any(|ancestor| std::ptr::eq(*ancestor, first_schema)) {
            // The schema is recursive, and has been inlined once.
            depth = 0;
        } else if depth == 0 && self.ancestors.len() >= self.depth {
            self.has_cut_fields |= !layers.branches.is_empty() || layers.get_keyword("properties").is_object();
        }
        self.ancestors.push(first_schema);
        let mut schema = layers.convert_constraints();
        self.consume_budget(Value::from(schema.clone()).to_string().len())?;
        let mut description_notes = layers.build_description_notes(&schema);
        if let Some(pattern) = layers.get_string("pattern").filter(|pattern| pattern.len() < 1000)
            && !self.add_pattern(pattern, &mut schema)?
        {
            description_notes.push(format!("Pattern: {}", sanitize_line(pattern, 200)));
        }
        if layers.allows_type("array") {
            // With `prefixItems`, `items` describes only the remaining elements.
            let items: Vec<_> =
                layers.iter_keyword("items").filter(|_| layers.get_keyword("prefixItems").is_null()).collect();
            let items = self.collect_layers(&items)?;
            let is_truncated = depth == 0 && items.allows_type("array");
            let items =
                if is_truncated { Object::new() } else { self.convert_layers(&items, depth.saturating_sub(1))? };
            schema.insert("items".into(), items.into());
        }
        if depth > 0 {
            self.convert_properties(layers, depth - 1, &mut schema)?;
            self.convert_branches(layers, depth - 1, &mut schema)?;
        }
        let source_description =
            layers.get_string("description").or(layers.get_string("title")).filter(|_| description_bytes > 0);
        let description = join_sentences(
            source_description
                .map(|text| convert_description(text, description_bytes))
                .into_iter()
                .chain(description_notes),
        );
        if !description.is_empty() {
            self.consume_budget(description.len())?;
            schema.insert("description".into(), description.into());
        }
        self.ancestors.pop();
        Ok(schema)
    }

    /// Flattens `$ref`, `allOf`, and a union of one schema with null.
    fn collect_layers(&mut self, schemas: &[&'a Value]) -> Result<SchemaLayers<'a>, ConversionError> {
        let (mut layers, mut seen) = (SchemaLayers::default(), IndexSet::new());
        let mut pending: Vec<_> = schemas.iter().rev().copied().collect();
        while let Some(schema) = pending.pop() {
            if !seen.insert(std::ptr::from_ref(schema)) {
                continue;
            }
            let get_array = |keyword: &str| schema[keyword].as_array().map_or(&[][..], Vec::as_slice);
            let branches =
                Some(get_array("oneOf")).filter(|branches| !branches.is_empty()).unwrap_or(get_array("anyOf"));
            self.consume_budget(get_array("allOf").len() + branches.len())?;
            let non_null_branches: Vec<_> =
                branches.iter().filter(|branch_schema| branch_schema["type"] != "null").collect();
            layers.has_null_branch |= non_null_branches.len() < branches.len();
            if non_null_branches.len() == 1 {
                pending.extend(non_null_branches);
            } else if layers.branches.is_empty() {
                layers.branches = non_null_branches;
            }
            pending.extend(get_array("allOf").iter().rev());
            if let Some(reference) = schema["$ref"].as_str() {
                pending.push(reference::find_target(self.root, reference)?);
            }
            layers.schemas.push(schema);
        }
        Ok(layers)
    }

    fn convert_properties(
        &mut self,
        layers: &SchemaLayers<'a>,
        depth: usize,
        schema: &mut Object,
    ) -> Result<(), ConversionError> {
        let mut property_schemas = IndexMap::<&str, Vec<_>>::new();
        for (name, property) in layers.iter_keyword("properties").filter_map(Value::as_object).flatten() {
            self.consume_budget(name.len())?;
            property_schemas.entry(name).or_default().push(property);
        }
        let mut required = IndexSet::new();
        for name in layers.iter_keyword("required").filter_map(Value::as_array).flatten() {
            self.consume_budget(name.as_str().map_or(0, str::len))?;
            required.extend(name.as_str());
        }
        let (mut properties, mut read_only) = (Object::new(), IndexSet::new());
        for (name, schemas) in property_schemas {
            let property = self.collect_layers(&schemas)?;
            if property.get_keyword("readOnly") == true || property.get_keyword("readonly") == true {
                read_only.insert(name);
                continue;
            }
            // WordPress marks it on the property, as draft 3 did.
            required.extend((schemas[0]["required"] == true).then_some(name));
            properties.insert(name.into(), self.convert_layers(&property, depth)?.into());
        }
        let base = layers.find_discriminated_base();
        let has_subtypes = base.map(|base| self.add_subtype_fields(base, depth, &mut properties)).transpose()?;
        if !properties.is_empty() {
            schema.insert("properties".into(), properties.into());
        }
        required.retain(|name| !read_only.contains(name));
        if !required.is_empty() {
            schema.insert("required".into(), required.into_iter().collect());
        }
        let declares_all_properties = layers.get_keyword("patternProperties").is_null() && layers.branches.is_empty();
        let additional_properties = match layers.get_keyword("additionalProperties") {
            _ if !layers.get_keyword("patternProperties").is_null() || has_subtypes == Some(false) => true.into(),
            Value::Bool(allowed) if *allowed || declares_all_properties => (*allowed).into(),
            additional_properties @ Value::Object(_) if declares_all_properties => {
                self.convert_schemas(&[additional_properties], depth)?.into()
            }
            _ => return Ok(()),
        };
        schema.insert("additionalProperties".into(), additional_properties);
        Ok(())
    }

    /// Adds the fields of each subtype of `base` as optional ones. Returns whether it has any subtype.
    fn add_subtype_fields(
        &mut self,
        base: &'a Value,
        depth: usize,
        properties: &mut Object,
    ) -> Result<bool, ConversionError> {
        let (mut subtypes, mut variants) = (vec![base], IndexMap::<&str, IndexSet<Value>>::new());
        let mut index = 0;
        while let Some(&subtype) = subtypes.get(index) {
            let layers = self.collect_layers(&[subtype])?;
            let fields = layers.iter_keyword("properties").filter_map(Value::as_object).flatten();
            for (name, field) in
                fields.filter(|(name, field)| !properties.contains_key(*name) && field["readOnly"] != true)
            {
                variants.entry(name).or_default().insert(self.convert_schemas(&[field], depth)?.into());
            }
            // The budget ends a cycle of subtypes.
            subtypes.extend(self.subtypes.get_direct_subtypes(subtype));
            index += 1;
        }
        properties.extend(variants.into_iter().map(|(name, schemas)| (name.into(), build_union(schemas))));
        Ok(subtypes.len() > 1)
    }

    /// Always writes `anyOf`: after constraints are dropped, a valid value may match two branches of a `oneOf`.
    fn convert_branches(
        &mut self,
        layers: &SchemaLayers<'a>,
        depth: usize,
        schema: &mut Object,
    ) -> Result<(), ConversionError> {
        let mut branches = Vec::new();
        for branch_schema in &layers.branches {
            let mut branch = self.convert_schemas(&[branch_schema], depth)?;
            if schema.contains_key("properties") {
                // The branch does not declare the properties of its parent schema.
                branch.shift_remove("additionalProperties");
            }
            branches.push(Value::from(branch));
        }
        if !branches.is_empty() {
            branches.extend(layers.is_nullable().then(|| json!({ "type": "null" })));
            schema.insert("anyOf".into(), branches.into());
        }
        Ok(())
    }
}

/// Returns an `anyOf` of `schemas`, or the only one.
pub fn build_union(mut schemas: IndexSet<Value>) -> Value {
    if schemas.len() > 1 { json!({ "anyOf": schemas }) } else { schemas.pop().unwrap_or_default() }
}
