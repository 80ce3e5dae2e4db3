//! Trust in a project's `mecha.toml`, and the pins of commands that have no config file.
//!
//! A project's file runs programs and grants them access, so it is not even parsed until the user
//! has accepted its current content. The records are the ones that `mecha-run` uses.
//!
//! ```
//! use mecha::config::Loader;
//! use mecha::{discover, trust};
//!
//! # let (home, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let (home, project) = (home.path().to_str().unwrap(), &project.path().canonicalize()?);
//! let loader = Loader::new([("HOME", home)]); // or `Loader::from_env()`
//! let path = project.join("mecha.toml");
//! std::fs::write(&path, "servers.time.command = 'mcp-server-time'")?;
//! assert!(discover::load(&loader, project).is_err());
//!
//! let snapshot = loader.read(&path)?;
//! println!("{}", trust::summary(&loader, &snapshot)?); // and ask the user
//! trust::accept(&loader, &snapshot)?;
//! assert_eq!(discover::load(&loader, project)?.entries[0].name, "time");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod command_pin;
mod record;
mod summary;

use std::io;
use std::path::{Path, PathBuf};

use mecha_config::{ConfigError, Loader, Lock, Snapshot};
use sha2::{Digest, Sha256};

pub use self::command_pin::{load_command_pin, pin_on_first_use, save_command_pin};
use self::record::Record;
pub use self::summary::summary;
use crate::discover::FILE_NAME;
use crate::mcp::McpError;

/// Why a project's file is not used, or why trust or a pin could not be recorded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrustError {
    /// The user has not accepted the file and its lock as they are now.
    #[error("{0}, so it is not used; read it, and then run `mecha-run trust`")]
    Untrusted(String),
    /// Neither `XDG_STATE_HOME` nor `HOME` is an absolute path.
    #[error(
        "there is no directory to keep pins and trust in\n help: set HOME or XDG_STATE_HOME to a directory of yours"
    )]
    NoStateDir,
    /// A file in the state directory cannot be written.
    #[error("{0}")]
    Unwritable(String),
    /// A config file or a lock cannot be used.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The server could not be pinned.
    #[error(transparent)]
    Server(#[from] McpError),
}

/// Trusts exactly this content of the file and its lock, at this path.
pub fn accept(loader: &Loader, snapshot: &Snapshot) -> Result<(), TrustError> {
    let _lock = record::lock(loader)?;
    Record::of(snapshot).write(loader, snapshot.origin())
}

/// Trusts the file as it is `after` an edit that the user has agreed to, if it was trusted `before`.
pub fn accept_edit(loader: &Loader, before: &Snapshot, after: &Snapshot) -> Result<(), TrustError> {
    Record::update(loader, before.origin(), |record| {
        (record.has_config(before) && record.has_lock(before.lock())).then(|| Record::of(after))
    })
}

/// Withdraws the trust in the file at `path`, which need not exist any more.
pub fn revoke(loader: &Loader, path: &Path) -> Result<(), TrustError> {
    Record::remove(loader, &origin(path))
}

/// Reads the file at `path` and its lock, if exactly that content was accepted.
pub fn read(loader: &Loader, path: &Path) -> Result<Snapshot, TrustError> {
    let untrusted = |why| TrustError::Untrusted(format!("{} {why}", path.display()));
    let origin = origin(path);
    let record = Record::load(loader, &origin).ok_or_else(|| untrusted("is not trusted"))?;
    let snapshot = loader.read(path)?;
    if !record.has_config(&snapshot) {
        return Err(untrusted("has changed since it was trusted"));
    }
    if !record.has_lock(snapshot.lock()) {
        return Err(untrusted("has a changed mecha.lock"));
    }
    if record.is_next_lock(snapshot.lock()) {
        commit_next_lock(loader, &origin, snapshot.lock());
    }
    Ok(snapshot)
}

/// Changes the lock beside `config`, and keeps the project trusted if it was. Trust that another
/// change to either file has ended is not restored.
pub fn update_lock(
    loader: &Loader,
    config: &Snapshot,
    change: impl FnOnce(&mut Lock),
) -> Result<(), TrustError> {
    let project = config.origin().with_file_name(FILE_NAME);
    let update =
        mecha_config::update_lock_with_hook(loader, &config.lock_path(), change, |update| {
            let before = update.before.as_deref();
            Record::update(loader, &project, |record| {
                // Other files of the directory share the lock, and their pins do not affect this one.
                let same_config = config.origin() != project || record.has_config(config);
                let is_trusted =
                    same_config && record.has_lock(config.lock()) && record.has_lock(before);
                is_trusted.then(|| record.with_locks(before, Some(&update.after)))
            })
        })?;
    commit_next_lock(loader, &project, Some(&update.after));
    Ok(())
}

/// Once the new lock is in place, the previous one is no longer trusted.
fn commit_next_lock(loader: &Loader, file: &Path, lock: Option<&[u8]>) {
    let commit = |record: Record| record.is_next_lock(lock).then(|| record.with_locks(lock, None));
    let _tried_again_at_the_next_use = Record::update(loader, file, commit);
}

/// The path that keys a record: the same for every spelling of the file's directory.
fn origin(path: &Path) -> PathBuf {
    mecha_config::origin(path).unwrap_or_else(|_| path.to_owned())
}

fn state_dir(loader: &Loader) -> Result<PathBuf, TrustError> {
    mecha_config::dirs(loader).state.ok_or(TrustError::NoStateDir)
}

fn unwritable(path: &Path, error: &io::Error) -> TrustError {
    TrustError::Unwritable(mecha_state::write_error(path, error))
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
