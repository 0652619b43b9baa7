//! Interprets a configured database path.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

/// Expands `~`, which desktop clients pass without a shell, and rejects connection strings. An error never contains
/// `path`, since that may include a password.
pub fn parse_path(path: &Path) -> Result<PathBuf> {
    if let Some(hint) = describe_connection_string(&path.to_string_lossy().to_lowercase()).filter(|_| !path.exists()) {
        bail!("expected the path of a SQLite file, but found a URL or connection string; {hint}");
    }
    match path.strip_prefix("~") {
        Ok(relative_path) => Ok(std::env::home_dir().context("cannot expand ~ without HOME")?.join(relative_path)),
        Err(_) => Ok(path.into()),
    }
}

/// `None` if `text` is an ordinary path.
fn describe_connection_string(text: &str) -> Option<&'static str> {
    let scheme = text.trim_start().trim_start_matches("jdbc:").split_once(':').map(|(scheme, _)| scheme);
    // SQLAlchemy appends a driver, as in `mysql+pymysql`.
    Some(match scheme.and_then(|scheme| scheme.split('+').next()) {
        Some("mysql" | "mysql2" | "mariadb") => "MySQL and MariaDB need a source with `kind = \"mysql\"`",
        Some("postgres" | "postgresql" | "pgsql") => "PostgreSQL needs a source with `kind = \"postgres\"`",
        Some("http" | "https") => "a web API needs a source with `kind = \"http\"`",
        Some("sqlite" | "sqlite3" | "file") => "remove the scheme and any options",
        _ if ["://", "password=", "pwd=", "@tcp("].iter().any(|marker| text.contains(marker)) => {
            "a source with `kind = \"sqlite\"` reads only local files"
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_paths_are_unchanged() {
        for path in ["a.db", "~backup/a.db", "data/~/a.db", "/srv/12:30.db", "mysql.db", "me@host.db"] {
            assert_eq!(parse_path(Path::new(path)).unwrap(), Path::new(path));
        }
    }

    #[test]
    fn connection_strings_are_rejected_without_their_password() {
        for (path, expected) in [
            ("jdbc:MariaDB://h/db?password=s3cret", "\"mysql\""),
            ("postgresql+psycopg://u:s3cret@h/db", "\"postgres\""),
            ("sqlite:///a.db?key=s3cret", "remove the scheme"),
            ("host=h password=s3cret", "local files"),
            ("u:s3cret@tcp(h)/db", "local files"),
        ] {
            let message = parse_path(Path::new(path)).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("s3cret"), "{message}");
        }
    }
}
