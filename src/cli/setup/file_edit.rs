//! A change to one file, which can be reverted.

use std::{
    cell::Cell,
    fs::{self, File},
    io::Write,
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use similar::{ChangeTag, TextDiff};
use tempfile::NamedTempFile;

pub struct FileEdit {
    pub path: PathBuf,
    old_content: Vec<u8>,
    new_content: Vec<u8>,
    is_applied: Cell<bool>,
}

impl FileEdit {
    /// `old_content` must have been read no later than the text from which `new_content` derives.
    pub fn new(path: impl Into<PathBuf>, old_content: Vec<u8>, new_content: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), old_content, new_content: new_content.into(), is_applied: Cell::new(false) }
    }

    /// Returns the lines that the edit adds.
    pub fn list_added_lines(&self) -> Vec<String> {
        let [old_text, new_text] = [&self.old_content, &self.new_content].map(|bytes| String::from_utf8_lossy(bytes));
        let diff = TextDiff::from_lines(&*old_text, &*new_text);
        let insertions = diff.iter_all_changes().filter(|change| change.tag() == ChangeTag::Insert);
        insertions.map(|change| change.value().trim().to_owned()).filter(|line| !line.is_empty()).collect()
    }

    pub fn apply(&self) -> Result<()> {
        let is_unmodified = fs::read(&self.path)? == self.old_content;
        ensure!(is_unmodified, "{} was modified after the plan was made", self.path.display());
        self.replace_content(&self.new_content)?;
        self.is_applied.set(true);
        Ok(())
    }

    /// Fails rather than discard a later edit.
    pub fn revert(&self) -> Result<()> {
        if !self.is_applied.get() {
            return Ok(());
        }
        let is_unmodified = fs::read(&self.path).is_ok_and(|content| content == self.new_content);
        ensure!(is_unmodified, "{} was modified meanwhile, so it still has setup's edit", self.path.display());
        self.replace_content(&self.old_content)
    }

    /// Atomic. Keeps the owner, the mode and any symbolic link to the file.
    fn replace_content(&self, content: &[u8]) -> Result<()> {
        let replace = || {
            let path = self.path.canonicalize()?;
            let metadata = fs::metadata(&path)?;
            let mut file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new("/")))?;
            file.write_all(content)?;
            fchown(&file, Some(metadata.uid()), Some(metadata.gid()))?;
            file.as_file().set_permissions(metadata.permissions())?;
            file.as_file().sync_all()?;
            anyhow::Ok::<File>(file.persist(path)?)
        };
        replace().map(drop).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_concurrent_edit_is_kept_and_reported() {
        let file = NamedTempFile::new().unwrap();
        let edit = FileEdit::new(file.path(), "old".into(), "new");
        fs::write(&file, "earlier edit").unwrap();
        assert!(edit.apply().is_err() && edit.revert().is_ok());
        assert_eq!(fs::read(&file).unwrap(), b"earlier edit");

        fs::write(&file, "old").unwrap();
        edit.apply().unwrap();
        fs::write(&file, "new, and a later edit").unwrap();
        assert!(edit.revert().is_err());
        assert_eq!(fs::read(&file).unwrap(), b"new, and a later edit");
    }
}
