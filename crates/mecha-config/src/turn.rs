//! Taking turns with other processes, for a writer that reads first or writes several files.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use crate::staged::make_private_parent;

/// A turn takes milliseconds, but whoever can read a file can lock it, a confined server too.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Waits for the lock file at `path`. The turn lasts until the file is dropped. Nobody may remove it.
pub fn take_turn(path: &Path) -> io::Result<File> {
    make_private_parent(path)?;
    let file = File::options().append(true).create(true).mode(0o600).open(path)?;
    lock(&file, PATIENCE).map(|()| file)
}

/// Locks `file`, or fails as [`TimedOut`](ErrorKind::TimedOut).
pub(crate) fn lock(file: &File, patience: Duration) -> io::Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {}
        tried => return Ok(tried?),
    }
    // The kernel's wait has no timeout. A lock that comes too late goes with the last descriptor.
    let (waiting, (tell, told)) = (file.try_clone()?, mpsc::channel());
    std::thread::Builder::new().spawn(move || {
        let locked = waiting.lock();
        drop(waiting);
        tell.send(locked)
    })?;
    told.recv_timeout(patience).unwrap_or_else(|_| {
        let cause = format!("another process has held it for {patience:?}; `lslocks` names it");
        Err(io::Error::new(ErrorKind::TimedOut, cause))
    })
}

#[cfg(test)]
#[test]
fn a_turn_that_is_kept_is_given_up_on_and_comes_once_it_is_free() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("new/lock");
    let kept = take_turn(&path).unwrap();
    let error = lock(&File::open(&path).unwrap(), Duration::from_millis(10)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    drop(kept);
    take_turn(&path).unwrap();
}
