//! `mcpman manuals`, which the package build runs to generate the man pages and completions.

use std::{fs, path::PathBuf};

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;

#[derive(Args)]
pub struct Manuals {
    directory: PathBuf,
}

impl Manuals {
    pub fn run(self, command_line: Command) -> Result<()> {
        fs::create_dir_all(&self.directory)?;
        for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
            clap_complete::generate_to(shell, &mut command_line.clone(), "mcpman", &self.directory)?;
        }
        Ok(clap_mangen::generate_to(command_line, &self.directory)?)
    }
}
