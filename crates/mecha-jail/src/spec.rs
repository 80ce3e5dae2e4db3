//! The messages between the launcher and the helper.
//!
//! Any change to these types needs a new [`wire::VERSION`](crate::wire::VERSION).

use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::SetupError;

/// What a forked process is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The helper of one launch. Its socket is the control socket.
    Helper,
    /// The same, for a launch as the caller and without the host's network. It makes those
    /// namespaces while the launcher plans.
    HelperInNamespaces,
    /// Forks a helper for each control socket that it is sent, and answers with the id, or `None`.
    /// They are the launcher's children. It never sees a plan, so no helper inherits another's.
    ForkServer,
}

/// One launch. It travels with the server's three standard streams. It holds secrets, so it has
/// no `Debug`.
#[derive(Serialize, Deserialize)]
pub struct Spec {
    /// The program's path inside.
    pub program: OsString,
    /// The arguments after the program's name.
    pub args: Vec<String>,
    /// The whole environment.
    pub env: Vec<(String, OsString)>,
    /// The working directory inside.
    pub cwd: OsString,
    /// The whole file system, parents first.
    pub entries: Vec<Entry>,
    /// The server's ids inside.
    pub inside: Ids,
    /// The host's user that a caller who is root switches to.
    pub outside: Option<Ids>,
    /// The host name inside.
    pub hostname: String,
    /// Whether the host's network namespace is kept.
    pub host_network: bool,
    /// Ports to listen on in its own network namespace. The sockets travel back with [`Reply::Started`].
    pub listen: Vec<u16>,
    /// The Landlock ABI to enforce, if any. It is an error if the kernel cannot.
    pub landlock_abi: Option<u32>,
    /// Whether the server may make the namespaces of a browser's sandbox. It takes a supervisor.
    pub nested_namespaces: bool,
    /// The seccomp supervisor's rules, if one is wanted. It is an error if none can run.
    pub rules: Option<mecha_rules::Policy>,
    /// Whether a directory is granted without a supervisor. With neither, the server can make files
    /// only in memory and below mecha's own directories, which no other user can enter.
    pub has_watcher: bool,
}

/// A user and a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ids {
    /// The user id.
    pub uid: u32,
    /// The group id.
    pub gid: u32,
}

/// One path inside, which passes through no link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The absolute path.
    pub path: OsString,
    /// What to put there.
    pub op: Op,
}

impl Entry {
    /// The absolute path.
    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }
}

/// What to put at a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    /// A path of the host's.
    Bind {
        /// The host's path, which passes through no link.
        source: OsString,
        /// Whether it is writable.
        writable: bool,
    },
    /// A directory of the host's that can be written to, with the changes kept in memory. Any other
    /// file, and a directory for which the kernel refuses an overlay, is read-only.
    Overlay {
        /// The host's path, which passes through no link.
        source: OsString,
    },
    /// A restriction on a path inside an earlier bind, kept for as long as the server runs.
    Restrict(Restriction),
    /// A writable directory in memory.
    Tmpfs,
    /// A symbolic link.
    Symlink(OsString),
    /// A file with this content.
    File(Vec<u8>),
    /// The PID namespace's `/proc`, read-only, where the kernel allows one.
    Proc,
    /// The harmless devices.
    Devices,
}

/// What a server may not do with a path inside a bind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Restriction {
    /// Read-only, and cannot be renamed or removed.
    ReadOnly,
    /// Cannot be renamed or removed.
    Immovable,
    /// Replaced by an empty, read-only file or directory.
    Hidden,
    /// Replaced by a read-only file with this content.
    Masked(Vec<u8>),
}

/// From the launcher, after the [`Spec`]. Closing the socket ends the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Send the server's process group this signal.
    Signal(i32),
}

/// From the helper: `Failed`, or `Started` and later `Ended`. `Denied` can come at any time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// Nothing was started.
    Failed(SetupError),
    /// The program is running.
    Started(Enforced),
    /// The seccomp supervisor refused a call.
    Denied(mecha_rules::Denial),
    /// No process is left in the sandbox.
    Ended {
        /// The server's status as `wait` gave it, unless PID 1 ended first.
        status: Option<i32>,
        /// Why the monitor ended it, if it did.
        cause: Option<String>,
    },
}

/// The parts of a [`Spec`] that depend on the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enforced {
    /// Whether there is a `/proc`.
    pub proc: bool,
}
