//! Matches URIs against the `{name}` and `{+name}` forms of RFC 6570.

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::portable::is_portable_name;
use crate::protocol::Object;

pub struct UriTemplate {
    pattern: Regex,
    pub variable_names: Vec<String>,
}

impl UriTemplate {
    pub fn parse(template: &str) -> Result<Self, String> {
        let has_scheme =
            template.split_once(':').is_some_and(|(scheme, _)| url::Url::parse(&format!("{scheme}://host")).is_ok());
        if !has_scheme || template.contains(char::is_whitespace) {
            return Err("a URI needs a scheme and no spaces, as in docs://guide".into());
        }
        let (mut pattern, mut names, mut rest) = (String::from("^"), Vec::new(), template);
        while let Some((literal, after)) = rest.split_once('{') {
            let (variable, after) = after.split_once('}').ok_or("a { in the URI has no }")?;
            let (name, value) = variable.strip_prefix('+').map_or((variable, "([^/?#]+)"), |name| (name, "(.+)"));
            if !is_portable_name(name) {
                return Err(format!("the URI may contain {{name}} and {{+name}}, but not {{{variable}}}"));
            }
            pattern += &(regex::escape(literal) + value);
            names.push(name.into());
            rest = after;
        }
        let pattern = Regex::new(&(pattern + &regex::escape(rest) + "$")).map_err(|error| error.to_string())?;
        Ok(Self { pattern, variable_names: names })
    }

    pub fn extract_arguments(&self, uri: &str) -> Option<Object> {
        let found = self.pattern.captures(uri)?;
        let decoded = found.iter().skip(1).map(|value| percent_decode_str(value?.as_str()).decode_utf8().ok());
        self.variable_names.iter().zip(decoded).map(|(name, value)| Some((name.clone(), value?.into()))).collect()
    }
}
