//! What was trusted: `trust/v1/HASH.json` in the user's state directory, one for each file.
//!
//! Writers hold `trust/lock`, so that none restores what another has replaced or revoked.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mecha_config::{Loader, Snapshot};
use mecha_state::{AtomicFile, file_lock};
use serde::{Deserialize, Serialize};

use super::{TrustError, sha256, state_dir, unwritable};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    /// For a person who reads the record.
    path: String,
    config: String,
    /// None where there was no lock, so that one which appears is a change.
    lock: Option<String>,
    /// The lock that `pin` is about to write. No single rename changes both files, so until the record is
    /// saved again it trusts either.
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
        self.lock == lock.map(sha256) || self.is_next_lock(lock)
    }

    pub(super) fn is_next_lock(&self, lock: Option<&[u8]>) -> bool {
        lock.is_some() && self.next_lock == lock.map(sha256)
    }

    pub(super) fn with_locks(self, lock: Option<&[u8]>, next: Option<&[u8]>) -> Self {
        Self { lock: lock.map(sha256), next_lock: next.map(sha256), ..self }
    }

    pub(super) fn has_config(&self, file: &Snapshot) -> bool {
        self.path == file.origin().to_string_lossy() && self.config == sha256(file.config())
    }

    /// A record that cannot be read, or is of another format, trusts nothing.
    pub(super) fn load(loader: &Loader, file: &Path) -> Option<Self> {
        let path = record_path(loader, file).ok()?;
        mecha_config::watch::note(&path);
        let bytes = std::fs::read(path).ok()?;
        serde_json::from_slice(&bytes).ok().filter(|record: &Self| record.format == FORMAT)
    }

    /// Replaces the record, if there is one and `change` gives another for it.
    pub(super) fn update(
        loader: &Loader,
        file: &Path,
        change: impl Fn(Self) -> Option<Self>,
    ) -> Result<(), TrustError> {
        let changed = || Self::load(loader, file).and_then(&change);
        // Most uses change nothing, and those neither wait nor write.
        if changed().is_none() {
            return Ok(());
        }
        let _lock = lock(loader)?;
        changed().map_or(Ok(()), |record| record.write(loader, file))
    }

    /// The caller holds the [`lock`].
    pub(super) fn write(&self, loader: &Loader, file: &Path) -> Result<(), TrustError> {
        let path = record_path(loader, file)?;
        let write = || {
            let text = serde_json::to_string_pretty(self)? + "\n";
            AtomicFile::private(&path)?.holding(text)?.commit()
        };
        write().map_err(|error| unwritable(&path, &error))
    }

    pub(super) fn remove(loader: &Loader, file: &Path) -> Result<(), TrustError> {
        let path = record_path(loader, file)?;
        // Revoking must work where the lock cannot be made, or is never released.
        let _lock = lock(loader).ok();
        match std::fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unwritable(&path, &error)),
            _ => Ok(()),
        }
    }
}

pub(super) fn lock(loader: &Loader) -> Result<File, TrustError> {
    let path = state_dir(loader)?.join("trust/lock");
    file_lock::acquire(&path).map_err(|error| unwritable(&path, &error))
}

/// Keyed by the file's path, since its relative paths grant something else in any other place.
fn record_path(loader: &Loader, file: &Path) -> Result<PathBuf, TrustError> {
    let name = sha256(file.as_os_str().as_bytes());
    Ok(state_dir(loader)?.join(format!("trust/v{FORMAT}/{name}.json")))
}
