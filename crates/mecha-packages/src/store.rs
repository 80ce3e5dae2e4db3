//! Listing and pruning what mecha keeps.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use mecha_config::SandboxConfig;
use mecha_env::HostEnv;
use mecha_homes::stored::{self, Stored};
use mecha_homes::{HOMES, saved};
use mecha_sandbox::host::Caller;
use mecha_state::remove;

use crate::entry::{Entry, Record};
use crate::{Ecosystem, files};

/// The user's prepared packages, which can be fetched again, and private homes, which cannot.
#[derive(Clone, Debug)]
pub struct Store {
    packages: Option<PathBuf>,
    homes: Option<PathBuf>,
    saved: Option<PathBuf>,
}

/// A prepared package.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredPackage {
    /// Which package manager installed it.
    pub ecosystem: Ecosystem,
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// `native`, or the id of the image that it was installed for.
    pub platform: String,
    /// Where it is.
    pub dir: PathBuf,
    /// The size of its files.
    pub bytes: u64,
    /// When it was last used.
    pub last_used: Option<SystemTime>,
}

/// A server's private home.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredHome {
    /// What [`Store::remove_home`] takes.
    pub id: String,
    /// The config file or workspace that it belongs to.
    pub owner: Option<PathBuf>,
    /// The HTTP credential that has it to itself, such as `token:ALICE`.
    pub credential: Option<String>,
    /// The directory that the server sees as its home.
    pub dir: PathBuf,
    /// The size of its files.
    pub bytes: u64,
}

impl Store {
    /// The store that launches with these variables and this policy use.
    pub fn new(env: &HostEnv, policy: &SandboxConfig) -> Self {
        let caller = Caller::find(env, policy);
        let [homes, saved] =
            [HOMES, saved::ROOT].map(|part| Some(caller.dirs.data.as_ref()?.join(part)));
        Self { packages: caller.dirs.cache.map(|dir| dir.join(crate::PACKAGES)), homes, saved }
    }

    /// Every prepared package, by name.
    pub fn packages(&self) -> Vec<StoredPackage> {
        let each = |entry: Entry| {
            entry.records().iter().map(|record| describe(&entry, record)).collect::<Vec<_>>()
        };
        self.entries().flat_map(each).collect()
    }

    /// Every private home, by id.
    pub fn homes(&self) -> Vec<StoredHome> {
        let home = |dir: PathBuf| {
            let Stored { id, dir, owner, credential, .. } = Stored::at(dir);
            let dir = dir.join("home");
            StoredHome { id, owner, credential, bytes: size(&dir), dir }
        };
        directories(self.homes.as_deref()).into_iter().map(home).collect()
    }

    /// The directories of the files that servers left in `/tmp`, or named in a result.
    pub fn kept_files(&self) -> Vec<PathBuf> {
        self.sweep();
        directories(self.saved.as_ref().map(|root| root.join(saved::KEPT)).as_deref())
    }

    /// Saves the files in the `/tmp` of each launcher that was killed, and removes those that have
    /// been kept for a week. A launch does this by itself.
    pub fn sweep(&self) {
        if let Some(root) = &self.saved {
            saved::sweep::now(root);
        }
    }

    /// Removes the packages that were not used for this long, and what interrupted installs left.
    /// It removes no home, and no package that a server is running from. Returns what it removed.
    pub fn prune(&self, unused_for: Duration) -> io::Result<Vec<StoredPackage>> {
        self.sweep();
        let mut removed = Vec::new();
        for entry in self.entries() {
            let Some(locked) = entry.try_lock()? else { continue };
            for record in entry.records() {
                let idle = entry.last_used(&record).map(|time| time.elapsed().unwrap_or_default());
                if idle.is_none_or(|idle| idle >= unused_for) && locked.remove_record(&record)? {
                    removed.push(describe(&entry, &record));
                }
            }
        }
        Ok(removed)
    }

    /// Removes one private home, and all that its server kept there. Stop that server first.
    pub fn remove_home(&self, id: &str) -> io::Result<()> {
        remove(&self.home_dir(id)?)
    }

    /// Gives the data of one private home to another, and removes the first. What the second had
    /// becomes a further home, whose directory is returned.
    pub fn move_home(&self, from: &str, to: &str) -> io::Result<Option<PathBuf>> {
        if from == to {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        stored::move_data(&self.home_dir(from)?, &self.home_dir(to)?)
    }

    /// Whether there is a private home with this id.
    pub fn has_home(&self, id: &str) -> bool {
        self.home_dir(id).is_ok()
    }

    fn home_dir(&self, id: &str) -> io::Result<PathBuf> {
        let mut dirs = directories(self.homes.as_deref()).into_iter();
        let found = dirs.find(|dir| dir.file_name().is_some_and(|name| name == id));
        Ok(found.ok_or(io::ErrorKind::NotFound)?)
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        directories(self.packages.as_deref()).into_iter().map(|dir| Entry { dir })
    }
}

fn describe(entry: &Entry, record: &Record) -> StoredPackage {
    let dir = entry.dir.join(&record.id);
    StoredPackage {
        ecosystem: record.ecosystem,
        name: record.name.clone(),
        version: record.installed.version.clone(),
        platform: record.platform.clone(),
        bytes: size(&dir),
        last_used: entry.last_used(record),
        dir,
    }
}

fn directories(parent: Option<&Path>) -> Vec<PathBuf> {
    let mut found = parent.map(files::entries).unwrap_or_default();
    found.retain(|path| path.symlink_metadata().is_ok_and(|status| status.is_dir()));
    found
}

fn size(top: &Path) -> u64 {
    let (mut bytes, mut rest) = (0u64, vec![top.to_owned()]);
    while let Some(dir) = rest.pop() {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(status) if status.is_dir() => rest.push(entry.path()),
                status => bytes = bytes.saturating_add(status.map_or(0, |status| status.len())),
            }
        }
    }
    bytes
}
