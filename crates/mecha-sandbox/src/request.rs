//! What is asked for: one command under one policy.

use mecha_config::{McpServerConfig, SandboxConfig};

use crate::{Events, Host};

/// One command, to be started under one policy.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// What it is granted.
    pub policy: &'a SandboxConfig,
    /// The command, and its variables.
    pub server: &'a McpServerConfig,
    /// The caller, and the policy's paths.
    pub host: &'a Host,
    /// Where its events go.
    pub events: &'a Events,
    /// Whether its image and package may be fetched.
    pub fetch: Fetch,
}

/// When an image or a package is fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fetch {
    /// Never, since only the plan is wanted.
    Never,
    /// If it is not on this machine.
    IfMissing,
    /// The same, at the user's own word: also what a `uv run` line did not require before.
    Accept,
    /// Always, to get the newest version.
    Upgrade,
    /// If it is not on this machine, or its dependencies were not recorded, as a pin needs them.
    ToPin,
    /// The newest, beside the current one and for as long as its launch is kept. Only a pin gets it.
    Candidate,
    /// The pinned one, which then is the current one for launches without a pin.
    MakeCurrent,
}

impl Fetch {
    /// Whether it looks for the newest version, whatever is pinned.
    pub fn is_of_newest(self) -> bool {
        matches!(self, Self::Upgrade | Self::Candidate)
    }
}
