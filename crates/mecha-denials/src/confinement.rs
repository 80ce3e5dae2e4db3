//! What of a plan it takes to explain a failure.

use std::path::{Path, PathBuf};

/// One launch's confinement. It has no `Debug`, since `command` may hold secrets.
pub struct Confinement {
    /// What messages call the server.
    pub server: String,
    /// Whether `mecha-run allow` knows it by that name.
    pub is_configured: bool,
    /// Its mounts, parents first.
    pub areas: Vec<(PathBuf, Area)>,
    /// Where protected and secret names count.
    pub rules: mecha_rules::Policy,
    /// Where it starts.
    pub cwd: PathBuf,
    /// Its workspace, if `--read-only` was given.
    pub read_only_workspace: Option<PathBuf>,
    /// The host's directory behind its `HOME`.
    pub private_home: Option<PathBuf>,
    /// Which real paths hold the user's home, or their keys and logins.
    pub holds_keys: HoldsKeys,
    /// Its arguments and the values of its variables, where they could name a path or a host.
    pub command: Vec<String>,
    /// It has no network, and nothing reports what it tries to reach.
    pub has_unreported_refusals: bool,
    /// Its limit on memory, in bytes.
    pub memory: Option<u64>,
    /// Its limit on processes and threads.
    pub pids: Option<u32>,
}

/// A test of a real path.
pub type HoldsKeys = Box<dyn Fn(&Path) -> bool + Send + Sync>;

/// What a server has at and below a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// What the user granted.
    Granted,
    /// What its command needs, or its image has.
    System,
    /// A directory of its own, such as `/tmp`, in place of the host's.
    Private,
    /// Nothing, in place of what the host has.
    Hidden,
}

impl Confinement {
    /// The nearest mount at or above `path`.
    pub(crate) fn area(&self, path: &Path) -> Option<(&Path, Area)> {
        let around = self.areas.iter().filter(|(top, _)| path.starts_with(top));
        around.max_by_key(|(top, _)| top.as_os_str().len()).map(|(top, area)| (&**top, *area))
    }
}
