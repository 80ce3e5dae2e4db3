//! A config file and its lock, read once, so that what is hashed is what is parsed.

use std::fmt;
use std::path::{Path, PathBuf};

/// The bytes of a config file and of its lock, from [`Loader::read`](super::Loader::read).
#[derive(Clone)]
pub struct Snapshot {
    /// The file as it was named, for messages.
    pub(super) named: PathBuf,
    pub(super) origin: PathBuf,
    pub(super) config: Vec<u8>,
    pub(super) lock: Option<Vec<u8>>,
}

impl Snapshot {
    /// The file, in its real directory: the `origin` of its servers.
    pub fn origin(&self) -> &Path {
        &self.origin
    }

    /// The name that the file's pins have in the lock.
    pub fn name(&self) -> String {
        self.origin.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Where the lock is, or would be.
    pub fn lock_path(&self) -> PathBuf {
        self.origin.with_file_name(super::Lock::FILE_NAME)
    }

    /// The config file's content.
    pub fn config(&self) -> &[u8] {
        &self.config
    }

    /// The same file, as it would be with another content.
    #[must_use]
    pub fn with_config(&self, config: Vec<u8>) -> Self {
        Self { config, ..self.clone() }
    }

    /// The lock's content, if there is a lock.
    pub fn lock(&self) -> Option<&[u8]> {
        self.lock.as_deref()
    }
}

/// Leaves out the content, which may hold secrets.
impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("origin", &self.origin).finish_non_exhaustive()
    }
}
