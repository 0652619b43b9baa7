//! Converts a WordPress route, which is a regular expression, to path templates.

use crate::{catalog::portable::is_portable_name, import::tool::check_path};

const MAX_GROUP_DEPTH: usize = 8;

#[derive(Clone, Default)]
pub struct Route<'a> {
    pub path: String,
    /// Each placeholder's name and pattern.
    pub placeholders: Vec<(&'a str, &'a str)>,
}

impl<'a> Route<'a> {
    /// Returns the route without its optional params and, if it has any, the route with them.
    pub fn parse_variants(pattern: &'a str) -> Vec<Self> {
        let pattern = pattern.trim_start_matches('/').trim_end_matches('$');
        let parse_variant = |with_optional_params| {
            let mut route = Self::default();
            route.append_pattern(pattern, with_optional_params, 0)?;
            check_path(&route.path).ok().map(|()| route)
        };
        let mut variants: Vec<_> = [false, true].into_iter().filter_map(parse_variant).collect();
        variants.dedup_by(|second, first| second.path == first.path);
        variants
    }

    fn append_pattern(&mut self, mut rest: &'a str, with_optional_params: bool, depth: usize) -> Option<()> {
        while let Some(first) = rest.chars().next() {
            let start = usize::from(first == '\\');
            let length = if first == '(' {
                measure_group_length(rest)?
            } else {
                start + rest[start..].chars().next()?.len_utf8()
            };
            let (token, after) = rest.split_at(length);
            rest = after.strip_prefix('?').unwrap_or(after);
            // In `/?(?P<id>\d+)?`, the slash belongs to the param.
            let belongs_to_param =
                token.contains("(?P<") || token.contains("(?<") || token.ends_with('/') && rest.starts_with('(');
            if rest.len() < after.len() && !(with_optional_params && belongs_to_param) {
                continue;
            }
            if let Some(named_group) = token.strip_prefix("(?P<").or(token.strip_prefix("(?<")) {
                let (name, pattern) =
                    named_group.strip_suffix(')')?.split_once('>').filter(|(name, _)| is_portable_name(name))?;
                self.path += &format!("{{{name}}}");
                self.placeholders.push((name, pattern));
            } else if first == '(' && depth < MAX_GROUP_DEPTH {
                let group = token.strip_prefix("(?:").unwrap_or(&token[1..]).strip_suffix(')')?;
                self.append_pattern(group, with_optional_params, depth + 1)?;
            } else if first != '('
                && (token[start..].contains(|c: char| "/-_.~:@,".contains(c)) || start == 0 && first.is_alphanumeric())
            {
                self.path += &token[start..];
            } else {
                return None;
            }
        }
        Some(())
    }

    /// Returns the path with `1` in each placeholder.
    pub fn build_sample_path(&self) -> String {
        self.placeholders.iter().fold(self.path.clone(), |path, (name, _)| path.replace(&format!("{{{name}}}"), "1"))
    }
}

/// Returns a JSON Schema pattern for the values that WordPress may match with a placeholder's `pattern`.
pub fn convert_placeholder_pattern(pattern: &str) -> String {
    // WordPress ignores case. Which other letters match depends on PHP's locale, so that is left to WordPress.
    let add_other_case =
        |pattern: String, [lower, upper]: [&str; 2]| match (pattern.contains(lower), pattern.contains(upper)) {
            (true, false) => pattern.replace(lower, &[lower, upper].concat()),
            (false, true) => pattern.replace(upper, &[lower, upper].concat()),
            _ => pattern,
        };
    let pattern = [["a-z", "A-Z"], ["a-f", "A-F"]].into_iter().fold(pattern.to_owned(), add_other_case);
    format!("^(?:{pattern}|[^/]*[^ -~][^/]*)$")
}

/// Returns the length of the group that starts `text`, including its closing parenthesis.
fn measure_group_length(text: &str) -> Option<usize> {
    let (mut depth, mut in_class, mut bytes) = (0, false, text.bytes().enumerate());
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'[' | b']' => in_class = byte == b'[',
            b'(' if !in_class => depth += 1,
            b')' if !in_class && depth == 1 => return Some(index + 1),
            b')' if !in_class => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_optional_param_gives_a_second_route() {
        for pattern in [r"/opt(?:/(?P<id>\d+))?", r"/opt/?(?P<id>\d+)?", r"/opt(/(?P<id>\d+))?/?"] {
            let paths: Vec<_> = Route::parse_variants(pattern).into_iter().map(|route| route.path).collect();
            assert_eq!(paths, ["opt", "opt/{id}"], "{pattern}");
        }
        assert!(Route::parse_variants("/(this|that)").is_empty());
    }
}
