//! Cleans up after killed launchers, and removes the files that have been kept for a week.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mecha_state::lock;
use mecha_state::remove;
use tokio::task::JoinHandle;

use super::launch_dir::{FAILED, KEPT, LOCK, LaunchDir, RUNNING};

const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// A process that starts many servers looks only this often.
const INTERVAL: Duration = Duration::from_secs(60);

/// Sweeps now. This blocks.
pub fn now(root: &Path) {
    Pending::find(root).sweep();
}

/// Sweeps on another thread, if anything is due.
pub(super) fn in_background(root: &Path) -> Option<JoinHandle<()>> {
    static LAST: Mutex<Option<(PathBuf, Instant)>> = Mutex::new(None);
    let mut last = lock(&LAST);
    if last.as_ref().is_some_and(|(swept, at)| swept == root && at.elapsed() < INTERVAL) {
        return None;
    }
    *last = Some((root.to_owned(), Instant::now()));
    let pending = Pending::find(root);
    let is_idle = pending.abandoned.is_empty() && pending.expired.is_empty();
    (!is_idle).then(|| tokio::task::spawn_blocking(|| pending.sweep()))
}

struct Pending {
    root: PathBuf,
    abandoned: Vec<String>,
    expired: Vec<PathBuf>,
}

impl Pending {
    fn find(root: &Path) -> Self {
        let entries = |part| fs::read_dir(root.join(part)).into_iter().flatten().flatten();
        let ids = entries(RUNNING)
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(LOCK)?.to_owned()));
        let is_abandoned = |id: &String| matches!(LaunchDir::lock(root, id.clone()), Ok(Some(_)));
        let is_expired = |entry: &fs::DirEntry| {
            let age = entry.metadata().and_then(|it| it.modified()).map(|time| time.elapsed());
            matches!(age, Ok(Ok(age)) if age > MAX_AGE)
                && !root.join(RUNNING).join(entry.file_name()).exists()
        };
        let expired = entries(KEPT).chain(entries(FAILED)).filter(is_expired);
        Self {
            root: root.to_owned(),
            abandoned: ids.filter(is_abandoned).collect(),
            expired: expired.map(|entry| entry.path()).collect(),
        }
    }

    fn sweep(self) {
        for dir in self.expired {
            let _tried_again_next_time = remove(&dir);
        }
        for id in self.abandoned {
            if let Ok(Some(run)) = LaunchDir::lock(&self.root, id) {
                run.finish();
            }
        }
    }
}
