//! The plan: what a server gets, as plain data, each part with its reason.

pub(crate) mod aliases;
mod gaps;
mod generated;
mod mentions;
mod mounts;
mod network;
mod package;
mod planner;
mod rules;
#[cfg_attr(not(feature = "secrets"), path = "no_secrets.rs")]
pub(crate) mod secrets;
#[cfg(test)]
mod tests;
mod tree;

use std::fmt;
use std::path::{Path, PathBuf};

use mecha_config::{Backend, Grants, PinnedCode, User};
use mecha_env::ChildEnv;
use mecha_homes::PrivateHome;
use mecha_state::walk::Link;
use serde::Serialize;

pub(crate) use self::gaps::of_search as gaps_of_search;
use self::network::AllowedHosts;
pub use self::package::{Ecosystem, Package};
pub use self::planner::Planner;

/// What a server gets. Backends carry it out, and `mecha-run explain` prints it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    /// What messages call the server.
    pub server: String,
    /// The backend that carries it out. Never [`Backend::Auto`].
    pub backend: Backend,
    /// The image, on Docker.
    pub image: Option<String>,
    /// The program to execute. On Docker it is as the user named it, or empty for the image's own.
    pub program: PathBuf,
    /// Where it starts.
    pub cwd: PathBuf,
    /// Its workspace, if it has one.
    pub workspace: Option<PathBuf>,
    /// The host directory behind its `HOME`, if that lasts.
    pub home: Option<PathBuf>,
    /// The user that it sees itself as, if it is confined.
    pub user: Option<User>,
    /// Its whole file system, parents first. Empty if it is not confined.
    pub mounts: Vec<Mount>,
    /// What keeps it from protected and secret names in its grants.
    pub protection: Protection,
    /// What it can reach.
    pub network: Network,
    /// What it may use.
    pub resources: Resources,
    /// What the user should know at every launch, such as a path that was not granted.
    pub notes: Vec<String>,
    /// What this plan does not stop.
    pub gaps: Vec<String>,
    /// What only backends and mecha's own crates need.
    #[doc(hidden)]
    pub details: Details,
}

impl Plan {
    /// Whether the server is to be confined at all.
    pub fn confined(&self) -> bool {
        self.backend != Backend::None
    }

    /// Makes the mounts of one directory of the host's those of another.
    pub(crate) fn replace_source(&mut self, old: &Path, new: &Path) {
        for mount in &mut self.mounts {
            if let MountKind::Bind { source, .. } | MountKind::Overlay { source } = &mut mount.kind
                && source == old
            {
                *source = new.to_owned();
            }
        }
    }
}

/// The part of a [`Plan`] that is not promised to embedders.
#[derive(Clone, Debug, Default)]
pub struct Details {
    /// The program's arguments.
    pub args: Arguments,
    /// Its whole environment.
    pub env: ChildEnv,
    /// The package that its command line names, if it names one.
    pub package: Option<Package>,
    /// Its package and image as a pin records them, each once it is on this machine.
    pub code: PinnedCode,
    /// What the policy lets its tools do.
    pub grants: Grants,
    /// The browser that it can start, as the host has it.
    pub browser: Option<PathBuf>,
    /// Where its launch records what it stops.
    pub denials: Option<mecha_denials::Denials>,
    /// How to make `home` where it is missing.
    pub(crate) private_home: Option<PrivateHome>,
    /// mecha's own directories that it could otherwise create, or see appear.
    pub(crate) own_dirs: Vec<PathBuf>,
    /// The repository above its workspace.
    pub(crate) enclosing: Option<crate::host::Enclosing>,
    /// Who it is on the host, if not the caller.
    pub(crate) host_user: Option<User>,
    /// Where those names count.
    pub(crate) rules: mecha_rules::Policy,
    /// What a search found of them, where no seccomp supervisor runs.
    pub(crate) found: mecha_rules::search::Findings,
    pub(crate) landlock_abi: Option<u32>,
    pub(crate) allowed_hosts: AllowedHosts,
    #[cfg(feature = "secrets")]
    pub(crate) secrets: Option<mecha_secrets::Settings>,
}

/// A command's arguments. They may hold secrets, so `Debug` shows only their number.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Arguments(pub(crate) Vec<String>);

impl Arguments {
    /// The arguments themselves.
    pub fn expose(&self) -> &[String] {
        &self.0
    }
}

