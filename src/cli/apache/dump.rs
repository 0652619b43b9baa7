//! What `apache2ctl` reports about its configuration.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use url::Url;
use wildmatch::WildMatch;

use super::virtual_host::VirtualHost;
use crate::cli::system_command::run_command;

pub struct Apache {
    dump: String,
}

/// One address of one virtual host.
#[derive(Debug, PartialEq)]
struct Binding<'a> {
    address: &'a str,
    names: Vec<&'a str>,
    file: &'a str,
    line_number: usize,
}

impl Apache {
    /// Fails if Apache is not installed, or if its configuration is invalid.
    pub fn inspect() -> Result<Self> {
        let command = ["apache2ctl", "-t", "-D", "DUMP_VHOSTS", "-D", "DUMP_MODULES", "-D", "DUMP_INCLUDES"];
        Ok(Self { dump: run_command(&command)? })
    }

    /// Yields the names that `a2enmod` uses.
    pub fn iter_modules(&self) -> impl Iterator<Item = &str> {
        self.dump.lines().filter_map(|line| Some(line.trim().split_once("_module (")?.0))
    }

    pub fn has_module(&self, name: &str) -> bool {
        self.iter_modules().any(|module| module == name)
    }

    pub(super) fn iter_included_files(&self) -> impl Iterator<Item = PathBuf> {
        self.dump.lines().filter_map(|line| Some(line.trim_start().strip_prefix('(')?.split_once(") ")?.1.into()))
    }

    /// Fails unless exactly one virtual host has the name and port of `url`.
    pub fn find_virtual_host(&self, url: &Url) -> Result<VirtualHost> {
        let host = url.host_str().context("the URL has no host")?;
        let port = url.port_or_known_default().context("the URL has no port")?;
        let bindings = parse_bindings(&self.dump);
        // For a port that has virtual hosts of its own, Apache ignores those of `*`.
        let suffix = format!(":{port}");
        let suffix = if bindings.iter().any(|binding| binding.address.ends_with(&suffix)) { &suffix } else { ":*" };
        let mut matches: Vec<&Binding> =
            bindings.iter().filter(|binding| binding.address.ends_with(suffix) && binding.has_name(host)).collect();
        // On each address, the first match serves the request.
        matches.dedup_by_key(|binding| binding.address);
        let mut locations: Vec<_> = matches.iter().map(|binding| (binding.file, binding.line_number)).collect();
        locations.sort_unstable();
        locations.dedup();
        match locations[..] {
            [] => bail!("no virtual host of Apache has the name {host} on port {port}"),
            [(file, line_number)] => VirtualHost::read(file.as_ref(), line_number),
            _ => {
                let locations: Vec<_> = locations.iter().map(|(file, line)| format!("{file}:{line}")).collect();
                bail!("several virtual hosts serve {host} on port {port}: {}", locations.join(", "))
            }
        }
    }
}

impl Binding<'_> {
    fn has_name(&self, host: &str) -> bool {
        let matches_host = |pattern: &str| WildMatch::new_case_insensitive(pattern).matches(host);
        // The dump omits the aliases of an address's only virtual host.
        self.names.iter().copied().any(matches_host)
            || VirtualHost::read(self.file.as_ref(), self.line_number)
                .is_ok_and(|virtual_host| virtual_host.iter_aliases().any(matches_host))
    }
}

fn parse_bindings(dump: &str) -> Vec<Binding<'_>> {
    let (mut bindings, mut address) = (Vec::<Binding>::new(), "");
    for line in dump.lines() {
        let (head, location) = line.split_once(" (").unwrap_or((line, ""));
        let name = match head.split_whitespace().collect::<Vec<_>>()[..] {
            ["alias", alias] | ["wild", "alias", alias] => {
                bindings.last_mut().into_iter().for_each(|binding| binding.names.push(alias));
                continue;
            }
            [shared_address, "is", "a", "NameVirtualHost"] => {
                address = shared_address;
                continue;
            }
            ["port", _, "namevhost", name] => name,
            [own_address, name] if own_address.contains(':') => {
                address = own_address;
                name
            }
            _ => continue,
        };
        if let Some((file, line_number)) = location.strip_suffix(')').and_then(|location| location.rsplit_once(':'))
            && let Ok(line_number) = line_number.parse()
        {
            bindings.push(Binding { address, names: vec![name], file, line_number });
        }
    }
    bindings
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const DUMP: &str = "\
Included configuration files:
  (*) /etc/apache2/apache2.conf
    (225) FILE
VirtualHost configuration:
10.0.0.1:8443          a.test (FILE:1)
10.0.0.2:8443          a.test (FILE:3)
[::1]:443              www.example.com (FILE:3)
*:80                   www.example.com (FILE:5)
*:443                  is a NameVirtualHost
         default server other.test (FILE:1)
         port 443 namevhost other.test (FILE:1)
         port 443 namevhost www.example.com (FILE:3)
                 wild alias *.example.org
         port 443 namevhost www.example.com (FILE:5)
*:*                    any.test (FILE:1)
Loaded Modules:
 core_module (static)
 proxy_fcgi_module (shared)
";

    fn find_location(url: &str) -> Result<String> {
        let file = tempfile::Builder::new().suffix(" (copy).conf").tempfile()?;
        let section = "<VirtualHost *>\n</VirtualHost>\n";
        fs::write(&file, format!("{section}{section}<VirtualHost *>\nServerAlias x.test example.com\n</VirtualHost>"))?;
        let apache = Apache { dump: DUMP.replace("FILE", &file.path().to_string_lossy()) };
        Ok(apache.find_virtual_host(&url.parse()?)?.to_string().rsplit(':').next().unwrap().into())
    }

    #[test]
    fn the_virtual_host_is_selected_by_port_and_then_by_name() {
        for (url, expected_line) in [
            ("https://www.example.com", "3"),
            ("https://blog.example.org", "3"),
            ("http://example.com", "5"),
            ("https://any.test:9000", "1"),
        ] {
            assert_eq!(find_location(url).unwrap(), expected_line, "{url}");
        }
    }

    #[test]
    fn a_missing_or_ambiguous_virtual_host_is_an_error() {
        assert!(find_location("https://any.test").unwrap_err().to_string().starts_with("no virtual host"));
        assert!(find_location("https://a.test:8443").unwrap_err().to_string().starts_with("several virtual hosts"));
    }

    #[test]
    fn modules_and_included_files_are_listed() {
        let apache = Apache { dump: DUMP.into() };
        assert_eq!(Vec::from_iter(apache.iter_modules()), ["core", "proxy_fcgi"]);
        assert_eq!(
            Vec::from_iter(apache.iter_included_files()),
            ["/etc/apache2/apache2.conf", "FILE"].map(PathBuf::from)
        );
    }
}
