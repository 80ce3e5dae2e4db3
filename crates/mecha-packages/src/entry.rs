//! The directory in the store for one package line.
//!
//! ```text
//! NAME-HASH/
//!   lock            held while installing or pruning
//!   PLATFORM.json   the record: which installation is current, and of what
//!   ID.json         the record of one that is not current, which only a pin of its tree gets
//!   ID/             an installation, made in place, since a venv cannot be moved
//!   ID.tree         its packages, as a pin has them
//!   ID.use          locked by each server that runs from it; its time is that of the last use
//! ```
//!
//! An installation is used only once a record names it, and a record is replaced by one rename. So
//! an interrupted install leaves the earlier one working, and the next removes the leftovers.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use mecha_config::PinnedTree;
use mecha_sandbox::progress;
use mecha_state::{AtomicFile, digest, remove, slug, untrusted};
use serde::{Deserialize, Serialize};

use crate::{Ecosystem, Installed, Recipe, files};

/// What an installation is kept for. It is its record's format, since an earlier mecha would take
/// any record that it can read for the current one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Current = 1,
    Pinned = 2,
    /// An upgrade is trying it. It goes once that has ended, in whatever way.
    Candidate = 3,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    pub(super) ecosystem: Ecosystem,
    pub(super) name: String,
    pub(super) platform: String,
    pub(super) id: String,
    pub(super) installed: Installed,
}

impl Record {
    pub(super) fn is_current(&self) -> bool {
        self.format == Role::Current as u32
    }
}

pub(super) struct Entry {
    pub(super) dir: PathBuf,
}

/// An installation that is in use.
pub(super) struct OpenInstall {
    pub(super) dir: PathBuf,
    pub(super) installed: Installed,
    pub(super) hold: File,
}

impl Entry {
    pub(super) fn of(store: &Path, recipe: &Recipe) -> Self {
        let line =
            serde_json::json!([recipe.ecosystem, recipe.specs, recipe.options, recipe.command]);
        let hash = digest(&[line.to_string().as_bytes()]);
        Self { dir: store.join(format!("{}-{hash}", slug(&recipe.name))) }
    }

    /// The entry for `revision`, if a pin asks for one. That is this entry, unless installing it
    /// here would change the version for other users of the same line.
    pub(super) fn at(self, revision: Option<&str>) -> Self {
        let Some(revision) = revision else { return self };
        let mut dir = self.dir.clone().into_os_string();
        dir.push(format!("-{}", digest(&[revision.as_bytes()])));
        let separate = Self { dir: dir.into() };
        match self.revision() {
            Some(current) if current == revision => self,
            None if separate.revision().is_none() => self,
            _ => separate,
        }
    }

    /// The current installation for `platform`, if there is one and it is whole.
    pub(super) fn open(&self, platform: &str) -> Option<OpenInstall> {
        self.open_record(load(&self.current_path(platform))?)
    }

    /// Any whole installation for `platform` of the tree with this hash.
    pub(super) fn open_tree(&self, platform: &str, tree: &str) -> Option<OpenInstall> {
        let fits =
            |it: &Record| it.platform == platform && it.installed.tree.as_deref() == Some(tree);
        self.records().into_iter().filter(fits).find_map(|record| self.open_record(record))
    }

    fn open_record(&self, Record { id, installed, platform, .. }: Record) -> Option<OpenInstall> {
        let hold =
            File::open(self.use_path(&id)).ok().filter(|hold| hold.try_lock_shared().is_ok())?;
        let dir = self.dir.join(id);
        let (program, python) =
            (dir.join(&installed.program), dir.join(&installed.bin).join("python"));
        // A venv is broken once its interpreter is gone. A container's links cannot be checked
        // here.
        let orphaned = platform == NATIVE && python.is_symlink() && !python.exists();
        let runs =
            installed.program.components().count() == 1 || program.symlink_metadata().is_ok();
        let _only_for_pruning = hold.set_modified(SystemTime::now());
        let is_dir = dir.symlink_metadata().is_ok_and(|status| status.is_dir());
        (is_dir && runs && !orphaned).then_some(OpenInstall { dir, installed, hold })
    }

