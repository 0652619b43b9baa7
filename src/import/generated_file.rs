//! The file that `init --output` writes and `--update` replaces.

use std::{
    fs,
    io::Write,
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{Context as Hasher, SHA256};

use crate::config::read_text_file;

const GENERATED_MARKER: &str = "# Made by `mcpman init`.";
const CHECKSUM_PREFIX: &str = "# Checksum: ";

/// Prepends the marker, the checksum and `state_dir`, whose default is read-only if `output` is under /etc.
pub fn add_preamble(toml: &str, output: Option<&Path>) -> Result<String> {
    let is_in_etc = output.map(std::path::absolute).transpose()?.is_some_and(|path| path.starts_with("/etc"));
    let state_setting = "state_dir = \"/var/lib/mcpman\"";
    let settings = if is_in_etc {
        format!("{state_setting}\n{toml}")
    } else {
        format!("# {state_setting}  # uncomment this in /etc/mcpman/mcpman.toml\n{toml}")
    };
    let advice = "Edit it, or `include` it in a file with your edits so that --update can replace it.";
    Ok(format!("{GENERATED_MARKER} {advice}\n{CHECKSUM_PREFIX}{}\n{settings}", compute_checksum(&settings)))
}

/// Ignores comments, blank lines and line endings, which editors and version control change.
fn compute_checksum(text: &str) -> String {
    let mut hasher = Hasher::new(&SHA256);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.flat_map(|line| [line, "\n"]).for_each(|part| hasher.update(part.as_bytes()));
    hasher.finish().as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Returns the text of the file that `--update` replaces, if there is one.
pub fn read_previous_file(path: &Path, is_update: bool) -> Result<Option<String>> {
    if !path.exists() {
        return Ok(None);
    }
    let name = path.display();
    ensure!(is_update, "{name} exists already; pass --update, or choose another --output");
    let text = read_text_file(path).with_context(|| format!("cannot read {name}"))?;
    ensure!(
        text.starts_with(GENERATED_MARKER),
        "{name} was not made by `mcpman init`, so --update does not replace it"
    );
    // A file of version 0.1.0 has no checksum.
    let checksum = text.lines().find_map(|line| line.strip_prefix(CHECKSUM_PREFIX));
    ensure!(
        checksum.is_none_or(|checksum| checksum.trim() == compute_checksum(&text)),
        "{name} was edited, and --update would discard the edits; move them to a file that has `include`, then \
         remove {name} and run this command again"
    );
    Ok(Some(text))
}

/// Returns the path of a backup with `previous_text`. A reload never sees a partial file.
pub fn replace_file(path: &Path, previous_text: &str, text: &str) -> Result<PathBuf> {
    let path = path.canonicalize()?;
    let (backup_path, metadata) = (path.with_added_extension("bak"), fs::metadata(&path)?);
    for (path, text) in [(&backup_path, previous_text), (&path, text)] {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(text.as_bytes())?;
        fchown(&file, Some(metadata.uid()), Some(metadata.gid()))?;
        file.as_file().set_permissions(metadata.permissions())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
    }
    Ok(backup_path)
}
