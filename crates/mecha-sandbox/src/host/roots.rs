//! The roots that clients have named through a link.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use mecha_state::lock;
use mecha_state::walk::{Link, Walk};

use super::aliases::leading_to_grants;
use super::{Files, Host, Paths};
use crate::Plan;

/// Each can cost a restart, so a client gets no more.
const MAX_ROOTS: usize = 32;

/// The paths by which clients know their workspaces. A clone shares them.
#[derive(Clone, Default)]
pub struct Roots(Arc<Mutex<Vec<PathBuf>>>);

impl Roots {
    /// Remembers `path` if it leads through a link. It grants nothing.
    pub fn add(&self, path: &Path) {
        if path.is_absolute() && Walk::of(path).is_ok_and(|walk| !walk.links.is_empty()) {
            let mut all = lock(&self.0);
            if all.len() < MAX_ROOTS && !all.iter().any(|known| known == path) {
                all.push(path.to_owned());
            }
        }
    }

    /// All but the first `count`.
    pub(super) fn after(&self, count: usize) -> Vec<PathBuf> {
        lock(&self.0)[count..].to_vec()
    }
}

/// What one launch has of them. A client tells its roots only to a server that is running.
pub(crate) struct PlannedRoots {
    roots: Roots,
    paths: Paths,
    links: Vec<Link>,
    /// So many of them need no other link.
    checked: AtomicUsize,
}

impl PlannedRoots {
    pub(crate) fn new(plan: &Plan, host: &Host, files: &Files) -> Option<Self> {
        let roots = host.roots.clone().filter(|_| plan.confined())?;
        let links = files.aliases.direct.clone();
        Some(Self { roots, paths: host.paths.clone(), links, checked: AtomicUsize::new(0) })
    }

    /// A root that leads to a grant on the host, and not in the sandbox.
    pub(crate) fn missing(&self) -> Option<PathBuf> {
        let checked = self.checked.load(Ordering::Relaxed);
        // A root whose link has given way to a directory is a real path, and no launch plans it.
        let is_planned = |link: &Link| {
            link.path == link.target || self.links.iter().any(|it| link.path.starts_with(&it.path))
        };
        for (index, root) in self.roots.after(checked).into_iter().enumerate() {
            if !leading_to_grants(&root, &self.paths).iter().all(is_planned) {
                return Some(root);
            }
            self.checked.fetch_max(checked + index + 1, Ordering::Relaxed);
        }
        None
    }
}
