//! One thing that was looked at, and what to do about it.

use std::fmt;

use mecha::env::{inert, inert_line};
use mecha::sandbox::SandboxError;
use mecha_terminal::style::Tone;
use serde::Serialize;

/// Findings are sorted by this, so that problems are printed last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Ok,
    /// Something is missing that nothing is known to need.
    Note,
    Problem,
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    topic: &'static str,
    pub(super) status: Status,
    pub(super) detail: String,
    pub(super) fix: Option<String>,
}

impl Finding {
    pub(super) fn new(topic: &'static str, status: Status, detail: impl Into<String>) -> Self {
        Self { topic, status, detail: detail.into(), fix: None }
    }

    pub(super) fn of_error(topic: &'static str, status: Status, error: &SandboxError) -> Self {
        Self { fix: error.help().map(str::to_owned), ..Self::new(topic, status, error.cause()) }
    }

    /// From an error as it is printed, which ends with its help.
    pub(super) fn of_message(topic: &'static str, status: Status, message: &str) -> Self {
        match message.split_once("\n help: ") {
            Some((cause, help)) => Self::new(topic, status, cause).or_fix(help),
            None => Self::new(topic, status, message),
        }
    }

    /// Gives it this fix, unless its cause came with one.
    pub(super) fn or_fix(mut self, fix: impl Into<String>) -> Self {
        self.fix.get_or_insert_with(|| fix.into());
        self
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = match self.status {
            Status::Ok => Tone::Good.paint("ok     "),
            Status::Note => Tone::Warning.paint("note   "),
            Status::Problem => Tone::Bad.paint("PROBLEM"),
        };
        // A project's file chooses the names in it, and must not add a line of its own.
        writeln!(f, "{status}  {}: {}", self.topic, inert_line(&self.detail))?;
        let fix = inert(self.fix.as_deref().unwrap_or_default());
        let mut lines = fix.lines();
        if let Some(first) = lines.next() {
            writeln!(f, "{:8} fix: {first}", "")?;
        }
        lines.try_for_each(|line| writeln!(f, "{}", format!("{:13} {line}", "").trim_end()))
    }
}