    /// The version that this line has on any platform, which it keeps until it is upgraded.
    pub(super) fn revision(&self) -> Option<String> {
        self.records().into_iter().find(Record::is_current).map(|record| record.installed.revision)
    }

    pub(super) fn records(&self) -> Vec<Record> {
        files::entries(&self.dir)
            .into_iter()
            .filter(|path| is_record(path))
            .filter_map(|path| load(&path))
            .collect()
    }

    pub(super) fn last_used(&self, record: &Record) -> Option<SystemTime> {
        self.use_path(&record.id).metadata().and_then(|status| status.modified()).ok()
    }

    /// Waits for any other install of this line.
    pub(super) async fn lock(&self) -> io::Result<Locked<'_>> {
        loop {
            match self.try_lock()? {
                Some(locked) => return Ok(locked),
                None => progress::update("waiting for another install of the same package"),
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub(super) fn try_lock(&self) -> io::Result<Option<Locked<'_>>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        let lock = File::options().append(true).create(true).open(self.dir.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Locked { entry: self, _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn record_path(&self, record: &Record) -> PathBuf {
        match record.is_current() {
            true => self.current_path(&record.platform),
            false => self.dir.join(format!("{}.json", record.id)),
        }
    }

    fn current_path(&self, platform: &str) -> PathBuf {
        self.dir.join(format!("{}.json", digest(&[platform.as_bytes()])))
    }

    fn use_path(&self, id: &str) -> PathBuf {
        self.dir.join(format!("{id}.use"))
    }
}

/// The platform key of this machine.
pub(crate) const NATIVE: &str = "native";

/// The tree of the installation in `dir`, if that was recorded.
pub fn tree_of(dir: &Path) -> Option<PinnedTree> {
    PinnedTree::parse(&files::text(&dir.with_extension("tree"))?)
}

/// Removes the candidate in `dir` now, unless it is in use. The line's next install would too.
pub fn discard(dir: &Path) -> io::Result<()> {
    Entry { dir: dir.parent().unwrap_or(dir).to_owned() }.try_lock().map(drop)
}

fn is_record(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "json")
}

fn load(path: &Path) -> Option<Record> {
    serde_json::from_slice::<Record>(&untrusted::bytes(path)?).ok().filter(|record| {
        (1..=Role::Candidate as u32).contains(&record.format)
            && is_id(&record.id)
            && is_inside(&record.installed)
    })
}

fn is_id(text: &str) -> bool {
    text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether its paths stay in the installation.
fn is_inside(Installed { program, bin, .. }: &Installed) -> bool {
    let mut parts = program.components().chain(bin.components());
    program.file_name().is_some() && parts.all(|part| matches!(part, Component::Normal(_)))
}

/// The exclusive lock on an entry. Dropping it removes the installations that no record names.
pub(super) struct Locked<'a> {
    entry: &'a Entry,
    _lock: File,
}

/// An installation that no record names yet.
pub(super) struct PendingInstall<'a> {
    pub(super) dir: PathBuf,
    pub(super) scratch: PathBuf,
    id: String,
    locked: Locked<'a>,
}

