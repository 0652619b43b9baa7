//! Lists the field names of a document, so that a model can choose among them.

use indexmap::IndexMap;

use crate::protocol::json_scanner::iter_children;
use crate::protocol::truncate_text;

const MAX_SHAPE_BYTES: usize = 1500;
const MAX_DEPTH: usize = 4;
const MAX_SAMPLE_COUNT: usize = 20;
const MAX_FIELD_COUNT: usize = 200;

/// Returns text such as `{total, data: [{id, user: {name}}]}`, to the greatest depth that stays short.
pub fn describe_shape(json: &str) -> String {
    let mut shapes = (2..=MAX_DEPTH).rev().map(|depth| format_shape(&[json], depth));
    let shape = shapes.find(|shape| shape.len() <= MAX_SHAPE_BYTES).unwrap_or_else(|| {
        // The fields of the items matter more than a short text.
        format_shape(&[json], if json.starts_with('[') { 1 } else { 2 })
    });
    truncate_text(&shape, 2 * MAX_SHAPE_BYTES).into_owned()
}

/// Merges the fields of several `samples`, since an item may omit some. Scalars have no shape.
fn format_shape(samples: &[&str], depth: usize) -> String {
    let iter_all = |bracket| {
        samples.iter().filter(move |sample| sample.starts_with(bracket)).flat_map(|sample| iter_children(sample))
    };
    if samples.iter().any(|sample| sample.starts_with('[')) {
        let items: Vec<_> = iter_all('[').take(MAX_SAMPLE_COUNT).map(|item| item.value).collect();
        return format!("[{}]", format_shape(&items, depth));
    }
    if !samples.iter().any(|sample| sample.starts_with('{')) {
        return String::new();
    }
    if depth == 0 {
        return "{…}".into();
    }
    let mut fields = IndexMap::<_, Vec<_>>::new();
    for member in iter_all('{').take(MAX_SAMPLE_COUNT * MAX_FIELD_COUNT) {
        fields.entry(member.get_key()).or_default().push(member.value);
    }
    let fields = fields.iter().take(MAX_FIELD_COUNT).map(|(key, values)| match format_shape(values, depth - 1) {
        shape if shape.is_empty() => truncate_text(key, 100).into_owned(),
        shape => format!("{}: {shape}", truncate_text(key, 100)),
    });
    format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
}
