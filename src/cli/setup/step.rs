//! The steps of a plan, each with its inverse.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use url::Url;

use super::{file_edit::FileEdit, sessions};
use crate::cli::{doctor, system_command::run_command};

pub const CONFIG_FILE: &str = "/etc/mcpman/mcpman.toml";
/// `systemctl reload apache2` returns before the new configuration is active.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(10);

/// When a rollback runs the inverse of a command.
pub enum Inverse {
    None,
    /// In reverse order, together with the files.
    InOrder(String),
    /// After all files are restored, because it makes a service read them.
    AfterFiles(String),
}

pub enum Step {
    /// The plan shows `details`, which must not contain a secret.
    EditFile {
        edit: FileEdit,
        details: Vec<String>,
    },
    RenameFile {
        old_path: PathBuf,
        new_path: PathBuf,
    },
    /// Command lines are split at spaces.
    RunCommand {
        command_line: String,
        inverse: Inverse,
    },
    CopySessions {
        source: PathBuf,
        destination: PathBuf,
    },
    RunDoctor {
        url: Url,
        awaits_reload: bool,
    },
}

impl Step {
    pub fn from_edit(edit: FileEdit) -> Self {
        Self::EditFile { details: edit.list_added_lines(), edit }
    }

    pub fn from_command(command_line: impl Into<String>, inverse: Inverse) -> Self {
        Self::RunCommand { command_line: command_line.into(), inverse }
    }

    pub fn apply(&self, created_files: &mut Vec<PathBuf>) -> Result<()> {
        match self {
            Self::EditFile { edit, .. } => edit.apply(),
            Self::RenameFile { old_path, new_path } => rename_file(old_path, new_path),
            Self::RunCommand { command_line, .. } => run_command_line(command_line),
            Self::CopySessions { source, destination } => sessions::copy_sessions(source, destination, created_files),
            Self::RunDoctor { url, awaits_reload } => {
                let deadline = Instant::now() + RELOAD_TIMEOUT;
                while *awaits_reload && !doctor::reaches_mcpman(url) && Instant::now() < deadline {
                    thread::sleep(Duration::from_millis(200));
                }
                doctor::check_installation(CONFIG_FILE.as_ref(), url)
            }
        }
    }

    /// Also for a step that failed halfway.
    pub fn revert(&self, created_files: &[PathBuf]) -> Result<()> {
        match self {
            Self::EditFile { edit, .. } => edit.revert(),
            Self::RenameFile { old_path, new_path } if !old_path.exists() => rename_file(new_path, old_path),
            Self::RunCommand { inverse: Inverse::InOrder(command_line), .. } => run_command_line(command_line),
            Self::CopySessions { .. } => sessions::remove_sessions(created_files),
            _ => Ok(()),
        }
    }

    pub fn restore_service(&self) -> Result<()> {
        match self {
            Self::RunCommand { inverse: Inverse::AfterFiles(command_line), .. } => run_command_line(command_line),
            _ => Ok(()),
        }
    }
}

fn run_command_line(command_line: &str) -> Result<()> {
    run_command(&Vec::from_iter(command_line.split(' '))).map(drop)
}

fn rename_file(old_path: &Path, new_path: &Path) -> Result<()> {
    fs::rename(old_path, new_path).with_context(|| format!("cannot rename {}", old_path.display()))
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EditFile { edit, .. } => write!(f, "Edit {}", edit.path.display()),
            Self::RenameFile { old_path, new_path } => {
                write!(f, "Rename {} to {}", old_path.display(), new_path.display())
            }
            Self::RunCommand { command_line, .. } => write!(f, "Run `{command_line}`"),
            Self::CopySessions { source, destination } => {
                write!(f, "Copy the sessions in {} to {}", source.display(), destination.display())
            }
            Self::RunDoctor { url, .. } => write!(f, "Run `mcpman doctor {url}`"),
        }
    }
}
