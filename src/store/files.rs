//! Private, atomic file operations.

use std::{
    fs::{self, DirBuilder, File, Metadata},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, chown, fchown},
    path::Path,
    time::{Duration, SystemTime},
};

use nix::unistd::{Uid, User};

/// Identifies mcpman's temporary files, so that a sweep removes no file of another program.
pub const TEMPORARY_PREFIX: &str = ".mcpman-new-";

/// Creates a 0700 directory unless it exists. Each created directory belongs to `owner`, if given.
pub fn create_directory(path: &Path, owner: Option<&User>) -> io::Result<()> {
    let missing: Vec<_> =
        path.ancestors().take_while(|directory| !directory.as_os_str().is_empty() && !directory.exists()).collect();
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let Some(owner) = owner else { return Ok(()) };
    missing.iter().try_for_each(|directory| chown(directory, Some(owner.uid.as_raw()), Some(owner.gid.as_raw())))
}

/// Excludes other threads and processes until the result is dropped.
pub fn lock_directory(directory: &Path) -> io::Result<File> {
    let directory = File::open(directory)?;
    directory.lock()?;
    Ok(directory)
}

#[derive(PartialEq)]
pub enum Durability {
    NoSync,
    Fsync,
}

/// Creates or replaces a 0600 file by renaming a temporary file.
pub fn write_atomically(directory: &Path, name: &str, contents: &[u8], durability: Durability) -> io::Result<()> {
    let mut file = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(directory)?;
    inherit_owner(file.as_file(), directory)?;
    file.write_all(contents)?;
    if durability == Durability::Fsync {
        file.as_file().sync_all()?;
    }
    file.persist(directory.join(name))?;
    if durability == Durability::Fsync {
        File::open(directory)?.sync_all()?;
    }
    Ok(())
}

/// A file that root creates must remain accessible to the daemon, which owns `directory`.
pub fn inherit_owner(file: &File, directory: &Path) -> io::Result<()> {
    if !Uid::effective().is_root() {
        return Ok(());
    }
    let owner = fs::metadata(directory)?;
    fchown(file, Some(owner.uid()), Some(owner.gid()))
}

pub fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub fn get_age(metadata: &Metadata) -> Duration {
    metadata.modified().ok().and_then(|modified| SystemTime::now().duration_since(modified).ok()).unwrap_or_default()
}

/// Differs whenever the file has been replaced.
#[derive(Clone, Copy, PartialEq)]
pub struct FileVersion(u64, u64, i64, i64);

impl FileVersion {
    pub fn from_metadata(metadata: &Metadata) -> Self {
        Self(metadata.ino(), metadata.size(), metadata.ctime(), metadata.ctime_nsec())
    }
}
