//! Replacing a file's content in one step, unless another program has written it since it was read.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use mecha_state::AtomicFile;
use rustix::fs::{CWD, RenameFlags, XattrFlags, renameat_with};

use crate::AdoptError;

/// Links to the file stay links, and it keeps its mode, its owner and its extended attributes.
pub(crate) fn replace(path: &Path, expected: &[u8], content: &[u8]) -> Result<(), AdoptError> {
    let attempt = || {
        let real = path.canonicalize()?;
        let staged = stage(&real, content)?;
        Ok::<_, io::Error>(fs::read(&real)? == expected && swap(staged, &real, expected)?)
    };
    match attempt() {
        Ok(true) => Ok(()),
        Ok(false) => Err(AdoptError::changed(path)),
        Err(error) => Err(AdoptError::unwritable(path, error)),
    }
}

fn stage(real: &Path, content: &[u8]) -> io::Result<AtomicFile> {
    let original = File::open(real)?;
    let status = original.metadata()?;
    if !status.is_file() || status.permissions().readonly() {
        return Err(io::Error::other("it is read-only, or no plain file"));
    }
    if status.nlink() > 1 {
        return Err(io::Error::other("it has hard links, which would keep the old content"));
    }
    let staged = AtomicFile::beside(real, 0o600)?.holding(content)?;
    let file = staged.file();
    let made = file.metadata()?;
    if (made.uid(), made.gid()) != (status.uid(), status.gid()) {
        fchown(file, Some(status.uid()), Some(status.gid()))
            .map_err(|error| io::Error::other(format!("its owner cannot be kept: {error}")))?;
    }
    copy_attributes(&original, file);
    file.set_permissions(status.permissions())?;
    file.sync_all()?;
    Ok(staged)
}

/// Access control lists and labels, as far as this user may set them.
fn copy_attributes(from: &File, to: &File) {
    const MAX_BYTES: usize = 64 << 10;
    let (mut names, mut value) = (vec![0; MAX_BYTES], vec![0; MAX_BYTES]);
    let length = rustix::fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::fgetxattr(from, name, &mut value[..]) {
            let _not_ours_to_set =
                rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}

/// An exchange keeps what it displaces, so a save at the last moment is seen, and put back.
fn swap(staged: AtomicFile, real: &Path, expected: &[u8]) -> io::Result<bool> {
    // What is displaced has a staged file's name, and the lock keeps a sweep off it.
    let original = File::open(real)?;
    let _where_it_can_be_locked = original.try_lock();
    let aside = staged.staging_path();
    let exchange = || renameat_with(CWD, aside, CWD, real, RenameFlags::EXCHANGE);
    if exchange().is_err() {
        // Not every file system can.
        return staged.commit().map(|()| true);
    }
    if !fs::read(aside).is_ok_and(|displaced| displaced == expected) {
        exchange()?;
        return Ok(false);
    }
    AtomicFile::sync_name(real);
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_at_any_moment_before_the_swap_is_kept() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("config");
        fs::write(&path, "theirs").unwrap();
        assert!(matches!(replace(&path, b"read", b"ours"), Err(AdoptError::Changed(_))));
        assert!(!swap(stage(&path, b"ours").unwrap(), &path, b"read").unwrap());
        assert_eq!(fs::read(&path).unwrap(), b"theirs");

        replace(&path, b"theirs", b"ours").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"ours");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_hard_link_is_not_parted_from_its_twin() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("config");
        fs::write(&path, "old").unwrap();
        fs::hard_link(&path, directory.path().join("twin")).unwrap();
        assert!(replace(&path, b"old", b"new").unwrap_err().to_string().contains("hard links"));
    }
}
