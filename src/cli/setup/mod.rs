//! `mcpman setup`

mod configuration;
mod file_edit;
mod interrupts;
mod php_pool;
mod plan;
mod sessions;
mod step;
mod summary;
mod target;
mod toml_merge;
mod transaction;
mod web_server;

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Args;

use self::{plan::Plan, target::Target};
use super::output::{print, print_note};
use crate::daemon::privileges;

const CONFIG_DIRECTORY: &str = "/etc/mcpman";
const SYSTEMD_RUNTIME_DIRECTORY: &str = "/run/systemd/system";

#[derive(Args)]
pub struct Setup {
    /// The site's home page, such as https://www.example.com
    url: String,
    /// Add the tools that edit and publish. A person confirms each change that visitors would see
    #[arg(long)]
    publish: bool,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Apply the plan without asking
    #[arg(long)]
    yes: bool,
    /// The session directory of the PHP pool that mcpman replaces [default: found from the pool's settings]
    #[arg(long, value_name = "DIRECTORY")]
    sessions: Option<PathBuf>,
}

impl Setup {
    pub fn run(self) -> Result<()> {
        let target = Target::parse(&self.url)?;
        ensure!(privileges::is_root(), "setup changes Apache and systemd, so run it with sudo");
        let _lock = lock_installation()?;
        let plan = Plan::create(&target, self.publish, self.sessions).context("nothing was changed")?;
        print(&plan)?;
        if self.dry_run {
            return Ok(print("This was a dry run, so nothing was changed.")?);
        }
        ensure!(self.yes || !plan.has_changes() || confirm_plan()?, "cancelled, so nothing was changed");
        transaction::apply_steps(&plan.steps)?;
        summary::print_client_instructions(&target.endpoint_url)
    }
}

/// Excludes a concurrent run, whose rollback would undo this one's changes.
fn lock_installation() -> Result<File> {
    ensure!(
        PathBuf::from(SYSTEMD_RUNTIME_DIRECTORY).exists(),
        "setup needs systemd. Without it, run `mcpman init wordpress URL --sign-in` and `mcpman serve` yourself"
    );
    let directory = File::open(CONFIG_DIRECTORY)
        .with_context(|| format!("cannot open {CONFIG_DIRECTORY}; install the mcpman package first"))?;
    directory.try_lock().context("another `mcpman setup` is running")?;
    Ok(directory)
}

fn confirm_plan() -> Result<bool> {
    write!(io::stderr(), "Apply this plan? [y/N] ")?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 && !io::stdin().is_terminal() {
        print_note("\nStandard input is empty. Pass --yes to apply the plan without a question.");
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
