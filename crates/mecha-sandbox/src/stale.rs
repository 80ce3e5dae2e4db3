//! Noticing that the host has replaced a granted path.
//!
//! A bind mount shows the file that it was made from, whatever has that name now. After a save by
//! rename, a server would read old data and write to a deleted file. So a registry restarts such a
//! server before its next call, and otherwise [`Process`](crate::Process) kills it.

use std::fmt;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::host::snapshot::{Change, Snapshot};
use crate::host::{Paths, PlannedRoots};
use crate::{MountKind, Plan};

/// How long a path may be missing, as it is while an editor saves it, and how often to look then.
const MAX_MISSING: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(10);

/// The grants that have a bind of their own, and the links by which the user named them.
pub(crate) fn paths(plan: &Plan, resolved: &Paths) -> Vec<PathBuf> {
    let bound = plan.mounts.iter().filter_map(|mount| match &mount.kind {
        MountKind::Bind { source, .. } => Some(source),
        _ => None,
    });
    let mut paths: Vec<_> =
        bound.filter(|&path| resolved.granted().any(|it| it.path == *path)).cloned().collect();
    if !paths.is_empty() {
        paths.extend(resolved.links.iter().map(|link| link.path.clone()));
    }
    paths.sort();
    paths.dedup();
    paths
}

/// A running server's granted paths, as they were when it started.
#[derive(Clone, Default)]
pub struct BoundPaths(Arc<[Snapshot]>, Option<Arc<PlannedRoots>>);

/// A path that a server no longer sees as the host does.
#[derive(Clone, Debug)]
pub struct StalePath {
    path: PathBuf,
    /// `None` for a client's root, whose link the server lacks.
    change: Option<Change>,
}

impl BoundPaths {
    pub(crate) fn now(paths: &[PathBuf], roots: Option<PlannedRoots>) -> Self {
        Self(paths.iter().map(|path| Snapshot::now(path)).collect(), roots.map(Arc::new))
    }

    /// Whether each is still the same file. It costs one `stat` for each.
    pub fn are_current(&self) -> bool {
        self.changes().next().is_none()
    }

    /// A path that is another file now.
    pub(crate) fn replaced(&self) -> Option<StalePath> {
        self.changes().find(|stale| stale.change == Some(Change::Replaced))
    }

    /// A path that is stale now. One that is missing is first given a moment to come back.
    pub async fn check(&self) -> Option<StalePath> {
        let began = Instant::now();
        loop {
            let stale = self.changes().next()?;
            if stale.change != Some(Change::Removed) || began.elapsed() >= MAX_MISSING {
                return Some(stale);
            }
            sleep(RETRY).await;
        }
    }

    /// Checks at this interval until a path is stale.
    pub async fn watch(&self, interval: Duration) -> StalePath {
        while !self.0.is_empty() {
            sleep(interval).await;
            if let Some(stale) = self.check().await {
                return stale;
            }
        }
        std::future::pending().await
    }

    fn changes(&self) -> impl Iterator<Item = StalePath> {
        let root = self.1.as_ref().and_then(|roots| roots.missing());
        let changed = self.0.iter().filter_map(|seen| {
            let change = seen.change()?;
            // While its service is down, a socket refuses connections inside as it does outside.
            let is_down = change == Change::Removed && seen.kind()?.is_socket();
            (!is_down).then(|| StalePath { path: seen.path.clone(), change: Some(change) })
        });
        changed.chain(root.map(|path| StalePath { path, change: None }))
    }
}

impl fmt::Display for StalePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = match self.change {
            Some(Change::Replaced) => "was replaced on the host",
            Some(Change::Removed) => "was removed on the host",
            None => "is a client's root, and leads to its files through a link",
        };
        write!(f, "{:?} {how}", self.path)
    }
}
