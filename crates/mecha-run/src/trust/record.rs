//! What was trusted: `trust/v1/HASH.json` in the user's state directory, one for each file.
//!
//! Writers take turns at `trust/lock`, so that none puts back what another has replaced or revoked.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mecha::config::Loader;
use mecha_config::Snapshot;
use mecha_state::AtomicFile;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::state::{self, sha256};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    /// For a person who reads the record.
    path: String,
    config: String,
    /// None where there was no lock, so that one which appears is a change.
    lock: Option<String>,
    /// The lock that `pin` is about to write. No rename changes both files, so until the record is
    /// saved again it vouches for either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    next_lock: Option<String>,
}

impl Record {
    pub(super) fn of(file: &Snapshot) -> Self {
        Self {
            format: FORMAT,
            path: file.origin().to_string_lossy().into_owned(),
            config: sha256(file.config()),
            lock: file.lock().map(sha256),
            next_lock: None,
        }
    }

    pub(super) fn has_lock(&self, lock: Option<&[u8]>) -> bool {
        self.lock == lock.map(sha256) || self.expects(lock)
    }

    pub(super) fn expects(&self, lock: Option<&[u8]>) -> bool {
        lock.is_some() && self.next_lock == lock.map(sha256)
    }

    pub(super) fn with_locks(self, lock: Option<&[u8]>, next: Option<&[u8]>) -> Self {
        Self { lock: lock.map(sha256), next_lock: next.map(sha256), ..self }
    }

    pub(super) fn is_of_same_file(&self, other: &Self) -> bool {
        (&self.path, &self.config) == (&other.path, &other.config)
    }

    /// A record that cannot be read, or is of another format, vouches for nothing.
    pub(super) fn load(loader: &Loader, file: &Path) -> Option<Self> {
        let bytes = std::fs::read(place(loader, file).ok()?).ok()?;
        serde_json::from_slice(&bytes).ok().filter(|record: &Self| record.format == FORMAT)
    }

    pub(super) fn save(&self, loader: &Loader, file: &Path) -> Result<(), Failure> {
        let _turn = take_turn(loader)?;
        self.write(loader, file)
    }

    /// Replaces the record, if there is one and `change` gives another for it.
    pub(super) fn update(
        loader: &Loader,
        file: &Path,
        change: impl Fn(Self) -> Option<Self>,
    ) -> Result<(), Failure> {
        let changed = || Self::load(loader, file).and_then(&change);
        // Most uses change nothing, and those neither wait nor write.
        if changed().is_none() {
            return Ok(());
        }
        let _turn = take_turn(loader)?;
        changed().map_or(Ok(()), |record| record.write(loader, file))
    }

    fn write(&self, loader: &Loader, file: &Path) -> Result<(), Failure> {
        let path = place(loader, file)?;
        let write = || {
            AtomicFile::private(&path)?
                .holding(serde_json::to_string_pretty(self)? + "\n")?
                .commit()
        };
        write().map_err(|error| state::unwritable(&path, &error))
    }

    pub(super) fn remove(loader: &Loader, file: &Path) -> Result<(), Failure> {
        let path = place(loader, file)?;
        // Revoking must work where the lock cannot be made, or the turn is never given up.
        let _turn = take_turn(loader).ok();
        match std::fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(state::unwritable(&path, &error))
            }
            _ => Ok(()),
        }
    }
}

fn take_turn(loader: &Loader) -> Result<File, Failure> {
    let path = state::directory(loader)?.join("trust/lock");
    mecha_state::file_lock::acquire(&path).map_err(|error| state::unwritable(&path, &error))
}

/// By the file's path, since its relative paths grant something else in any other place.
fn place(loader: &Loader, file: &Path) -> Result<PathBuf, Failure> {
    let name = sha256(file.as_os_str().as_bytes());
    Ok(state::directory(loader)?.join(format!("trust/v{FORMAT}/{name}.json")))
}
