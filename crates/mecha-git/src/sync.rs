//! The thread that keeps a server's copy of a git directory in step with the real one.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mecha_state::{file_lock, remove};

use crate::sparse::{SparseCheckout, SparseCopy};

/// How often the real git directory is looked at.
const INTERVAL: Duration = Duration::from_millis(50);

/// Keeps the copy in step. Dropping it removes the copy.
pub struct SyncGuard(Option<(Sender<()>, JoinHandle<()>)>);

impl Drop for SyncGuard {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _panicked = thread.join();
        }
    }
}

impl SparseCheckout {
    /// Makes the server's git directory in `copies`, a real path that no server can reach.
    pub fn start(
        self,
        copies: &Path,
        warn: impl Fn(String) + Send + 'static,
    ) -> io::Result<(PathBuf, SyncGuard)> {
        let (dir, lock) = claim_directory(copies)?;
        let (path, (stop, stopped)) = (dir.join("git"), mpsc::channel());
        let copy = SparseCopy::create(self, path.clone())?;
        let run = move || {
            keep_in_step(copy, &stopped, warn);
            let _swept_later = remove(&dir);
            drop(lock);
        };
        let thread = thread::Builder::new().name("git".into()).spawn(run)?;
        Ok((path, SyncGuard(Some((stop, thread)))))
    }
}

fn keep_in_step(mut copy: SparseCopy, stopped: &Receiver<()>, warn: impl Fn(String)) {
    let mut is_reported = false;
    loop {
        if copy.lacks_index && !is_reported {
            warn(
                "git does not work for it while the repository's index is split or damaged".into(),
            );
        }
        is_reported = copy.lacks_index;
        if stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
            return;
        }
        let _tried_again = copy.sync();
    }
}

/// A new directory in `copies`, and its lock. Those of launchers that were killed are removed.
fn claim_directory(copies: &Path) -> io::Result<(PathBuf, File)> {
    DirBuilder::new().recursive(true).mode(0o700).create(copies)?;
    let all = File::open(copies)?;
    file_lock::lock(&all, file_lock::TIMEOUT)?;
    for dir in fs::read_dir(copies)?.flatten().map(|entry| entry.path()) {
        if File::open(&dir).is_ok_and(|dir| dir.try_lock().is_ok()) {
            let _swept_later = remove(&dir);
        }
    }
    let mut names = (1u64..).map(|number| copies.join(number.to_string()));
    let dir = names.find(|dir| !dir.exists()).unwrap_or_default();
    fs::create_dir(&dir)?;
    let lock = File::open(&dir)?;
    lock.lock().map(|()| (dir, lock))
}
