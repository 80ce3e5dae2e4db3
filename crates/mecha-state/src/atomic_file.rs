//! Writing a stored file, so that a crash or a full disk leaves the old content or the new.
//!
//! The content goes into `.mecha-RANDOM.new` beside the file, and one rename puts it in place. Its
//! writer holds a lock on it, so one that can be locked is a dead writer's, and the next removes it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, Mode, OFlags};
use rustix::io::Errno;
use tempfile::NamedTempFile;

const PREFIX: &str = ".mecha-";
const SUFFIX: &str = ".new";

/// The next content of a file. Dropping it leaves the file as it was.
#[derive(Debug)]
pub struct AtomicFile {
    staged: NamedTempFile,
    path: PathBuf,
}

impl AtomicFile {
    /// For a file of mecha's own. It, and each directory that it lacks, is for this user alone.
    pub fn private(path: &Path) -> io::Result<Self> {
        make_private_parent(path)?;
        Self::beside(path, 0o600)
    }

    /// For a file in a directory that exists. The umask applies to `mode`.
    pub fn beside(path: &Path, mode: u32) -> io::Result<Self> {
        Self::within(directory_of(path), path, mode)
    }

    /// The same, staged in another directory of the same file system.
    pub fn within(directory: &Path, path: &Path, mode: u32) -> io::Result<Self> {
        sweep(directory);
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).suffix(SUFFIX).permissions(PermissionsExt::from_mode(mode));
        // Another writer's sweep can come between making it and locking it.
        for _ in 0..16 {
            let staged = builder.tempfile_in(directory).map_err(without_path)?;
            let is_taken = matches!(staged.as_file().try_lock(), Err(TryLockError::WouldBlock));
            if !is_taken && staged.path().exists() {
                return Ok(Self { staged, path: path.to_owned() });
            }
        }
        Err(io::Error::other("another process keeps taking its new content away"))
    }

    /// Removes what killed writers left beside `path`.
    pub fn sweep_beside(path: &Path) {
        sweep(directory_of(path));
    }

    /// The open file, to write to, or to give an owner and a mode.
    pub fn file(&self) -> &File {
        self.staged.as_file()
    }

    /// Where it is until it is committed.
    pub fn staging_path(&self) -> &Path {
        self.staged.path()
    }

    /// Takes the room for a later [`AtomicFile::holding`] from the disk now.
    pub fn reserving(self, bytes: u64) -> io::Result<Self> {
        match rustix::fs::fallocate(self.file(), FallocateFlags::empty(), 0, bytes) {
            Ok(()) => {}
            Err(error @ (Errno::NOSPC | Errno::DQUOT)) => return Err(error.into()),
            // Not every file system can.
            Err(_) => _ = io::copy(&mut io::Read::take(io::repeat(0), bytes), &mut self.file())?,
        }
        Ok(self)
    }

    /// Sets the whole content.
    pub fn holding(self, content: impl AsRef<[u8]>) -> io::Result<Self> {
        let (mut file, content) = (self.file(), content.as_ref());
        file.rewind()?;
        file.write_all(content)?;
        file.set_len(content.len() as u64)?;
        Ok(self)
    }

    /// Puts it in place, to last through a power cut.
    pub fn commit(self) -> io::Result<()> {
        self.file().sync_all()?;
        self.staged.persist(&self.path)?;
        Self::sync_name(&self.path);
        Ok(())
    }

    /// Puts it in place without waiting for the disk, for a file that a power cut may cost. The
    /// file that is returned is still locked.
    pub fn commit_unsynced(self) -> io::Result<File> {
        Ok(self.staged.persist(&self.path)?)
    }

    /// Puts it in place unless something is there, without waiting for the disk.
    pub fn commit_if_absent(self) -> io::Result<()> {
        match self.staged.persist_noclobber(&self.path) {
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
            _ => Ok(()),
        }
    }

    /// Makes a rename to `path` last. It has happened either way, and not every file system can.
    pub fn sync_name(path: &Path) {
        _ = File::open(directory_of(path)).and_then(|directory| directory.sync_all());
    }
}

/// Makes the directories above `path` that are missing, for this user alone.
pub fn make_private_parent(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory_of(path))
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The random name would only mislead, beside that of the file that could not be written.
fn without_path(error: io::Error) -> io::Error {
    let text = error.to_string();
    io::Error::new(error.kind(), text.split(" at path ").next().unwrap_or_default())
}

/// A server may have written the directory, so nothing in it is followed or waited for.
fn sweep(directory: &Path) {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let is_staged = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_str().is_some_and(is_staged)) {
        if let Ok(file) = rustix::fs::open(entry.path(), flags, Mode::empty()).map(File::from)
            && file.try_lock_shared().is_ok()
        {
            let _tried_again_next_time = fs::remove_file(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_writers_file_is_removed_and_a_living_ones_is_not() {
        let directory = tempfile::tempdir().unwrap();
        let [path, dead, other] =
            ["file", ".mecha-dead.new", "other.new"].map(|name| directory.path().join(name));
        let living = AtomicFile::private(&path).unwrap().reserving(9_000).unwrap();
        for left in [&dead, &other] {
            fs::write(left, "half").unwrap();
        }
        AtomicFile::private(&path).unwrap().holding("first").unwrap().commit().unwrap();
        assert_eq!((dead.exists(), other.exists()), (false, true));
        living.holding("second").unwrap().commit().unwrap();
        AtomicFile::private(&path).unwrap().holding("third").unwrap().commit_if_absent().unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"second");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
    }
}
