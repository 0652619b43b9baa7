//! The PHP-FPM pool that has mcpman's socket.

use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use super::step::{Inverse, Step};
use crate::{
    cli::system_command::{is_unit_active, is_unit_enabled},
    daemon::listener::DEFAULT_SOCKET,
};

const PHP_DIRECTORY: &str = "/etc/php";
const GUIDE: &str = "/usr/share/doc/mcpman/php-pool.md";

pub struct PhpPool {
    pub file: PathBuf,
    text: String,
    unit: String,
    is_only_pool: bool,
}

impl PhpPool {
    /// An earlier version of PHP may have left a copy of the pool. A running pool comes first.
    pub fn find_all() -> Result<Vec<Self>> {
        let mut pools = Vec::new();
        for version_directory in list_directory(PHP_DIRECTORY.as_ref()) {
            let mut files = list_directory(&version_directory.join("fpm/pool.d"));
            files.retain(|file| file.extension().is_some_and(|extension| extension == "conf"));
            for file in &files {
                let pool = Self {
                    file: file.clone(),
                    text: String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into(),
                    unit: format!("php{}-fpm", version_directory.file_name().unwrap_or_default().display()),
                    is_only_pool: files.len() == 1,
                };
                if pool.has_default_socket() {
                    ensure!(
                        pool.iter_section_names().count() == 1,
                        "{} has other sections than the pool on {DEFAULT_SOCKET}. Move that pool to a file of its own",
                        file.display()
                    );
                    pools.push(pool);
                }
            }
        }
        pools.sort_by_cached_key(|pool| Reverse((is_unit_active(&pool.unit), pool.file.clone())));
        Ok(pools)
    }

    fn iter_section_names(&self) -> impl Iterator<Item = &str> {
        self.text.lines().filter_map(|line| line.trim_start().strip_prefix('[')?.split(']').next())
    }

    fn has_default_socket(&self) -> bool {
        self.iter_values("listen").any(|path| {
            let path = path.trim_start_matches("/var");
            path == DEFAULT_SOCKET
                || self.iter_section_names().any(|name| path.replace("$pool", name) == DEFAULT_SOCKET)
        })
    }

    fn iter_values(&self, key: &str) -> impl Iterator<Item = &str> {
        let settings = self.text.lines().filter_map(|line| line.split_once('='));
        settings
            .filter(move |(name, _)| name.trim().replace(['"', '\''], "") == key)
            .map(|(_, value)| parse_value(value))
    }

    /// Fails for a value that PHP-FPM takes from its own environment.
    pub fn get_variable(&self, name: &str) -> Result<Option<&str>> {
        let value = self.iter_values(&format!("env[{name}]")).last();
        ensure!(
            !value.is_some_and(|value| value.starts_with('$') || value.contains("${") || value.contains(['\'', '\\'])),
            "setup cannot copy env[{name}] from {}. Set it in /etc/mcpman/mcpman.env, as {GUIDE} shows",
            self.file.display()
        );
        Ok(value)
    }

    /// `routes` are the Apache directives that send requests to the pool, and may name its script.
    pub fn find_session_directory(&self, routes: &[String]) -> Option<PathBuf> {
        let relative_path = self.iter_values("env[STDT_MCP_SESSION_DIR]").last().unwrap_or("var/sessions");
        let script_paths = routes.iter().filter_map(|route| {
            let address = route.split_once("fcgi://")?.1;
            address[address.find('/')?..].split(['"', ' ']).next()
        });
        let project_paths = self.iter_values("chdir").chain(script_paths).map(Path::new);
        // The root directory matters only if the pool's path is absolute.
        let directories = project_paths.flat_map(Path::ancestors).chain([Path::new("/")]);
        directories.map(|directory| directory.join(relative_path)).find(|directory| directory.is_dir())
    }

    pub fn plan_shutdown(&self) -> Result<Vec<Step>> {
        let (unit, new_path) = (&self.unit, self.file.with_added_extension("off"));
        ensure!(!new_path.exists(), "{} exists already; move it elsewhere", new_path.display());
        let mut steps = vec![Step::RenameFile { old_path: self.file.clone(), new_path }];
        // PHP-FPM does not start without a pool.
        if self.is_only_pool && is_unit_enabled(unit) {
            let inverse = Inverse::InOrder(format!("systemctl enable {unit}"));
            steps.push(Step::from_command(format!("systemctl disable {unit}"), inverse));
        }
        if is_unit_active(unit) {
            let action = if self.is_only_pool { "stop" } else { "restart" };
            let inverse = Inverse::AfterFiles(format!("systemctl restart {unit}"));
            steps.push(Step::from_command(format!("systemctl {action} {unit}"), inverse));
        }
        Ok(steps)
    }
}

fn list_directory(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Removes the quotes or the trailing comment of an INI value.
fn parse_value(text: &str) -> &str {
    let text = text.trim();
    match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text[1..].split(quote).next(),
        _ => text.split(';').next().map(str::trim),
    }
    .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_pool(text: &str) -> PhpPool {
        PhpPool { file: "pool.conf".into(), text: text.into(), unit: String::new(), is_only_pool: false }
    }

    #[test]
    fn variables_are_read_without_quotes_and_comments() {
        let pool = create_pool("env[A] = \"a;b c\" ; x\r\nenv['B']=b=1 ; x\n;env[C] = c\nenv[D] = $D");
        assert_eq!(["A", "B", "C"].map(|name| pool.get_variable(name).unwrap()), [Some("a;b c"), Some("b=1"), None]);
        assert!(pool.get_variable("D").is_err());
    }

    #[test]
    fn the_socket_may_be_named_after_the_pool() {
        let has_socket =
            |name| create_pool(&format!("[{name}]\nlisten = /var/run/php/$pool.sock")).has_default_socket();
        assert_eq!(["mcpman", "www"].map(has_socket), [true, false]);
    }

    #[test]
    fn the_session_directory_is_found_from_the_variable_the_working_directory_or_the_script() {
        let project = tempfile::tempdir().unwrap();
        let (root, sessions) = (project.path().display(), project.path().join("var/sessions"));
        fs::create_dir_all(&sessions).unwrap();
        for (text, route) in [
            (format!("env[STDT_MCP_SESSION_DIR] = {root}/var/sessions"), String::new()),
            (format!("chdir = {root}"), String::new()),
            (
                String::new(),
                format!("ProxyPass /mcp \"unix:{DEFAULT_SOCKET}|fcgi://localhost{root}/public/index.php\""),
            ),
        ] {
            assert_eq!(create_pool(&text).find_session_directory(&[route]).as_ref(), Some(&sessions), "{text}");
        }
    }
}
