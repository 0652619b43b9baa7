//! Splits long text into parts that fit in one result.

use serde_json::Value;

use crate::catalog::Error;

/// Clients pass on about 25,000 tokens of a result.
pub const MAX_PART_BYTES: usize = 60 << 10;
/// How much shorter a part may be, to end at a line break.
const MAX_SLACK_BYTES: usize = 2 << 10;

/// Returns the part that `part` numbers from 1, and the number of the next. The parts concatenate to `text`.
pub fn select_text_part<'a>(text: &'a str, part: &Value) -> Result<(&'a str, Option<usize>), Error> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while rest.len() > MAX_PART_BYTES {
        let max_end = rest.floor_char_boundary(MAX_PART_BYTES);
        let line_end = rest[..max_end].rfind('\n').map(|index| index + 1);
        let (first, after) = rest.split_at(line_end.filter(|end| end + MAX_SLACK_BYTES >= max_end).unwrap_or(max_end));
        parts.push(first);
        rest = after;
    }
    parts.push(rest);
    select_part(parts, part)
}

pub fn select_part<T>(parts: Vec<T>, part: &Value) -> Result<(T, Option<usize>), Error> {
    let (number, part_count) = (part.as_u64().unwrap_or(1) as usize, parts.len());
    let selected = parts.into_iter().nth(number - 1);
    let selected = selected
        .ok_or_else(|| Error::bad_arguments(format!("Invalid arguments: `part` must be at most {part_count}.")))?;
    Ok((selected, (number < part_count).then_some(number + 1)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn parts_are_bounded_and_concatenate_to_the_text() {
        for text in ["한".repeat(50_000), "line\n".repeat(30_000)] {
            let parts = [1, 2, 3].map(|number| select_text_part(&text, &json!(number)).unwrap());
            assert_eq!(parts.map(|(_, next_part)| next_part), [Some(2), Some(3), None]);
            assert!(parts.iter().all(|(part, _)| part.len() <= MAX_PART_BYTES));
            assert_eq!(parts.map(|(part, _)| part).concat(), text);
            assert!(select_text_part(&text, &json!(4)).is_err());
        }
    }
}