impl<'a> Locked<'a> {
    pub(super) fn begin(self) -> io::Result<PendingInstall<'a>> {
        self.remove_stale();
        let random = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
        let id = format!("{random:08x}");
        let dir = self.entry.dir.join(&id);
        fs::create_dir(&dir)?;
        Ok(PendingInstall { scratch: dir.with_extension("scratch"), dir, id, locked: self })
    }

    /// Drops a record, unless a server is running from it. Returns whether it did.
    pub(super) fn remove_record(&self, record: &Record) -> io::Result<bool> {
        let Some(_unused) = self.lock_unused(&record.id) else { return Ok(false) };
        fs::remove_file(self.entry.record_path(record)).map(|()| true)
    }

    /// Gives the installation in `dir` another role, unless it is current.
    pub(super) fn promote(&self, dir: &Path, role: Role) -> io::Result<()> {
        let path = dir.with_extension("json");
        let Some(record) = load(&path).filter(|it| it.format != role as u32) else { return Ok(()) };
        self.write(&Record { format: role as u32, ..record })?;
        if role == Role::Current { fs::remove_file(path) } else { Ok(()) }
    }

    fn write(&self, record: &Record) -> io::Result<()> {
        let staged = AtomicFile::beside(&self.entry.record_path(record), 0o600)?;
        staged.holding(serde_json::to_vec_pretty(record)?)?.commit()?;
        // Other platforms follow an upgrade at their next use.
        let mut outdated = self.entry.records();
        outdated.retain(|other| {
            record.is_current()
                && other.is_current()
                && other.installed.revision != record.installed.revision
        });
        outdated.iter().try_for_each(|other| fs::remove_file(self.entry.record_path(other)))
    }

    /// Locks an installation so that no server starts from it. `None` if one is running from it.
    fn lock_unused(&self, id: &str) -> Option<Option<File>> {
        match File::open(self.entry.use_path(id)) {
            Ok(file) => file.try_lock().is_ok().then_some(Some(file)),
            Err(error) => (error.kind() == io::ErrorKind::NotFound).then_some(None),
        }
    }

    fn remove_stale(&self) {
        for record in self.entry.records().iter().filter(|it| it.format == Role::Candidate as u32) {
            let _tried_again_next_time = self.remove_record(record);
        }
        let listed = fs::read_dir(&self.entry.dir)
            .and_then(|all| all.map(|found| Ok(found?.path())).collect::<io::Result<Vec<_>>>());
        let (records, rest): (Vec<_>, Vec<_>) =
            listed.into_iter().flatten().partition(|path| is_record(path));
        // A record that cannot be read, or is of a newer format, may name any installation.
        let current: Option<Vec<String>> =
            records.iter().map(|path| Some(load(path)?.id)).collect();
        for path in rest.into_iter().filter(|path| !path.ends_with("lock")) {
            let id = path.file_stem().unwrap_or_default().to_string_lossy();
            let is_scratch = path.extension().is_some_and(|ending| ending == "scratch");
            let is_stale = current.as_ref().is_some_and(|ids| ids.iter().all(|named| *named != id));
            let lock_unused = if is_stale { self.lock_unused(&id) } else { None };
            if (is_scratch || lock_unused.is_some())
                && let Err(error) = remove(&path)
            {
                tracing::warn!("{} could not be removed: {error}", path.display());
            }
        }
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.remove_stale();
    }
}

impl PendingInstall<'_> {
    /// Records this installation of `tree` for `platform`, and opens it.
    pub(super) async fn commit(
        self,
        recipe: &Recipe,
        platform: &str,
        installed: Installed,
        tree: &PinnedTree,
        role: Role,
    ) -> io::Result<Option<OpenInstall>> {
        let entry = self.locked.entry;
        if !is_inside(&installed) {
            return Err(io::Error::other("the package's command lies outside it"));
        }
        remove(&self.scratch)?;
        File::create(entry.use_path(&self.id))?;
        fs::write(self.dir.with_extension("tree"), tree.to_string())?;
        let record = Record {
            format: role as u32,
            ecosystem: recipe.ecosystem,
            name: recipe.name.clone(),
            platform: platform.into(),
            id: self.id.clone(),
            installed,
        };
        // The files must reach the disk before the record that names them.
        let dir = File::open(&self.dir)?;
        tokio::task::spawn_blocking(move || flush(&dir)).await??;
        self.locked.write(&record)?;
        Ok(entry.open_record(record))
    }
}

fn flush(_dir: &File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(_dir)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    Ok(())
}
