//! Finding a command's own installation, so that it alone can be mounted.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! `command.rs` follows the command line, and `trace.rs` holds the rule for what a path may cause to
//! be mounted. Discovery only reads the file system: it runs nothing and walks no tree.
//!
//! So it misses what a program opens at run time, files that a wrapper sources or names through
//! variables, and the toolchain behind rustup's proxies. Download caches are never mounted.
#![forbid(unsafe_code)]

mod areas;
mod command;
mod credentials;
mod header;
mod imports;
mod interpreter;
mod npm;
mod prefix;
mod project;
mod python;
mod read;
mod safe_path;
mod search;
mod shared;
mod shell;
mod shim;
mod start;
#[cfg(test)]
mod tests;
mod trace;
mod uv;
mod wrapper;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub use self::search::without_planted_commands;
pub use self::shell::quote;
pub use self::start::{Start, discover, in_image};
pub use self::uv::{Missing, identity_of_uv_run, missing_for_uv_run};
pub use self::wrapper::{Wrapped, behind_wrappers};
use mecha_env::{ChildEnv, HostEnv};
use mecha_state::SandboxError;
use mecha_state::walk::{Link, Tainted};

/// A command, and what is needed to decide which of its paths may be mounted.
pub struct Query<'a> {
    /// The program.
    pub command: &'a str,
    /// Its arguments.
    pub args: &'a [String],
    /// The user did not write the arguments, so the paths in them count as chosen by a server.
    pub untrusted_args: bool,
    /// The `PATH` that the server gets.
    pub path: Option<&'a OsStr>,
    /// The real directory that relative paths are taken from.
    pub cwd: &'a Path,
    /// The user's real home.
    pub home: Option<&'a Path>,
    /// For version managers' own settings, such as `PYENV_VERSION`.
    pub host: &'a HostEnv,
    /// The server's variables, for uv's own settings.
    pub env: &'a ChildEnv,
    /// Where a server could have written. That does not make it visible.
    pub tainted: &'a Tainted,
    /// The real paths of the workspace and the other grants.
    pub granted: Vec<&'a Path>,
    /// The real directory in which servers' private homes are kept.
    pub private_homes: Option<&'a Path>,
    /// The venv in the store that has what the line's `uv run` was [missing](Missing).
    pub uv_environment: Option<&'a Path>,
}

/// What a command needs in order to run. Every path is absolute, and none passes through a link.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Installation {
    /// What to execute. It may pass through `links`: a venv's interpreter must keep its own path.
    pub program: PathBuf,
    /// Its arguments, and what else the sandbox adds for it.
    pub start: Start,
    /// Directories and files to mount read-only, each with its reason.
    pub mounts: Vec<(PathBuf, String)>,
    /// Links to create in the sandbox. The plan drops those that a mount already provides.
    pub links: Vec<Link>,
    /// Credentials that lie inside `mounts`.
    pub hidden: Vec<PathBuf>,
    /// The npm package that the entry point belongs to: its name and directory.
    pub package: Option<(String, PathBuf)>,
    /// Where `pip --user` installed, if the command's Python looks there.
    pub user_base: Option<PathBuf>,
    /// A program such as `npx` that the command may call, and that would need a registry.
    pub runner: Option<&'static str>,
    /// What was left out, with the flag that would grant it.
    pub notes: Vec<String>,
}

impl Installation {
    /// The variables that the command needs because `HOME` differs inside, each with its reason.
    pub fn variables(&self) -> Vec<(&'static str, &Path, &'static str)> {
        let base = self.user_base.as_deref();
        base.map(|base| ("PYTHONUSERBASE", base, python::USER_SITE)).into_iter().collect()
    }
}

/// The command at its absolute path, with links left as they are.
pub fn locate(query: &Query<'_>) -> Result<Installation, SandboxError> {
    let program = search::find(query, query.cwd, query.command)?;
    Ok(Installation { program, ..as_given(query) })
}

/// The command line, with nothing looked up.
pub fn as_given(query: &Query<'_>) -> Installation {
    let start = Start::unchanged(query);
    Installation { program: query.command.into(), start, ..Installation::default() }
}
