//! Groups of the test's own in cgroup v1, below the ones that it runs in.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

const CONTROLLERS: [&str; 3] = ["memory", "cpu", "pids"];

/// This process's group for a controller, if that is in cgroup v1.
pub(crate) fn own_group(controller: &str) -> Option<PathBuf> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap();
    let mut groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    let (_, path) = groups.find(|(names, _)| names.split(',').any(|name| name == controller))?;
    Some(Path::new("/sys/fs/cgroup").join(controller).join(path))
}

/// One new group for each controller. Dropping it removes them, with their children.
pub(crate) struct Subtree(Vec<TempDir>);

impl Subtree {
    pub(crate) fn new() -> Option<Self> {
        let make = |controller| TempDir::with_prefix_in("test-", own_group(controller)?).ok();
        let mut subtree = Self(Vec::new());
        for controller in CONTROLLERS {
            subtree.0.push(make(controller)?);
        }
        Some(subtree)
    }

    pub(crate) fn dirs(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(TempDir::path)
    }

    /// A controller's file, such as `pids.max`.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.dirs().map(|dir| dir.join(name)).find(|file| file.exists()).unwrap()
    }

    /// The groups that launchers have made here.
    pub(crate) fn children(&self) -> Vec<PathBuf> {
        let entries = self.dirs().flat_map(|dir| fs::read_dir(dir).into_iter().flatten().flatten());
        entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
    }
}

impl Drop for Subtree {
    fn drop(&mut self) {
        for dir in self.children().iter().map(PathBuf::as_path).chain(self.dirs()) {
            within_patience(|| fs::remove_dir(dir).is_ok());
        }
    }
}

/// Whether `condition` comes to hold. The deadline only keeps a failure from hanging.
pub(crate) fn within_patience(mut condition: impl FnMut() -> bool) -> bool {
    mecha_harness::wait::poll(Duration::from_secs(30), || condition().then_some(())).is_some()
}
