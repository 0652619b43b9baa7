//! Applies all steps of a plan, or none.

use std::{
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, bail};

use super::{interrupts::Interrupts, step::Step};
use crate::cli::output::{print, print_note};

const BACKUP_ROOT: &str = "/var/backups";

/// Output errors are ignored, so that a closed terminal cannot end it halfway.
pub fn apply_steps(steps: &[Step]) -> Result<()> {
    let mut interrupts = Interrupts::install_handlers()?;
    let backup_directory = back_up_files(steps).context("cannot make a backup, so nothing was changed")?;
    let (mut created_files, mut started_count) = (Vec::new(), 0);
    let result = steps.iter().try_for_each(|step| {
        interrupts.check_pending()?;
        started_count += 1;
        _ = print(format_args!("[{started_count}/{}] {step}", steps.len()));
        step.apply(&mut created_files)
    });
    let backup_note = backup_directory.as_ref().map(|path| format!("The previous files are in {}.", path.display()));
    let Err(error) = result else {
        backup_note.into_iter().for_each(|note| _ = print(note));
        return Ok(());
    };
    print_note(format_args!("mcpman: {error:#}\nRolling back."));
    let rollback_errors = roll_back(&steps[..started_count], &created_files);
    if rollback_errors.is_empty() {
        _ = backup_directory.map(fs::remove_dir_all);
        bail!("setup failed, and every change was rolled back");
    }
    rollback_errors.iter().for_each(|error| print_note(format_args!("mcpman: {error:#}")));
    bail!("setup failed, and the rollback is incomplete: see the errors above. {}", backup_note.unwrap_or_default())
}

/// Continues after an error, to restore as much as possible.
fn roll_back(steps: &[Step], created_files: &[PathBuf]) -> Vec<anyhow::Error> {
    let reversions = steps.iter().rev().map(|step| step.revert(created_files));
    reversions.chain(steps.iter().map(Step::restore_service)).filter_map(Result::err).collect()
}

/// Returns a new directory that has each edited file under its full path, or `None` if no file is edited.
fn back_up_files(steps: &[Step]) -> Result<Option<PathBuf>> {
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string().replace(':', "");
    let directory = Path::new(BACKUP_ROOT).join(format!("mcpman-{time}"));
    for step in steps {
        if let Step::EditFile { edit, .. } = step {
            let backup_path = directory.join(edit.path.strip_prefix("/")?);
            // mcpman.env has secrets.
            DirBuilder::new().recursive(true).mode(0o700).create(backup_path.parent().unwrap_or(&directory))?;
            fs::copy(&edit.path, backup_path)?;
        }
    }
    Ok(directory.exists().then_some(directory))
}
