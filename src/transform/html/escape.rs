//! Escapes text so that a Markdown parser reads it literally. Backslashes cost tokens, so each rule is narrow.

/// Appends `word`, which contains no whitespace. The content of the current line begins at `output[line_start]`.
pub fn append_escaped_word(output: &mut String, line_start: usize, word: &str) {
    for (index, character) in word.char_indices() {
        let (line, rest) = (&output[line_start..], &word[index + character.len_utf8()..]);
        let needs_escape = match character {
            '\\' | '*' | '`' | '[' | ']' | '~' => true,
            '_' => !(line.ends_with(char::is_alphanumeric) && rest.starts_with(char::is_alphanumeric)),
            '<' => rest.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c)),
            '&' => starts_with_entity_name(rest),
            '#' => index == 0 && rest.bytes().all(|byte| byte == b'#'),
            '>' | '|' => line.is_empty(),
            '-' | '+' | '=' => line.is_empty() && !rest.starts_with(char::is_alphanumeric),
            ':' => line.is_empty() && rest.starts_with('-'),
            '.' | ')' => rest.is_empty() && (1..=9).contains(&line.len()) && line.bytes().all(|b| b.is_ascii_digit()),
            _ => false,
        };
        output.extend(needs_escape.then_some('\\'));
        output.push(character);
    }
}

fn starts_with_entity_name(text: &str) -> bool {
    text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '#').starts_with(';')
}

/// Escapes the text between the brackets of a link or image.
pub fn escape_label(label: &str) -> String {
    let mut output = String::new();
    for word in label.split_ascii_whitespace() {
        output.extend((!output.is_empty()).then_some(' '));
        append_escaped_word(&mut output, 0, word);
    }
    output
}

/// Returns the `](url "title")` that ends a link or image.
pub fn format_link_suffix(url: &str, title: Option<&str>) -> String {
    let mut output = String::from("](");
    for (index, character) in url.char_indices().filter(|(_, character)| !character.is_ascii_control()) {
        match character {
            ' ' => output.push_str("%20"),
            '(' | ')' | '<' | '\\' => output.extend(['\\', character]),
            '&' if starts_with_entity_name(&url[index + 1..]) => output.push_str("\\&"),
            _ => output.push(character),
        }
    }
    if let Some(title) = title {
        output += &format!(" \"{}\"", escape_label(title).replace('"', "\\\""));
    }
    output + ")"
}

/// Returns a run of backticks that is longer than any in `code`.
pub fn build_fence(code: &str, min_length: usize) -> String {
    let longest_run = code.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(min_length.max(longest_run + 1))
}

pub fn format_code_span(code: &str) -> String {
    let fence = build_fence(code, 1);
    let padding = if code.starts_with('`') || code.ends_with('`') { " " } else { "" };
    format!("{fence}{padding}{code}{padding}{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_that_would_parse_as_markup_is_escaped() {
        for literal in ["snake_case", "-5", "+1", "#1", "1.5", "a < 3", "R&D", "a | b", "in 2024."] {
            assert_eq!(escape_label(literal), literal);
        }
        assert_eq!(escape_label("2024. _a_ <b> &lt; 1~2"), r"2024\. \_a\_ \<b> \&lt; 1\~2");
    }

    #[test]
    fn a_code_span_has_a_longer_fence_than_its_content() {
        assert_eq!([format_code_span("a``b"), format_code_span("`")], ["```a``b```", "`` ` ``"]);
    }
}
