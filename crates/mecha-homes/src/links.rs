//! The links that lead from a private home to granted paths, such as `~/.aws`.
//!
//! A link grants nothing, and what it leads to keeps its own rules. Each has a record beside the home,
//! out of the server's reach, which also keeps what the home had at that name. A launch locks the
//! records of its links, and takes back every link whose record nobody has locked.
//!
//! The server may be changing its home meanwhile, so that is reached by descriptor, following no link.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mecha_config::User;
use mecha_env::inert_line;
use mecha_state::walk::Link;
use mecha_state::{digest, file_lock, remove};
use rustix::fs::{AtFlags, CWD, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use crate::PrivateHome;

const RECORDS: &str = "links/v1";
/// In a record: the link's path in the home, and what was there before.
const NAME: &str = "name";
const EARLIER: &str = "earlier";

impl PrivateHome {
    /// Gives the home these links, whose paths are relative to it, and takes earlier ones back. Keep
    /// the result while the server runs. A link that cannot be made gets a warning.
    pub fn link(&self, links: &[Link], users_home: &Path) -> io::Result<Vec<File>> {
        let home = Home { dir: self.dir(), owner: self.host_user };
        let records = home.dir.join(RECORDS);
        if !records.exists() {
            if links.is_empty() {
                return Ok(Vec::new());
            }
            fs::create_dir_all(&records)?;
        }
        let lock = File::open(&records)?;
        file_lock::lock(&lock, file_lock::TIMEOUT)?;
        home.take_back(|name, record| {
            links.iter().all(|link| link.path != name)
                && File::open(record).is_ok_and(|record| record.try_lock().is_ok())
        });
        let add = |link| home.add(link, users_home).inspect_err(|e| warn(&link.path, "made", e));
        Ok(links.iter().flat_map(add).collect())
    }
}

/// Takes back all links of the home in `dir`.
pub(super) fn take_back(dir: &Path) {
    Home { dir: dir.to_owned(), owner: None }.take_back(|_, _| true);
}

/// Whether the home in `dir` has a link at `name`, in the place of nothing.
pub(super) fn replaces_nothing(dir: &Path, name: &Path) -> bool {
    let record = record(dir, name);
    record.exists() && record.join(EARLIER).symlink_metadata().is_err()
}

fn record(dir: &Path, name: &Path) -> PathBuf {
    dir.join(RECORDS).join(digest(&[name.as_os_str().as_bytes()]))
}

fn warn(name: &Path, what: &str, error: &io::Error) {
    tracing::warn!("the link {name:?} in its private home could not be {what}: {error}");
}

struct Home {
    /// The directory that holds `home`.
    dir: PathBuf,
    owner: Option<User>,
}

impl Home {
    /// Returns the link's record, locked.
    fn add(&self, link: &Link, users_home: &Path) -> io::Result<File> {
        let (parent, name) = self.descend(&link.path)?;
        // Where something is in the way of a parent, that becomes the link.
        let target = if name == link.path { link.target.clone() } else { users_home.join(name) };
        let (record, last) = (record(&self.dir, name), name.file_name().unwrap_or_default());
        let is_known = record.join(NAME).exists();
        if !is_known {
            fs::create_dir_all(&record)?;
            fs::write(record.join(NAME), name.as_os_str().as_bytes())?;
        }
        let lock = File::open(&record)?;
        lock.lock_shared()?;
        match rustix::fs::readlinkat(&parent, last, Vec::new()) {
            Ok(now) if is_known && now.as_bytes() == target.as_os_str().as_bytes() => {
                return Ok(lock);
            }
            Ok(_) if is_known => rustix::fs::unlinkat(&parent, last, AtFlags::empty())?,
            Err(Errno::NOENT) => {}
            _ if rustix::fs::unlinkat(&parent, last, AtFlags::REMOVEDIR).is_ok() => {}
            _ => {
                let earlier = record.join(EARLIER);
                let aside = if exists(&earlier) { self.spare_name() } else { earlier };
                rustix::fs::renameat(&parent, last, CWD, &aside)?;
                say_where(name, "gives way to a grant", &aside);
            }
        }
        rustix::fs::symlinkat(target, &parent, last)?;
        Ok(lock)
    }

    fn take_back(&self, is_unused: impl Fn(&Path, &Path) -> bool) {
        let named = |entry: fs::DirEntry| {
            let name = fs::read(entry.path().join(NAME)).ok().filter(|name| !name.is_empty())?;
            Some((PathBuf::from(OsStr::from_bytes(&name)), entry.path()))
        };
        let records = fs::read_dir(self.dir.join(RECORDS)).into_iter().flatten().flatten();
        let mut records: Vec<_> = records.filter_map(named).collect();
        // Parents first: what one has set aside may hold another link.
        records.sort();
        for (name, record) in records.iter().filter(|(name, record)| is_unused(name, record)) {
            if let Err(error) = self.restore(name, record) {
                warn(name, "taken back", &error);
            }
        }
    }

    fn restore(&self, name: &Path, record: &Path) -> io::Result<()> {
        let (parent, reached) = self.descend(name)?;
        if reached != name {
            return Ok(());
        }
        let (earlier, last) = (record.join(EARLIER), name.file_name().unwrap_or_default());
        let now = rustix::fs::readlinkat(&parent, last, Vec::new());
        if now.is_ok() {
            rustix::fs::unlinkat(&parent, last, AtFlags::empty())?;
        }
        match now {
            _ if !exists(&earlier) => {}
            Ok(_) | Err(Errno::NOENT) => rustix::fs::renameat(CWD, &earlier, &parent, last)?,
            Err(_) => {
                let aside = self.spare_name();
                fs::rename(earlier, &aside)?;
                say_where(name, "has been written anew", &aside);
            }
        }
        remove(record)
    }

    /// Opens the parents of `name`, and makes those that are missing. Returns the last one, with
    /// `name`, or else with the part of it that is no directory.
    fn descend<'n>(&self, name: &'n Path) -> io::Result<(OwnedFd, &'n Path)> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut dir = rustix::fs::open(self.dir.join("home"), flags, Mode::empty())?;
        let parents: Vec<_> = name.ancestors().skip(1).collect();
        for (path, part) in parents.iter().rev().filter_map(|it| Some((*it, it.file_name()?))) {
            let is_new = rustix::fs::mkdirat(&dir, part, Mode::RWXU).is_ok();
            dir = match rustix::fs::openat(&dir, part, flags, Mode::empty()) {
                Err(Errno::NOTDIR | Errno::LOOP) => return Ok((dir, path)),
                opened => opened?,
            };
            // As for the home itself: only root can give a directory away.
            if let Some(User { uid, gid }) = self.owner.filter(|_| is_new) {
                rustix::fs::fchown(&dir, Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)))
                    .or_else(|_| rustix::fs::fchmod(&dir, Mode::from(0o777)))?;
            }
        }
        Ok((dir, name))
    }

    fn spare_name(&self) -> PathBuf {
        let mut names = (1u64..).map(|number| self.dir.join(format!("home/set-aside-{number}")));
        names.find(|name| !exists(name)).unwrap_or_default()
    }
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn say_where(name: &Path, why: &str, aside: &Path) {
    let aside = inert_line(&aside.to_string_lossy());
    tracing::warn!("{name:?} in its private home {why}; what was there is kept in {aside}");
}
