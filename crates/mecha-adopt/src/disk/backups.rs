//! What a file held before each rewrite: `backups/v1/HASH/TIME-AFTER` in the state directory.
//!
//! HASH stands for the file's path, and AFTER for the content that replaced the backup's.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::AdoptError;

const BACKUPS: &str = "backups/v1";
const ABOUT: &str = "about.json";

/// Whose backups a directory holds.
#[derive(Serialize, Deserialize)]
struct About {
    version: u32,
    file: PathBuf,
    dialect: String,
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

    /// Every file that has backups, with the name of its dialect.
    pub(crate) fn files(state: &Path) -> Vec<(PathBuf, String)> {
        let about = |directory: PathBuf| {
            let about: About =
                serde_json::from_slice(&fs::read(directory.join(ABOUT)).ok()?).ok()?;
            (about.version == 1).then_some((about.file, about.dialect))
        };
        listing(&state.join(BACKUPS)).into_iter().filter_map(about).collect()
    }

    pub(crate) fn save(
        &self,
        dialect: String,
        before: &[u8],
        after: &[u8],
    ) -> Result<PathBuf, AdoptError> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let path = self.directory.join(format!("{now:013}-{}", digest(after)));
        let about = About { version: 1, file: self.file.to_owned(), dialect };
        let save = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
            self.write(&self.directory.join(ABOUT), &serde_json::to_vec(&about)?)?;
            self.write(&path, before)
        };
        save().map_err(|error| {
            let cause =
                format!("{error}\n help: set XDG_STATE_HOME to a directory that you can write");
            AdoptError::unwritable(&path, cause)
        })?;
        Ok(path)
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
    pub(crate) fn discard(&self, backup: &Path) {
        let _harmless_if_left = fs::remove_file(backup);
        if self.newest_first().next().is_none() {
            self.remove();
        }
    }

    /// They may hold secrets, so they go once the file is as it was.
    pub(crate) fn remove(&self) {
        let _harmless_if_left = fs::remove_dir_all(&self.directory);
    }

    fn newest_first(&self) -> impl Iterator<Item = PathBuf> + use<> {
        listing(&self.directory).into_iter().rev().filter(|path| !path.ends_with(ABOUT))
    }

    /// A temporary file has the mode 0600.
    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let mut staged = tempfile::NamedTempFile::new_in(&self.directory)?;
        staged.write_all(content)?;
        staged.as_file().sync_all()?;
        staged.persist(path)?;
        Ok(())
    }
}

fn listing(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
