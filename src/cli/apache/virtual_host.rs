//! One `<VirtualHost>` section in its file.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::directives::{Directive, parse_directives, split_lines};

pub const INCLUDE_FILE: &str = "/etc/mcpman/apache.conf";

pub struct VirtualHost {
    /// With symbolic links resolved.
    pub file: PathBuf,
    /// The whole file.
    pub content: Vec<u8>,
    /// The last line of the opening tag, which is the line that Apache reports.
    line_number: usize,
    pub(super) directives: Vec<Directive>,
}

impl VirtualHost {
    pub(super) fn read(file: &Path, line_number: usize) -> Result<Self> {
        // For a virtual host from mod_macro, Apache reports the macro as the file.
        let describe_error = || format!("cannot read the virtual host in {}", file.display());
        let file = file.canonicalize().with_context(describe_error)?;
        let content = fs::read(&file).with_context(describe_error)?;
        Self::parse(file, content, line_number)
    }

    fn parse(file: PathBuf, content: Vec<u8>, line_number: usize) -> Result<Self> {
        let mut directives =
            parse_directives(&content).into_iter().skip_while(|directive| *directive.line_numbers.end() != line_number);
        let is_section = directives.next().is_some_and(|directive| directive.has_name("<VirtualHost"));
        ensure!(is_section, "line {line_number} of {} does not open a <VirtualHost>", file.display());
        let directives = directives.take_while(|directive| !directive.has_name("</VirtualHost")).collect();
        Ok(Self { file, content, line_number, directives })
    }

    pub(super) fn iter_arguments(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.directives.iter().filter(move |directive| directive.has_name(name)).map(Directive::get_argument)
    }

    pub(super) fn iter_aliases(&self) -> impl Iterator<Item = &str> {
        self.iter_arguments("ServerAlias").flat_map(str::split_whitespace).map(|alias| alias.trim_matches('"'))
    }

    pub fn has_include(&self) -> bool {
        self.iter_arguments("Include").chain(self.iter_arguments("IncludeOptional")).any(|file| file == INCLUDE_FILE)
    }

    /// Yields the directives that contain `text`, except for the tags of sections.
    pub fn find_directives(&self, text: &str) -> impl Iterator<Item = &Directive> {
        self.directives
            .iter()
            .filter(move |directive| directive.text.contains(text) && !directive.text.starts_with('<'))
    }

    /// Returns the directives that send only `path`, or paths under it, to `socket`.
    pub fn find_routes(&self, path: &str, socket: &str) -> Vec<&Directive> {
        let is_limited_to_path = |directive: &Directive| {
            let pattern = directive.get_argument().trim_start_matches(['~', ' ', '"', '\'', '^']);
            pattern.strip_prefix(path).is_some_and(|rest| rest.starts_with(['/', '$', '(', '"', '\'', ' ', '\t', '>']))
        };
        let mut is_in_location = false;
        let is_route = |directive: &&Directive| {
            let has_any_name = |names: &[&str]| names.iter().any(|name| directive.has_name(name));
            if has_any_name(&["<Location", "<LocationMatch", "</Location", "</LocationMatch"]) {
                is_in_location = is_limited_to_path(directive);
            }
            // Without its RewriteRule, a RewriteCond would apply to the next rule.
            has_any_name(&["ProxyPass", "ProxyPassMatch", "ProxyPassReverse", "SetHandler"])
                && directive.text.contains(socket)
                && (is_in_location || is_limited_to_path(directive))
        };
        self.directives.iter().filter(is_route).collect()
    }

    /// Returns the file with `new_lines` first in the section, and `obsolete` commented out. No other byte changes.
    pub fn edit_content(&self, new_lines: &[String], obsolete: &[&Directive]) -> Vec<u8> {
        let first_line_number = self.directives.first().map(|directive| *directive.line_numbers.start());
        let first_line = first_line_number.and_then(|number| split_lines(&self.content).nth(number - 1));
        let indentation = first_line.map_or(&b"    "[..], |line| &line[..line.len() - line.trim_ascii_start().len()]);
        let mut content = Vec::new();
        for (line, line_number) in split_lines(&self.content).zip(1..) {
            if obsolete.iter().any(|directive| directive.line_numbers.contains(&line_number)) {
                content.extend(b"# ");
            }
            content.extend(line);
            if line_number == self.line_number {
                let line_ending = if line.ends_with(b"\r\n") { &b"\r\n"[..] } else { b"\n" };
                content.extend(new_lines.iter().flat_map(|text| [indentation, text.as_bytes(), line_ending].concat()));
            }
        }
        content
    }
}

impl fmt::Display for VirtualHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line_number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_section(content: &[u8], line_number: usize) -> Result<VirtualHost> {
        VirtualHost::parse("site.conf".into(), content.into(), line_number)
    }

    #[test]
    fn an_edit_keeps_the_encoding_the_line_endings_and_the_indentation() {
        let content =
            b"# caf\xe9\r\n<virtualhost \\\r\n *:443>\r\n\tProxyPass /mcp \\\r\n\t unix:pool\r\n</virtualhost>";
        let virtual_host = parse_section(content, 3).unwrap();
        assert_eq!(
            virtual_host.edit_content(&["New".into()], &Vec::from_iter(virtual_host.find_directives("pool"))),
            b"# caf\xe9\r\n<virtualhost \\\r\n *:443>\r\n\tNew\r\n# \tProxyPass /mcp \\\r\n# \t unix:pool\r\n</virtualhost>"
        );
    }

    #[test]
    fn only_the_routes_of_the_path_are_found() {
        let content = r#"<VirtualHost *:443>
            ProxyPass /mcp unix:pool
            ProxyPassMatch "^/mcp(/.*)?$" unix:pool
            <Location "/mcp">
                SetHandler proxy:unix:pool
            </Location>
            <FilesMatch \.php$>
                SetHandler proxy:unix:pool
            </FilesMatch>
            ProxyPass /mcp-old unix:pool
            ProxyPassMatch ^/(.*\.php)$ unix:pool
            ProxyPass /mcp/other unix:other
            RewriteCond %{REQUEST_METHOD} POST
            RewriteRule ^/mcp$ - [H=proxy:unix:pool]
        </VirtualHost>"#;
        let virtual_host = parse_section(content.as_bytes(), 1).unwrap();
        let routes = virtual_host.find_routes("/mcp", "pool");
        assert_eq!(Vec::from_iter(routes.iter().map(|route| *route.line_numbers.start())), [2, 3, 5]);
    }

    #[test]
    fn only_an_active_include_in_the_section_counts() {
        let content = format!(
            "<VirtualHost *:443>\n# Include {INCLUDE_FILE}\n</VirtualHost>\n\
             <VirtualHost *:80>\ninclude \"{INCLUDE_FILE}\"\n</VirtualHost>\n"
        );
        let has_include = |line_number| parse_section(content.as_bytes(), line_number).unwrap().has_include();
        assert_eq!([1, 4].map(has_include), [false, true]);
    }

    #[test]
    fn a_line_that_opens_no_section_is_rejected() {
        assert!(parse_section(b"Use Site example.com\n", 1).is_err());
    }
}
