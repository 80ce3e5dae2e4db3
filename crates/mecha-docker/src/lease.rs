//! Leases: which containers have a living owner.
//!
//! A launcher holds a lock on one file for each of its containers, from before it is created until
//! it is removed. The kernel drops the lock when the launcher dies, so a lease that can be locked is
//! a dead owner's. No process id is involved, and none can be mistaken for another.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mecha_state::AtomicFile;
use mecha_state::digest;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::{Endpoint, Engine};

/// The most that a sweep delays a launch by.
const SWEEP_PATIENCE: Duration = Duration::from_secs(2);

/// What a launcher would leave if it died now. It is the content of a lease.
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

pub(super) struct Lease {
    pub(super) path: PathBuf,
    _locked: File,
}

impl Lease {
    pub(super) fn take(state: &Path, container: &ContainerRef) -> io::Result<Self> {
        let path = state.join("leases").join(&container.name).with_extension("json");
        let staged = AtomicFile::private(&path)?.holding(serde_json::to_vec(container)?)?;
        // It is locked before it has the name that a sweep looks for. Where it cannot be, this fails.
        staged.file().lock()?;
        Ok(Self { _locked: staged.commit_unsynced()?, path })
    }

    /// The container is gone.
    pub(super) fn release(self) {
        let _swept_later = fs::remove_file(&self.path);
    }
}

/// Removes what dead launchers left on this engine. Each container gets one short attempt, all at
/// once, and one that is stuck keeps its lease for the next launch.
pub(super) async fn sweep(state: &Path, engine: &Engine) {
    let entries = fs::read_dir(state.join("leases")).into_iter().flatten().flatten();
    let mut attempts = JoinSet::new();
    for (lease, container) in entries.filter_map(|entry| abandoned(entry.path())) {
        if container.endpoint != engine.endpoint {
            continue;
        }
        let engine = engine.clone();
        attempts.spawn(async move {
            let removed = tokio::time::timeout(SWEEP_PATIENCE, engine.try_remove(&container.name));
            matches!(removed.await, Ok(Ok(_))).then_some(lease)
        });
    }
    while let Some(attempt) = attempts.join_next().await {
        if let Ok(Some(lease)) = attempt {
            lease.release();
        }
    }
}

/// Takes over the lease at `path`, if its owner is dead.
fn abandoned(path: PathBuf) -> Option<(Lease, ContainerRef)> {
    path.extension().filter(|ending| *ending == "json")?;
    let file = File::open(&path).ok().filter(|file| file.try_lock().is_ok())?;
    let container = serde_json::from_reader(io::BufReader::new(&file)).ok()?;
    Some((Lease { path, _locked: file }, container))
}
