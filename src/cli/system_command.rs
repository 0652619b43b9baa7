//! Runs the programs that manage Apache and systemd.

use std::{
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// Returns the standard output. The error has the standard error of a command that fails.
pub fn run_command(command_line: &[impl AsRef<str>]) -> Result<String> {
    let words: Vec<_> = command_line.iter().map(AsRef::as_ref).collect();
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let output = Command::new(program)
        .args(arguments)
        // `su` without a login shell omits the sbin directories.
        .env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        // Ctrl-C must not interrupt a command halfway.
        .process_group(0)
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    let error_text = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{}` failed ({}): {}", words.join(" "), output.status, error_text.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

pub fn is_unit_active(unit: &str) -> bool {
    run_command(&["systemctl", "is-active", unit]).is_ok()
}

pub fn is_unit_enabled(unit: &str) -> bool {
    run_command(&["systemctl", "is-enabled", unit]).is_ok()
}
