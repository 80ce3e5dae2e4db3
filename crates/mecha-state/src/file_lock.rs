//! Locks between processes, for a writer that reads first or writes several files.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use crate::make_private_parent;

/// A lock is held for milliseconds, but whoever can read a file can lock it, a confined server too.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// Waits for the lock file at `path`. It is held until the file is dropped. Nobody may remove it.
pub fn acquire(path: &Path) -> io::Result<File> {
    make_private_parent(path)?;
    let file = File::options().append(true).create(true).mode(0o600).open(path)?;
    lock(&file, TIMEOUT).map(|()| file)
}

/// Locks `file`, or fails as [`TimedOut`](ErrorKind::TimedOut).
pub fn lock(file: &File, timeout: Duration) -> io::Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {}
        tried => return Ok(tried?),
    }
    // The kernel's wait has no timeout. A lock that comes too late goes with the last descriptor.
    let (waiting, (sender, receiver)) = (file.try_clone()?, mpsc::channel());
    std::thread::Builder::new().spawn(move || {
        let locked = waiting.lock();
        drop(waiting);
        sender.send(locked)
    })?;
    receiver.recv_timeout(timeout).unwrap_or_else(|_| {
        let cause = format!("another process has held it for {timeout:?}; `lslocks` names it");
        Err(io::Error::new(ErrorKind::TimedOut, cause))
    })
}

#[cfg(test)]
#[test]
fn a_held_lock_times_out_and_is_acquired_once_it_is_free() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("new/lock");
    let kept = acquire(&path).unwrap();
    let error = lock(&File::open(&path).unwrap(), Duration::from_millis(10)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    drop(kept);
    acquire(&path).unwrap();
}
