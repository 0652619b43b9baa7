//! Copies the sessions of a PHP pool.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Read},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::fcntl::OFlag;
use uuid::Uuid;

use crate::{cli::doctor::run_as_user, daemon::privileges::SERVICE_USER};

/// A session takes under 1 KB. The pool's user could make a sparse file whose copy fills the disk.
const MAX_SESSION_BYTES: u64 = 64 << 10;

/// Adds each file that it creates to `created_files`, also if it fails later.
pub fn copy_sessions(source: &Path, destination: &Path, created_files: &mut Vec<PathBuf>) -> Result<()> {
    run_as_user(SERVICE_USER, || Ok(DirBuilder::new().recursive(true).mode(0o700).create(destination)?))
        .with_context(|| format!("cannot create {}", destination.display()))?;
    for entry in fs::read_dir(source).with_context(|| format!("cannot read {}", source.display()))? {
        let entry = entry?;
        if entry.file_type()?.is_file() && Uuid::try_parse_ascii(entry.file_name().as_encoded_bytes()).is_ok() {
            copy_session(&entry.path(), destination.join(entry.file_name()), created_files)
                .with_context(|| format!("cannot copy {}", entry.path().display()))?;
        }
    }
    Ok(())
}

/// Other users can write to both directories, so root follows no link in the one, and does not write in the other.
fn copy_session(source: &Path, destination: PathBuf, created_files: &mut Vec<PathBuf>) -> Result<()> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    let source = File::options().read(true).custom_flags(flags.bits()).open(source)?;
    let metadata = source.metadata()?;
    if !metadata.is_file() || metadata.nlink() > 1 || metadata.len() > MAX_SESSION_BYTES {
        return Ok(());
    }
    run_as_user(SERVICE_USER, || {
        let mut copy = match File::options().write(true).create_new(true).mode(0o600).open(&destination) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
            result => result?,
        };
        created_files.push(destination);
        io::copy(&mut source.take(MAX_SESSION_BYTES), &mut copy)?;
        // A session expires by its modification time.
        Ok(copy.set_modified(metadata.modified()?)?)
    })
}

pub fn remove_sessions(files: &[PathBuf]) -> Result<()> {
    run_as_user(SERVICE_USER, || {
        files.iter().try_for_each(|file| match fs::remove_file(file) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        })
    })
}
