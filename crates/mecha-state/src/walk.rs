//! Resolving a path while keeping every link on the way.
//!
//! A server can plant links wherever it can write, so what matters about a path is not only where
//! it ends but who could have redirected it.

use std::io;
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;
/// As long as Linux takes. It also bounds the recursion of [`Walk::of_future`].
const MAX_PATH_BYTES: usize = 4096;

/// A symbolic link met on the way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    /// Where it lies. No part of its directory is a link.
    pub path: PathBuf,
    /// What it says, relative or not.
    pub target: PathBuf,
}

/// Where a path ends, and the links that led there, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Walk {
    /// The path without links.
    pub real: PathBuf,
    /// The links that were followed.
    pub links: Vec<Link>,
}

impl Walk {
    /// Resolves an absolute path that exists.
    pub fn of(path: &Path) -> io::Result<Self> {
        if let Some((walk, exists)) = Self::without_links(path) {
            return if exists { Ok(walk) } else { Err(rustix::io::Errno::NOENT.into()) };
        }
        let (walk, outcome) = Self::as_far_as_possible(path);
        outcome.map(|()| walk)
    }

    /// Resolves an absolute path up to the first error, and ends where that was met.
    pub fn as_far_as_possible(path: &Path) -> (Self, io::Result<()>) {
        let mut walk = Self { real: PathBuf::from("/"), links: Vec::new() };
        let outcome = walk.follow(path);
        (walk, outcome)
    }

    /// Resolves an absolute path as far as it exists, and takes the rest as written.
    pub fn of_future(path: &Path) -> io::Result<Self> {
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(rustix::io::Errno::NAMETOOLONG.into());
        }
        if let Some((walk, _)) = Self::without_links(path) {
            return Ok(walk);
        }
        match (Self::of(path), path.parent(), path.file_name()) {
            (Err(error), Some(parent), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
                let mut walk = Self::of_future(parent)?;
                walk.real.push(name);
                Ok(walk)
            }
            (result, ..) => result,
        }
    }

    /// The usual case in one call: the path leads through no link as far as it exists. Also says
    /// whether all of it does.
    #[cfg(target_os = "linux")]
    fn without_links(path: &Path) -> Option<(Self, bool)> {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        // A short path is as quickly taken step by step.
        let parts = || path.components();
        if !path.is_absolute() || parts().count() < 4 || parts().any(|p| p == Component::ParentDir)
        {
            return None;
        }
        let real: PathBuf = parts().collect();
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let exists = match openat2(CWD, &real, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Ok(_) => true,
            Err(rustix::io::Errno::NOENT) => false,
            Err(_) => return None,
        };
        Some((Self { real, links: Vec::new() }, exists))
    }

    #[cfg(not(target_os = "linux"))]
    fn without_links(_: &Path) -> Option<(Self, bool)> {
        None
    }

    fn follow(&mut self, path: &Path) -> io::Result<()> {
        for part in path.components() {
            match part {
                Component::RootDir => self.real = PathBuf::from("/"),
                Component::ParentDir => _ = self.real.pop(),
                Component::CurDir | Component::Prefix(_) => {}
                Component::Normal(name) => self.step(self.real.join(name))?,
            }
        }
        Ok(())
    }

    fn step(&mut self, next: PathBuf) -> io::Result<()> {
        match std::fs::read_link(&next) {
            Err(not_a_link) if not_a_link.kind() == io::ErrorKind::InvalidInput => {
                self.real = next;
                Ok(())
            }
            Err(error) => Err(error),
            Ok(_) if self.links.len() == MAX_LINKS => Err(rustix::io::Errno::LOOP.into()),
            Ok(target) => {
                self.links.push(Link { path: next, target: target.clone() });
                self.follow(&target)
            }
        }
    }
}

/// The directories in which a server could have planted something: workspaces, writable grants and
/// private homes. Each is a real path.
#[derive(Clone, Debug, Default)]
pub struct Tainted(pub Vec<PathBuf>);

impl Tainted {
    /// Whether a server could have written this real path.
    pub fn contains(&self, path: &Path) -> bool {
        self.0.iter().any(|area| path.starts_with(area))
    }

    /// The first link on the way that a server could have planted.
    pub fn planted_link<'w>(&self, walk: &'w Walk) -> Option<&'w Link> {
        walk.links.iter().find(|link| self.contains(&link.path))
    }
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn the_fast_path_ends_where_the_steps_do() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().canonicalize().unwrap();
    std::fs::create_dir_all(root.join("dir/dir")).unwrap();
    for place in [root.clone(), root.join("dir")] {
        std::fs::write(place.join("file"), "").unwrap();
        std::os::unix::fs::symlink("dir", place.join("link")).unwrap();
        std::os::unix::fs::symlink("absent", place.join("dangling")).unwrap();
    }
    let names = ["dir", "file", "link", "dangling", "absent", ".", "..", ""];
    let mut taken = 0;
    for path in names.iter().flat_map(|a| names.map(|b| root.join(a).join(b))) {
        let Some((walk, exists)) = Walk::without_links(&path) else { continue };
        let (steps, outcome) = Walk::as_far_as_possible(&path);
        assert_eq!(steps.links, [], "{path:?}");
        match outcome {
            Ok(()) => assert!(exists && walk == steps, "{path:?}"),
            Err(error) => assert!(!exists && error.kind() == io::ErrorKind::NotFound, "{path:?}"),
        }
        taken += 1;
    }
    assert!(taken > 10, "{taken}");
}
