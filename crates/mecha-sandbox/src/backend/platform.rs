//! What a backend tells the planner.

use std::ffi::OsString;
use std::path::PathBuf;

use mecha_config::User;

/// What a backend can do on this machine. The default confines nothing.
#[derive(Clone, Debug, Default)]
pub struct Platform {
    /// Where a server's system files come from.
    pub file_system: FileSystem,
    /// The Landlock ABI to enforce, if any.
    pub landlock_abi: Option<u32>,
    /// Why no seccomp supervisor can run, if none can.
    pub no_supervisor: Option<&'static str>,
    /// It has no overlay mounts, so what is not to reach the host is read-only.
    pub no_overlays: bool,
    /// The host's mount points that a read-only bind above them would leave writable.
    pub writable_submounts: Vec<PathBuf>,
    /// Variables that every server needs here, each with its reason.
    pub variables: Vec<(&'static str, OsString, &'static str)>,
    /// What the user should know at every launch.
    pub notes: Vec<String>,
}

/// Where a server's system files and its command come from.
#[derive(Clone, Debug, Default)]
pub enum FileSystem {
    /// It sees all of the host's, and so gets no mounts.
    #[default]
    Unconfined,
    /// The host's system directories are mounted, with the runtime that its command needs.
    Host,
    /// They are an image's.
    Image(Image),
}

/// What the planner needs to know of an image.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// The id of this build, once the engine has it.
    pub id: Option<String>,
    /// It runs on another machine.
    pub is_remote: bool,
    /// Its `PATH`.
    pub path: Option<String>,
    /// Its `PYTHONPATH`.
    pub python_path: Option<String>,
    /// Its entry point and its default arguments.
    pub command: Vec<String>,
}

impl Platform {
    /// The image, if a server's files are one's.
    pub fn image(&self) -> Option<&Image> {
        match &self.file_system {
            FileSystem::Image(image) => Some(image),
            FileSystem::Unconfined | FileSystem::Host => None,
        }
    }

    /// Whether a server sees only what is mounted.
    pub fn confines(&self) -> bool {
        !matches!(self.file_system, FileSystem::Unconfined)
    }
}

/// Who a confined server is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Who it sees itself as.
    pub inside: User,
    /// Who it is on the host, if not the caller.
    pub outside: Option<User>,
}
