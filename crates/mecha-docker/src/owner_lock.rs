//! Lock files that show which containers still have a running launcher.
//!
//! A launcher locks one file for each of its containers, from before it is created until it is
//! removed. The kernel releases the lock when the launcher dies, so a file that can be locked marks
//! an orphaned container. No process id is used, so the reuse of one does no harm.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mecha_state::{AtomicFile, digest};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use crate::{Endpoint, Engine};

/// The longest that a sweep may delay a launch.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(2);

/// A container's name and engine. This is the content of a lock file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ContainerRef {
    pub(super) name: String,
    pub(super) endpoint: Endpoint,
}

impl ContainerRef {
    pub(super) fn new(endpoint: &Endpoint) -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { name: format!("mecha-{}", digest(&[&random])), endpoint: endpoint.clone() })
    }
}

pub(super) struct OwnerLock {
    pub(super) path: PathBuf,
    _locked: File,
}

impl OwnerLock {
    pub(super) fn take(state: &Path, container: &ContainerRef) -> io::Result<Self> {
        let path = state.join("leases").join(&container.name).with_extension("json");
        let staged = AtomicFile::private(&path)?.holding(serde_json::to_vec(container)?)?;
        // It is locked before it gets the name that a sweep looks for. Without locks, this fails.
        staged.file().lock()?;
        Ok(Self { _locked: staged.commit_unsynced()?, path })
    }

    /// Removes the lock file, once the container is gone.
    pub(super) fn release(self) {
        let _swept_later = fs::remove_file(&self.path);
    }
}

/// Removes the orphaned containers on this engine. Each gets one short attempt, all in parallel,
/// and one that is stuck keeps its lock file for the next launch.
pub(super) async fn sweep(state: &Path, engine: &Engine) {
    let entries = fs::read_dir(state.join("leases")).into_iter().flatten().flatten();
    let mut attempts = JoinSet::new();
    for (lock, container) in entries.filter_map(|entry| abandoned(entry.path())) {
        if container.endpoint != engine.endpoint {
            continue;
        }
        let engine = engine.clone();
        attempts.spawn(async move {
            let removed = tokio::time::timeout(SWEEP_TIMEOUT, engine.try_remove(&container.name));
            matches!(removed.await, Ok(Ok(_))).then_some(lock)
        });
    }
    while let Some(attempt) = attempts.join_next().await {
        if let Ok(Some(lock)) = attempt {
            lock.release();
        }
    }
}

/// Locks the file at `path`, if its owner is dead.
fn abandoned(path: PathBuf) -> Option<(OwnerLock, ContainerRef)> {
    path.extension().filter(|ending| *ending == "json")?;
    let file = File::open(&path).ok().filter(|file| file.try_lock().is_ok())?;
    let container = serde_json::from_reader(io::BufReader::new(&file)).ok()?;
    Some((OwnerLock { path, _locked: file }, container))
}
