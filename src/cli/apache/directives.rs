//! Splits an Apache configuration file into directives. The file may be in any ASCII-compatible encoding.

use std::ops::RangeInclusive;

pub struct Directive {
    /// Without line continuations and surrounding white space.
    pub text: String,
    /// Numbered from 1.
    pub line_numbers: RangeInclusive<usize>,
}

impl Directive {
    /// The name of a section includes its bracket, as in `<VirtualHost` and `</VirtualHost`.
    pub fn has_name(&self, name: &str) -> bool {
        self.text.split([' ', '\t', '>']).next().is_some_and(|word| word.eq_ignore_ascii_case(name))
    }

    /// Returns everything after the name, without surrounding quotes.
    pub fn get_argument(&self) -> &str {
        self.text.split_once([' ', '\t']).unwrap_or_default().1.trim().trim_matches(['"', '\''])
    }
}

/// Yields each line with its line ending.
pub fn split_lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|byte| *byte == b'\n')
}

/// Omits comments and empty lines.
pub fn parse_directives(content: &[u8]) -> Vec<Directive> {
    let (mut directives, mut text, mut first_line_number) = (Vec::new(), String::new(), 1);
    for (line, line_number) in split_lines(content).zip(1..) {
        text += String::from_utf8_lossy(line).trim_end_matches(['\r', '\n']);
        if text.ends_with('\\') {
            text.pop();
            continue;
        }
        if !text.trim().is_empty() && !text.trim().starts_with('#') {
            directives.push(Directive { text: text.trim().into(), line_numbers: first_line_number..=line_number });
        }
        text.clear();
        first_line_number = line_number + 1;
    }
    directives
}
