//! `mecha.lock`: the pins of every config file in one directory.

mod read;
mod write;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use mecha_state::{AtomicFile, file_lock};

use super::{Loader, Result, decode};
use crate::{ConfigError, ConfigErrorKind, Pin};

/// The format that is written. Format 1 lacks `context` and `tree`, and is read as well.
const FORMAT: u32 = 2;

/// The content of a lock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lock {
    /// Pins by the config file's name, and then by the server's.
    pub configs: BTreeMap<String, BTreeMap<String, Pin>>,
}

/// What [`Loader::update_lock`] found, and what it left.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LockUpdate {
    /// The bytes that were read, if there was a lock.
    pub before: Option<Vec<u8>>,
    /// The bytes that were written.
    pub after: Vec<u8>,
}

impl Lock {
    /// The name of the lock beside a config file.
    pub const FILE_NAME: &str = "mecha.lock";

    /// The pin of one server of one config file.
    pub fn pin(&self, config: &str, server: &str) -> Option<&Pin> {
        self.configs.get(config)?.get(server)
    }

    /// An absent lock is an empty one.
    pub(super) fn parse(path: &Path, bytes: Option<&[u8]>) -> Result<Self> {
        let parse = |bytes: &[u8]| read::lock(&decode::text(bytes)?);
        bytes.map_or(Ok(Self::default()), parse).map_err(|error| match error.kind() {
            ConfigErrorKind::Unsupported => error.in_file(path),
            _ => error.in_file(path).with_help(
                "restore it from version control, or remove it and run `mecha-run pin` again",
            ),
        })
    }
}

impl Loader {
    /// Reads the lock at `path`. Where there is none, nothing is pinned.
    pub fn load_lock(&self, path: &Path) -> Result<Lock> {
        Lock::parse(path, self.lock_bytes(path)?.as_deref())
    }

    /// Changes the lock at `path` atomically and under a file lock, so no writer loses another's pins.
    pub fn update_lock(&self, path: &Path, change: impl FnOnce(&mut Lock)) -> Result<LockUpdate> {
        update_lock_with_hook(self, path, change, |_| Ok(()))
    }

    /// `None` if there is no lock. A dangling link is an error.
    pub(super) fn lock_bytes(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        crate::watch::note(path);
        if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            return Ok(None);
        }
        let unreadable = |cause: &dyn std::fmt::Display| {
            ConfigError::new(ConfigErrorKind::Unreadable, format!("cannot read the lock: {cause}"))
        };
        let read = || match fs::metadata(path).map_err(|error| unreadable(&error))?.is_file() {
            true => decode::bytes(path, self.max_bytes).map_err(|error| unreadable(&error)),
            false => Err(unreadable(&"it is not a file")),
        };
        let bytes = read().map_err(|error| error.in_file(path))?;
        decode::check_size(&bytes, self.max_bytes).map_err(|error| error.in_file(path))?;
        Ok(Some(bytes))
    }
}

/// [`Loader::update_lock`], calling `before_commit` just before the rename. Its error aborts that.
pub fn update_lock_with_hook<E: From<ConfigError>>(
    loader: &Loader,
    path: &Path,
    change: impl FnOnce(&mut Lock),
    before_commit: impl FnOnce(&LockUpdate) -> Result<(), E>,
) -> Result<LockUpdate, E> {
    let unwritable = |error: io::Error| {
        let cause = format!("cannot write the lock: {error}");
        ConfigError::new(ConfigErrorKind::Unwritable, cause).in_file(path)
    };
    let directory = File::open(super::location::parent(path)).map_err(unwritable)?;
    // Some network file systems lock no directory. The rename is atomic there too.
    if let Err(error) = file_lock::lock(&directory, file_lock::TIMEOUT)
        && error.kind() == io::ErrorKind::TimedOut
    {
        return Err(unwritable(error).into());
    }

    let before = loader.lock_bytes(path)?;
    let mut lock = Lock::parse(path, before.as_deref())?;
    change(&mut lock);
    let after = format!("{}\n", write::lock(&lock)).into_bytes();
    // A lock that cannot be read again would refuse every server.
    decode::check_size(&after, loader.max_bytes).map_err(|error| error.in_file(path))?;
    Lock::parse(path, Some(&after))?;
    let update = LockUpdate { before, after };
    if update.before.as_ref() != Some(&update.after) {
        let staged = stage(path, &update.after).map_err(unwritable)?;
        before_commit(&update)?;
        staged.commit().map_err(unwritable)?;
    }
    Ok(update)
}

fn stage(path: &Path, content: &[u8]) -> io::Result<AtomicFile> {
    let staged = AtomicFile::beside(path, 0o666)?;
    if let Ok(earlier) = fs::metadata(path) {
        staged.file().set_permissions(earlier.permissions())?;
    }
    staged.holding(content)
}
