//! Cuts a result to a size, by keeping a range of its largest list, map or text.

use std::ops::Range;

use crate::protocol::json_scanner::{Child, get_position, iter_children};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Item,
    Member,
    Character,
}

pub struct Cut {
    pub output: String,
    /// The keys and indexes that lead to the value that was cut.
    pub path: Vec<String>,
    pub unit: Unit,
    /// Empty if the unit at its start exceeds the size by itself, or if there is none.
    pub kept_range: Range<usize>,
    pub total_count: usize,
}

/// Keeps as many units from `offset` on as fit `max_bytes`, and everything around the value that has them.
pub fn cut_json(json: &str, offset: usize, max_bytes: usize) -> Cut {
    let (path, target) = find_target(json, max_bytes);
    let start = get_position(json, target);
    let (before, after) = (&json[..start], &json[start + target.len()..]);
    let available_bytes = max_bytes.saturating_sub(before.len() + after.len() + 2);
    if !target.starts_with(['[', '{']) {
        let text = serde_json::from_str(target).unwrap_or_else(|_| target.to_owned());
        let cut = cut_characters(&text, offset, available_bytes, count_escaped_bytes);
        return Cut { output: [before, &json_escape_simd::escape(&cut.output), after].concat(), path, ..cut };
    }
    let (mut kept, mut kept_range, mut total_count) = (String::new(), offset..offset, 0);
    for (index, Child { text, .. }) in iter_children(target).enumerate() {
        let separator = if kept.is_empty() { "" } else { "," };
        if index == kept_range.end && kept.len() + separator.len() + text.len() <= available_bytes {
            kept.extend([separator, text]);
            kept_range.end += 1;
        }
        total_count += 1;
    }
    let output = [before, &target[..1], &kept, &target[target.len() - 1..], after].concat();
    Cut { output, path, unit: if target.starts_with('[') { Unit::Item } else { Unit::Member }, kept_range, total_count }
}

pub fn cut_text(text: &str, offset: usize, max_bytes: usize) -> Cut {
    cut_characters(text, offset, max_bytes, char::len_utf8)
}

/// Descends into the largest member for as long as everything around it takes at most half of `max_bytes`.
fn find_target(json: &str, max_bytes: usize) -> (Vec<String>, &str) {
    let (mut path, mut target) = (Vec::new(), json);
    loop {
        let is_array = target.starts_with('[');
        let child = if is_array {
            let mut items = iter_children(target);
            items.next().filter(|_| json.len() > max_bytes && items.next().is_none())
        } else {
            // In a result that fits, an offset can only be meant for a list.
            let is_preferred = |member: &Child| json.len() <= max_bytes && member.value.starts_with('[');
            iter_children(target).max_by_key(|member| (is_preferred(member), member.value.len()))
        };
        let can_descend =
            |child: &Child| child.value.starts_with(['[', '{', '"']) && json.len() - child.value.len() <= max_bytes / 2;
        let Some(child) = child.filter(can_descend) else { return (path, target) };
        path.push(if is_array { "0".into() } else { child.get_key().into_owned() });
        target = child.value;
    }
}

/// Ends at a line break if there is one in the second half.
fn cut_characters(text: &str, offset: usize, max_bytes: usize, count_bytes: fn(char) -> usize) -> Cut {
    let rest = text.char_indices().nth(offset).map_or("", |(start, _)| &text[start..]);
    let mut byte_count = 0;
    let overflow = rest.char_indices().find(|(_, character)| {
        byte_count += count_bytes(*character);
        byte_count > max_bytes
    });
    let kept = overflow.map_or(rest, |(end, _)| {
        &rest[..rest[..end].rfind('\n').filter(|index| *index >= end / 2).map_or(end, |index| index + 1)]
    });
    let (kept_range, total_count) = (offset..offset + kept.chars().count(), text.chars().count());
    Cut { output: kept.into(), path: Vec::new(), unit: Unit::Character, kept_range, total_count }
}

fn count_escaped_bytes(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        ..' ' => 6,
        _ => character.len_utf8(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_parts_of_any_result_are_valid_fit_and_add_up_to_the_whole() {
        let mut random = fastrand::Rng::with_seed(15);
        for round in 0..300 {
            let mut create_text = |max_length| -> String {
                (0..random.usize(1..max_length)).map(|_| ['a', '"', '\n', '한', '\u{1}'][random.usize(..5)]).collect()
            };
            let original = match round % 3 {
                0 => (0..60).map(|id| json!({ "id": id, "text": create_text(20) })).collect(),
                1 => (0..60).map(|id| (id.to_string(), create_text(20))).collect(),
                _ => json!(create_text(2000) + &"a".repeat(400)),
            };
            let json = json!({ "total": 60, "page": { "data": original, "next": null } }).to_string();
            let (mut offset, mut parts) = (0, Vec::new());
            loop {
                let cut = cut_json(&json, offset, 400);
                assert!(cut.output.len() <= 400 && !cut.kept_range.is_empty() && cut.path == ["page", "data"]);
                parts.push(serde_json::from_str::<Value>(&cut.output).unwrap()["page"]["data"].take());
                offset = cut.kept_range.end;
                if offset == cut.total_count {
                    break;
                }
            }
            let joined: Value = match original {
                Value::Array(_) => parts.iter().flat_map(|part| part.as_array().unwrap().clone()).collect(),
                Value::Object(_) => parts.iter().flat_map(|part| part.as_object().unwrap().clone()).collect(),
                _ => parts.iter().map(|part| part.as_str().unwrap()).collect::<String>().into(),
            };
            assert_eq!(joined, original);
        }
    }
}