impl fmt::Debug for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} arguments]", self.0.len())
    }
}

/// What keeps a server from protected and secret names in its grants.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(tag = "by", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Protection {
    /// Nothing: it has no grant, or is not confined.
    #[default]
    None,
    /// A seccomp supervisor checks each of its calls on files.
    Supervisor,
    /// Mounts cover what exists at launch, and a watcher ends the server when more appears.
    #[non_exhaustive]
    Watcher {
        /// Why no seccomp supervisor can run.
        because: String,
    },
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Supervisor => f.write_str("a supervisor that judges each call on a file"),
            Self::Watcher { because } => {
                write!(f, "mounts and a watcher, since no supervisor can run ({because})")
            }
        }
    }
}

/// Limits on what a server and its children may use together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Resources {
    /// Bytes of memory.
    pub memory: Option<u64>,
    /// Cores' worth of processor time.
    pub cpus: Option<f64>,
    /// Processes and threads.
    pub pids: Option<u32>,
}

/// Microseconds of processor time, and the period that they are for.
pub fn cpu_quota(resources: &Resources) -> Option<(u64, u64)> {
    const PERIOD: u64 = 100_000;
    resources.cpus.map(|cpus| ((cpus * PERIOD as f64) as u64, PERIOD))
}

/// What a server can reach.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Network {
    /// Its own loopback only.
    #[default]
    None,
    /// The allowed hosts.
    Proxy,
    /// The host's whole network.
    Host,
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Proxy => "the allowed hosts",
            Self::Host => "the host's whole network",
        })
    }
}

/// One path of a server's file system.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mount {
    /// The path inside.
    pub path: PathBuf,
    /// What is there.
    pub kind: MountKind,
    /// Why.
    pub reason: String,
}

impl Mount {
    pub(crate) fn new(path: impl Into<PathBuf>, kind: MountKind, reason: &str) -> Self {
        Self { path: path.into(), kind, reason: reason.to_owned() }
    }

    /// A path of the host's, at the same path.
    pub(crate) fn bind(path: impl Into<PathBuf>, writable: bool, reason: &str) -> Self {
        let path = path.into();
        Self::new(path.clone(), MountKind::Bind { source: path, writable }, reason)
    }

    pub(crate) fn link(link: &Link, reason: &str) -> Self {
        Self::new(&link.path, MountKind::Link(link.target.clone()), reason)
    }
}

/// What lies at a [`Mount`]'s path.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MountKind {
    /// A path of the host's.
    #[non_exhaustive]
    Bind {
        /// The real path on the host.
        source: PathBuf,
        /// Whether the server can write to it.
        writable: bool,
    },
    /// A directory of the host's that can be written to, with the changes kept in memory and thrown
    /// away. Any other file, and a directory for which the kernel refuses an overlay, is read-only.
    #[non_exhaustive]
    Overlay {
        /// The real path on the host.
        source: PathBuf,
    },
    /// A read-only part of a writable mount, which cannot be renamed or removed.
    Protected,
    /// A writable directory that cannot be renamed or removed, since something below is protected.
    Pinned,
    /// An empty read-only stand-in for what the host has there.
    Hidden,
    /// A read-only file with this content, in place of what the host has there.
    Masked(Vec<u8>),
    /// A private directory in memory, in place of a cache of the host's.
    Cache,
    /// Nothing, and it must stay so.
    Forbidden,
    /// A private directory in memory.
    Scratch,
    /// A symbolic link to this target.
    Link(PathBuf),
    /// A read-only file with this content.
    Generated(Vec<u8>),
    /// A `/proc` that shows the sandbox's processes only.
    Proc,
    /// A `/dev` with the harmless devices only.
    Devices,
}

impl MountKind {
    /// A short name, as `explain` shows it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Bind { writable: false, .. } => "ro",
            Self::Bind { writable: true, .. } => "rw",
            Self::Overlay { .. } => "overlay",
            Self::Protected => "protected",
            Self::Pinned => "pinned",
            Self::Hidden => "hidden",
            Self::Masked(_) => "masked",
            Self::Cache => "cache",
            Self::Forbidden => "forbidden",
            Self::Scratch => "tmpfs",
            Self::Link(_) => "link",
            Self::Generated(_) => "generated",
            Self::Proc => "proc",
            Self::Devices => "dev",
        }
    }
}
