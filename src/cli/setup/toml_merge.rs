//! Adds settings to a TOML file, and keeps all of its text.

use anyhow::{Context, Result};
use toml::{Table, Value};

/// Adds the keys of `addition` that `text` lacks. `addition` consists of tables, with one key on each line.
pub fn add_missing_settings(text: &str, addition: &str) -> Result<String> {
    let original: Table = text.parse().ok().context("the configuration is not valid TOML")?;
    let mut lines: Vec<_> = text.lines().collect();
    let (mut insertion_index, mut existing_table) = (lines.len(), None);
    for line in addition.lines().filter(|line| !line.is_empty()) {
        if let Some(name) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) {
            existing_table = name.split('.').try_fold(&original, |table, key| table.get(key)?.as_table());
            let header_index = lines.iter().position(|other| other.split('#').next().map(str::trim) == Some(line));
            insertion_index = header_index.map(|index| index + 1).unwrap_or_else(|| {
                lines.extend(["", line]);
                lines.len()
            });
        } else if !existing_table.is_some_and(|table| table.contains_key(line.split(" = ").next().unwrap_or(line))) {
            lines.insert(insertion_index, line);
            insertion_index += 1;
        }
    }
    let line_ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let merged_text = lines.join(line_ending) + line_ending;
    // Lines are not TOML's structure: a table may be inline, and a string may contain a header.
    let expected = merge_values(addition.parse::<Table>()?.into(), original.into());
    let is_correct = merged_text.parse::<Table>().is_ok_and(|merged| Value::from(merged) == expected);
    is_correct.then_some(merged_text).with_context(|| {
        format!("setup cannot extend the configuration's tables. Add these settings, and run it again:\n\n{addition}")
    })
}

fn merge_values(base: Value, overrides: Value) -> Value {
    match (base, overrides) {
        (Value::Table(mut base), Value::Table(overrides)) => {
            for (key, value) in overrides {
                let merged = match base.remove(&key) {
                    Some(base_value) => merge_values(base_value, value),
                    None => value,
                };
                base.insert(key, merged);
            }
            base.into()
        }
        (_, overrides) => overrides,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDITION: &str = "[server]\nname = \"new\"\nurl = \"u\"\n\n[access]\nsign_in = \"site\"\n";

    #[test]
    fn existing_values_comments_and_line_endings_are_kept() {
        assert_eq!(
            add_missing_settings("# Mine\r\n[server] # too\r\nname = 'old'", ADDITION).unwrap(),
            "# Mine\r\n[server] # too\r\nurl = \"u\"\r\nname = 'old'\r\n\r\n[access]\r\nsign_in = \"site\"\r\n"
        );
    }

    #[test]
    fn a_table_that_lines_cannot_extend_is_an_error() {
        for text in ["server = { name = 'old' }", "[prompts.a]\ntext = '''\n[server]\n'''"] {
            assert!(add_missing_settings(text, ADDITION).unwrap_err().to_string().ends_with(ADDITION), "{text}");
        }
    }
}
