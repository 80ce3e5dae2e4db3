//! Why a limit cannot be enforced.

use std::io;
use std::path::Path;

use super::limit::Limit;
use crate::SandboxError;

/// The fix for a launcher that has no place to make a group in.
pub(super) const DELEGATE: &str = "run the launcher in a cgroup that is delegated to its user";

/// A cause and its fix.
#[derive(Debug)]
pub(super) struct Refusal {
    cause: String,
    fix: String,
}

impl Refusal {
    pub(super) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }

    /// `doing` something to `path` failed.
    pub(super) fn io(doing: &str, path: &Path, error: &io::Error) -> Self {
        Self::new(format!("{doing} {} failed: {error}", path.display()), DELEGATE)
    }

    /// Adds why the second choice failed too. Its fix is the likelier one, and goes first.
    pub(super) fn and(self, second: Self) -> Self {
        Self::new(
            format!("{}; and {}", self.cause, second.cause),
            format!("{}; or {}", second.fix, self.fix),
        )
    }

    /// The error for a launch that asked for `limits`.
    pub(super) fn of(self, limits: &[Limit]) -> SandboxError {
        let flags = limits.iter().map(|limit| limit.flag()).collect::<Vec<_>>().join(", ");
        SandboxError::confinement(format!("{flags} cannot be enforced: {}", self.cause))
            .with_help(format!("{}; or use --backend docker; or leave out {flags}", self.fix))
    }
}
