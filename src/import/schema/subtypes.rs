//! Finds the schemas that extend a schema with a `discriminator`.

use std::collections::HashMap;

use serde_json::Value;

use crate::import::reference::resolve_reference;

/// By the address of the base schema.
pub struct Subtypes<'a>(HashMap<*const Value, Vec<&'a Value>>);

impl<'a> Subtypes<'a> {
    pub fn new(root: &'a Value) -> Self {
        let mut subtypes = HashMap::<_, Vec<_>>::new();
        let definitions =
            [&root["components"]["schemas"], &root["definitions"]].into_iter().filter_map(Value::as_object);
        for schema in
            definitions.flat_map(|schemas| schemas.values()).flat_map(|schema| resolve_reference(root, schema))
        {
            let parents = schema["allOf"].as_array().into_iter().flatten().filter(|part| part["$ref"].is_string());
            for parent in parents.flat_map(|part| resolve_reference(root, part)) {
                subtypes.entry(std::ptr::from_ref(parent)).or_default().push(schema);
            }
        }
        Self(subtypes)
    }

    pub fn get_direct_subtypes(&self, base: &Value) -> &[&'a Value] {
        self.0.get(&std::ptr::from_ref(base)).map_or(&[], Vec::as_slice)
    }
}
