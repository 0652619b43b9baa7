//! Parses `mcpman.env`. Values are literal, with no escapes or substitution, because passwords contain `$`, `\`, `#`
//! and spaces.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, anyhow};

use super::document::read_text_file;

#[derive(Debug, PartialEq)]
enum AssignmentError {
    NotAnAssignment,
    AmbiguousComment,
    CurlyQuotes,
    UnbalancedQuote(char),
}

pub fn load_env_file(path: &Path) -> Result<HashMap<String, String>> {
    let text = read_text_file(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut variables = HashMap::new();
    for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).map(str::trim).enumerate() {
        if !line.is_empty() && !line.starts_with('#') {
            let (name, value) = parse_assignment(line)
                .map_err(|(name, error)| anyhow!("{}:{}: {}", path.display(), index + 1, error.describe(name)))?;
            variables.insert(name.to_owned(), value.to_owned());
        }
    }
    Ok(variables)
}

/// An error comes with the variable's name.
fn parse_assignment(line: &str) -> Result<(&str, &str), (&str, AssignmentError)> {
    let line = line.strip_prefix("export ").unwrap_or(line);
    let pair = line.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
    let (name, value) =
        pair.filter(|(name, _)| is_variable_name(name)).ok_or(("", AssignmentError::NotAnAssignment))?;
    let error = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => match value[1..].split_once(quote) {
            Some((value, rest)) if rest.is_empty() || rest.trim_start().starts_with('#') => return Ok((name, value)),
            _ => AssignmentError::UnbalancedQuote(quote),
        },
        Some('“' | '‘') => AssignmentError::CurlyQuotes,
        _ if value.contains(" #") || value.contains("\t#") => AssignmentError::AmbiguousComment,
        _ => return Ok((name, value)),
    };
    Err((name, error))
}

impl AssignmentError {
    fn describe(&self, name: &str) -> String {
        match self {
            Self::NotAnAssignment => "expected NAME=value".into(),
            Self::AmbiguousComment => {
                format!("the # after {name} could start a comment or belong to the value; put the value in quotes")
            }
            Self::CurlyQuotes => format!("the value of {name} is in curly quotes; use straight ones"),
            Self::UnbalancedQuote(quote) => format!(
                "the value of {name} must end at its second {quote}; if it contains one, use the other kind of quote"
            ),
        }
    }
}

pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[cfg(test)]
mod tests {
    use super::{AssignmentError::*, *};

    #[test]
    fn values_are_literal() {
        for (line, expected) in
            [(r"A=$b\n#c", r"$b\n#c"), ("export A = 'x \"y' # note", "x \"y"), ("A=\"a #b\"", "a #b"), ("A=a=b", "a=b")]
        {
            assert_eq!(parse_assignment(line), Ok(("A", expected)));
        }
    }

    #[test]
    fn ambiguous_lines_are_rejected() {
        for (line, expected) in [
            ("A", NotAnAssignment),
            ("A B=c", NotAnAssignment),
            ("A=b #c", AmbiguousComment),
            ("A=“b”", CurlyQuotes),
            ("A='it's'", UnbalancedQuote('\'')),
        ] {
            assert_eq!(parse_assignment(line).unwrap_err().1, expected);
        }
    }
}
