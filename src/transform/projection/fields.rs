//! Keeps only the fields at some dotted paths. A path passes through a list to each item, or to one by its index.

use crate::protocol::json_scanner::iter_children;

pub struct Selection {
    pub json: String,
    /// The paths that no value has.
    pub unmatched_paths: Vec<String>,
}

pub fn select_fields(json: &str, paths: &[String]) -> Selection {
    let (mut resolved_paths, mut unmatched_paths) = (Vec::new(), Vec::new());
    for path in paths {
        match resolve_path(json, path) {
            Some(resolved) => resolved_paths.push(resolved),
            None => unmatched_paths.push(path.clone()),
        }
    }
    let mut output = String::with_capacity(json.len());
    write_selection(json, &Vec::from_iter(resolved_paths.iter().map(String::as_str)), &mut output);
    output.shrink_to_fit();
    Selection { json: output, unmatched_paths }
}

/// Also accepts the spellings `a[].b` and `a[0].b`, the `items` that wraps a top-level list in a result, and a path
/// that starts at the items of the top-level object's largest list.
fn resolve_path(json: &str, path: &str) -> Option<String> {
    if has_path(json, path) {
        return Some(path.into());
    }
    let path = path.replace("[]", "").replace("[*]", "").replace('[', ".").replace(']', "");
    let path = path.trim_start_matches(['$', '.']);
    let relocate = || match json.starts_with('[') {
        true => strip_segment(path, "items").map(str::to_owned),
        false => {
            let lists = iter_children(json).filter(|member| member.value.starts_with('['));
            Some(format!("{}.{path}", lists.max_by_key(|member| member.value.len())?.get_key()))
        }
    };
    Some(path.to_owned()).filter(|path| has_path(json, path)).or_else(|| relocate().filter(|path| has_path(json, path)))
}

/// Compares whole keys, so that a key may contain dots.
fn strip_segment<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(key)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}

/// Returns the rest of `path` for the item at `index`.
fn enter_item(path: &str, index: usize) -> Option<&str> {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    first.parse::<usize>().map_or(Some(path), |selected| (selected == index).then_some(rest))
}

/// An empty list and null may have any path, since their shape is unknown.
fn has_path(json: &str, path: &str) -> bool {
    if path.is_empty() || json == "[]" || json == "null" {
        return true;
    }
    iter_children(json).enumerate().any(|(index, child)| {
        let rest = if json.starts_with('[') { enter_item(path, index) } else { strip_segment(path, &child.get_key()) };
        rest.is_some_and(|rest| has_path(child.value, rest))
    })
}

fn write_selection(json: &str, paths: &[&str], output: &mut String) {
    if paths.contains(&"") || !json.starts_with(['[', '{']) {
        return output.push_str(json);
    }
    let (is_array, start) = (json.starts_with('['), output.len() + 1);
    output.push_str(&json[..1]);
    for (index, child) in iter_children(json).enumerate() {
        let child_paths: Vec<_> = if is_array {
            paths.iter().filter_map(|path| enter_item(path, index)).collect()
        } else {
            let key = child.get_key();
            paths.iter().filter_map(|path| strip_segment(path, &key)).collect()
        };
        if !child_paths.is_empty() {
            output.extend([if output.len() > start { "," } else { "" }, child.get_prefix()]);
            write_selection(child.value, &child_paths, output);
        }
    }
    output.push_str(&json[json.len() - 1..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_pass_through_lists_and_keep_the_spelling_of_values() {
        let list = r#"[{"id":1.0,"user":{"name":"a","x":1},"a.b":2},{"id":9007199254740993,"user":null}]"#;
        let page = r#"{"total":2,"data":[{"id":1,"tags":[{"n":"\"","x":0}]},{"id":2,"tags":[]}]}"#;
        for (json, paths, expected, unmatched) in [
            (list, "id", r#"[{"id":1.0},{"id":9007199254740993}]"#, ""),
            (list, "items[].user.name a.b", r#"[{"user":{"name":"a"},"a.b":2},{"user":null}]"#, ""),
            (list, "items[1].id nope", r#"[{"id":9007199254740993}]"#, "nope"),
            (page, "total data.tags.n", r#"{"total":2,"data":[{"tags":[{"n":"\""}]},{"tags":[]}]}"#, ""),
            (page, "id tot", r#"{"data":[{"id":1},{"id":2}]}"#, "tot"),
        ] {
            let selection = select_fields(json, &Vec::from_iter(paths.split(' ').map(str::to_owned)));
            assert_eq!((selection.json.as_str(), selection.unmatched_paths.concat().as_str()), (expected, unmatched));
        }
    }
}
