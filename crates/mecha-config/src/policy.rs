//! The policy: what a server is granted, and which backend enforces it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use crate::Secret;

/// What confines a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// The environment allowlist and nothing more.
    #[default]
    None,
    /// Linux namespaces, Landlock and seccomp.
    Native,
    /// A container on a Docker-compatible engine.
    Docker,
    /// Native, else Docker, else an error. Never `None`.
    Auto,
}

/// Which directory a server works in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Workspace {
    /// The directory given at launch, unless that is the user's home or above it.
    #[default]
    Given,
    /// This directory. The user's home and its parents are refused.
    Dir(PathBuf),
    /// No workspace.
    None,
}

/// A numeric user and group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct User {
    /// The user id.
    pub uid: u32,
    /// The group id.
    pub gid: u32,
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.uid, self.gid)
    }
}

/// What a server is granted. Build it with `..Default::default()`.
///
/// Relative paths are taken from the directory given at launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SandboxConfig {
    /// The backend. The default, [`Backend::None`], does not confine.
    pub kind: Backend,
    /// The Docker image; empty picks one by runtime. Turns [`Backend::Auto`] into Docker.
    pub image: String,
    /// The container's user, in place of the caller. Docker only.
    pub user: Option<User>,
    /// The directory that is mounted at its own path, and where the server starts.
    pub workspace: Workspace,
    /// The workspace is not writable.
    pub read_only: bool,
    /// More paths to read.
    pub ro: Vec<PathBuf>,
    /// More paths to read and write.
    pub rw: Vec<PathBuf>,
    /// Paths to mask inside the mounts.
    pub hide: Vec<PathBuf>,
    /// The repository is writable; its hooks and config are not.
    pub git_write: bool,
    /// It can start the installed Chrome or Chromium, headless.
    pub browser: bool,
    /// Reachable hosts, each `HOST[:PORT]`.
    pub allow_hosts: Vec<String>,
    /// Variables of which it gets a stand-in, each with a reachable host that gets the real value.
    pub secrets: Vec<Secret>,
    /// The host's whole network.
    pub network: bool,
    /// A memory limit in bytes.
    pub memory: Option<u64>,
    /// A limit on processor time, in cores.
    pub cpus: Option<f64>,
    /// A limit on processes and threads.
    pub pids: Option<u32>,
    /// Throw the private home away at exit.
    pub ephemeral: bool,
    /// How old a release must be for an unpinned install to take it. `None` is one day.
    pub min_release_age: Option<Duration>,
    /// The helper program: `mecha-run`, or any program whose `main` calls `mecha::sandbox::init()`.
    pub helper: Option<PathBuf>,
    /// Where private homes are kept, in place of `mecha` under `XDG_DATA_HOME`.
    pub data_dir: Option<PathBuf>,
    /// Let nothing that the server writes reach the host, as in a trial of `protect`. Where its
    /// writes cannot be kept in memory, a grant is read-only.
    pub discard_writes: bool,
    /// Use no Landlock ABI above this one, to see how a server fares on an older kernel.
    pub max_landlock_abi: Option<u32>,
}

impl SandboxConfig {
    /// The command line's defaults: [`Backend::Auto`], the workspace, a private home, and no network.
    pub fn confined() -> Self {
        Self { kind: Backend::Auto, ..Self::default() }
    }

    /// The entries of `allow_hosts`, and the hosts of `secrets`.
    pub fn hosts(&self) -> Vec<String> {
        self.allow_hosts.iter().chain(self.secrets.iter().map(|it| &it.host)).cloned().collect()
    }
}
