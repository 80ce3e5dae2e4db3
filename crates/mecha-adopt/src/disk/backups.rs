//! What a file held before each rewrite: `backups/v1/HASH/TIME-AFTER` in the state directory.
//!
//! HASH stands for the file's path, and AFTER for the content that replaced the backup's.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mecha_state::{AtomicFile, file_lock, write_error};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::AdoptError;

const BACKUPS: &str = "backups/v1";
const LOCK: &str = "lock";
const MANIFEST: &str = "about.json";

/// Whose backups a directory holds.
#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    file: PathBuf,
    dialect: String,
}

pub(crate) struct Backup {
    pub(crate) path: PathBuf,
    /// An earlier rewrite made it, and may have happened.
    is_reused: bool,
}

pub(crate) struct Backups<'a> {
    file: &'a Path,
    directory: PathBuf,
}

impl<'a> Backups<'a> {
    pub(crate) fn of(file: &'a Path, state: &Path) -> Self {
        let name = digest(file.as_os_str().as_encoded_bytes());
        Self { file, directory: state.join(BACKUPS).join(name) }
    }

    /// Takes the lock that every rewrite holds, so that none loses its backup to another.
    pub(crate) fn lock(state: &Path) -> Result<File, AdoptError> {
        let path = state.join(BACKUPS).join(LOCK);
        file_lock::acquire(&path)
            .map_err(|error| AdoptError::Unwritable(write_error(&path, &error)))
    }

    /// Every file that has backups, with the name of its dialect.
    pub(crate) fn files(state: &Path) -> Vec<(PathBuf, String)> {
        let manifest = |directory: PathBuf| {
            let manifest: Manifest =
                serde_json::from_slice(&fs::read(directory.join(MANIFEST)).ok()?).ok()?;
            (manifest.version == 1).then_some((manifest.file, manifest.dialect))
        };
        listing(&state.join(BACKUPS)).into_iter().filter_map(manifest).collect()
    }

    pub(crate) fn save(
        &self,
        dialect: String,
        before: &[u8],
        after: &[u8],
    ) -> Result<Backup, AdoptError> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let after = digest(after);
        // A rewrite that was interrupted has left this very backup.
        let left = self.newest_first().next().filter(|path| {
            path.to_string_lossy().ends_with(&after) && fs::read(path).is_ok_and(|it| it == before)
        });
        let is_reused = left.is_some();
        let path = left.unwrap_or_else(|| self.directory.join(format!("{now:013}-{after}")));
        let backup = Backup { path, is_reused };
        let manifest = Manifest { version: 1, file: self.file.to_owned(), dialect };
        let write =
            |path: &Path, content: &[u8]| AtomicFile::private(path)?.holding(content)?.commit();
        let save = || {
            write(&self.directory.join(MANIFEST), &serde_json::to_vec(&manifest)?)?;
            write(&backup.path, before)
        };
        save().map_err(|error| {
            self.discard(&backup);
            AdoptError::Unwritable(write_error(&backup.path, &error))
        })?;
        Ok(backup)
    }

    /// The content from before each rewrite that led to exactly `content`, if any did.
    pub(crate) fn before(&self, content: &[u8]) -> Option<Vec<u8>> {
        let mut earlier: Option<Vec<u8>> = None;
        for path in self.newest_first() {
            let after = digest(earlier.as_deref().unwrap_or(content));
            if path.to_string_lossy().ends_with(&after) {
                earlier = fs::read(path).ok().or(earlier);
            }
        }
        earlier
    }

    /// The content of each backup, from the newest.
    pub(crate) fn contents(&self) -> impl Iterator<Item = Vec<u8>> {
        self.newest_first().filter_map(|path| fs::read(path).ok())
    }

    /// Drops the backup of a rewrite that did not happen.
    pub(crate) fn discard(&self, backup: &Backup) {
        if backup.is_reused {
            return;
        }
        let _harmless_if_left = fs::remove_file(&backup.path);
        if self.newest_first().next().is_none() {
            self.remove();
        }
    }

    /// Whether an undo that led to `content` was interrupted before it had removed them.
    pub(crate) fn are_left_over(&self, content: &[u8]) -> bool {
        self.contents().last().is_none_or(|oldest| oldest == content)
    }

    /// They may hold secrets, so they go once the file is as it was. The oldest goes last, since it
    /// tells the next undo to finish this.
    pub(crate) fn remove(&self) {
        for backup in self.newest_first() {
            _ = fs::remove_file(backup);
        }
        let _harmless_if_left = fs::remove_dir_all(&self.directory);
    }

    fn newest_first(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let is_backup = |path: &PathBuf| path.extension().is_none();
        listing(&self.directory).into_iter().rev().filter(is_backup)
    }
}

pub(super) fn listing(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(super) fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

#[cfg(test)]
#[test]
fn only_the_rewrite_that_made_a_backup_discards_it() {
    let state = tempfile::tempdir().unwrap();
    let backups = Backups::of(Path::new("/config"), state.path());
    let [first, second] = [(); 2].map(|()| backups.save("any".into(), b"old", b"new").unwrap());
    backups.discard(&second);
    assert_eq!(backups.before(b"new").unwrap(), b"old");
    backups.discard(&first);
    assert_eq!(backups.before(b"new"), None);
}
