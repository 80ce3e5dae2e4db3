//! Running other programs, with errors that name them.

use std::process::{Command, Stdio};

use crate::Result;

/// Runs a command to its end, with its output on the terminal.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    output(command.stdout(Stdio::inherit())).map(drop)
}

/// Runs a command to its end and returns what it printed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let ended = command.stderr(Stdio::inherit()).output();
    let ended = ended.map_err(|error| format!("cannot run {name}: {error}"))?;
    if !ended.status.success() {
        return Err(format!("{name} failed ({})", ended.status).into());
    }
    Ok(String::from_utf8_lossy(&ended.stdout).into_owned())
}

/// Whether a command exists and succeeds. Its output is dropped.
pub(crate) fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|ended| ended.status.success())
}
