//! Finding a command's own installation, so that it alone can be mounted.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use mecha_env::HostEnv;

use crate::host::walk::{Link, Tainted};
use crate::{SandboxError, SandboxErrorKind};

/// A command, and what is needed to judge the paths that it leads to.
pub(crate) struct Query<'a> {
    pub(crate) command: &'a str,
    pub(crate) args: &'a [String],
    /// The `PATH` that the server gets.
    pub(crate) path: Option<&'a OsStr>,
    /// The real directory that relative paths are taken from.
    pub(crate) cwd: &'a Path,
    /// The user's real home.
    pub(crate) home: Option<&'a Path>,
    /// For version managers' own settings, such as `PYENV_VERSION`.
    pub(crate) host: &'a HostEnv,
    pub(crate) tainted: &'a Tainted,
}

/// What a command needs in order to run. Every path is absolute, and none passes through a link.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Installation {
    /// What to execute. It may pass through `links`: a venv's interpreter must keep its own path.
    pub(crate) program: PathBuf,
    /// Directories and files to mount read-only, each with its reason.
    pub(crate) mounts: Vec<(PathBuf, String)>,
    /// Links to make inside. The plan drops those that a mount already shows.
    pub(crate) links: Vec<Link>,
    /// Credentials that lie inside `mounts`.
    pub(crate) hidden: Vec<PathBuf>,
    /// The npm package that the entry point belongs to: its name and directory.
    pub(crate) package: Option<(String, PathBuf)>,
    /// What was left out, with the flag that would grant it.
    pub(crate) notes: Vec<String>,
}

/// The absolute path of the command, with links left as they are.
pub(crate) fn locate(query: &Query<'_>) -> Result<PathBuf, SandboxError> {
    let dirs = std::env::split_paths(query.path.unwrap_or_default());
    let dirs: Vec<PathBuf> =
        if query.command.contains('/') { vec![query.cwd.into()] } else { dirs.collect() };
    let found = dirs.iter().map(|dir| dir.join(query.command)).find(|path| path.is_file());
    found.ok_or_else(|| {
        SandboxError::new(SandboxErrorKind::NotFound, format!("{:?} was not found", query.command))
    })
}

/// Locates the command and finds what it needs.
pub(crate) fn discover(query: &Query<'_>) -> Result<Installation, SandboxError> {
    Ok(Installation { program: locate(query)?, ..Installation::default() })
}
