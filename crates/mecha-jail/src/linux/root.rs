//! Building the root from nothing, and switching to it.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountAttrFlags, UnmountFlags};

use super::failure::{Call, During, Failed, Sys};
use super::guard::{self, Post};
use super::mount::{self, INERT, NO_SUID, READ_ONLY};
use super::overlay;
use crate::{Enforced, Entry, Op, Restriction, SetupError, Step};

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
/// What `/proc` tells of the host: the user's keys, and the variables that the kernel gave init.
const PROC_HIDDEN: [&str; 2] = ["keys", "cmdline"];
/// What it tells root alone, as the mapped user is under a root caller.
const PROC_HIDDEN_FROM_ROOT: [&str; 7] = [
    "kpagecgroup",
    "kpagecount",
    "kpageflags",
    "pagetypeinfo",
    "slabinfo",
    "timer_list",
    "vmallocinfo",
];

/// Copies of the binds' sources that were taken early, by entry.
#[derive(Default)]
pub(super) struct Sources(Vec<Option<OwnedFd>>);

impl Sources {
    /// Copies what it can now, since the user that root is about to become may not get through
    /// root's directories. The rest is tried again later, which reports the error.
    pub(super) fn take_early(entries: &[Entry]) -> Self {
        let copy = |entry: &Entry| match &entry.op {
            Op::Bind { source, writable } => copy_source(source.as_ref(), *writable).ok(),
            Op::Overlay { source } => copy_source(source.as_ref(), false).ok(),
            _ => None,
        };
        Self(entries.iter().map(copy).collect())
    }
}

fn copy_source(source: &Path, writable: bool) -> Sys<OwnedFd> {
    let mut attributes = if source.starts_with("/dev") { NO_SUID } else { INERT };
    attributes.set(READ_ONLY, !writable);
    mount::copy_of_host(source, attributes)
}

/// Builds the root and moves this mount namespace's processes into it. The host's tree is gone after.
pub(super) fn enter(
    entries: &[Entry],
    sources: Sources,
    host_root: bool,
) -> Result<Enforced, SetupError> {
    let mut root = Root::new(host_root).during(Step::Root)?;
    let mut sources = sources.0.into_iter();
    for (number, entry) in entries.iter().enumerate() {
        let step = if matches!(entry.op, Op::Restrict(_)) { Step::Restrict } else { Step::Mount };
        root.add(number, entry, sources.next().flatten()).during_on(step, entry.path())?;
    }
    root.switch().during(Step::Root)
}

struct Root {
    top: OwnedFd,
    /// The devices of the file systems made here. Mount points are created on these alone, so
    /// that no placeholder is ever left in a directory of the user's.
    ours: Vec<u64>,
    /// Stand-ins for hidden directories, which stay writable until all mount points are made.
    unsealed: Vec<OwnedFd>,
    /// The directory that the last entry was made in, where the next one usually belongs too.
    /// Whatever might cover it replaces it here.
    last: Option<(OsString, OwnedFd)>,
    host_root: bool,
    enforced: Enforced,
}

impl Root {
    fn new(host_root: bool) -> Sys<Self> {
        let top = mount::fresh("tmpfs", &[("mode", "0755")], INERT)?;
        // Stacked on `/`, it is part of this namespace, yet absolute paths still lead to the host's.
        let host =
            rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).call("open")?;
        mount::attach(&top, host)?;
        let ours = vec![device(&top)?];
        let enforced = Enforced::default();
        let mut root = Self { top, ours, unsealed: Vec::new(), last: None, host_root, enforced };
        root.file(guard::EMPTY_FILE.as_ref(), &[])?;
        let (parent, name) = root.own_parent(guard::PINS.as_ref())?;
        rustix::fs::mkdirat(parent, name, Mode::empty()).call("mkdirat")?;
        Ok(root)
    }

    fn add(&mut self, number: usize, entry: &Entry, source_copy: Option<OwnedFd>) -> Sys {
        let path = entry.path();
        match &entry.op {
            Op::Bind { source, writable } => self.mount(
                source_copy.map_or_else(|| copy_source(source.as_ref(), *writable), Ok)?,
                path,
            ),
            Op::Overlay { source } => self.overlay(
                source_copy.map_or_else(|| copy_source(source.as_ref(), false), Ok)?,
                path,
            ),
            Op::Restrict(guard) => self.guard(Post { path, guard, number }),
            Op::Tmpfs => self.scratch(path),
            Op::Symlink(target) => self.link(path, target.as_ref()),
            Op::File(content) => self.file(path, content),
            Op::Proc => self.proc(path),
            Op::Devices => self.devices(path),
        }
    }

    fn guard(&mut self, post: Post<'_>) -> Sys {
        match post.guard {
            Restriction::Immovable => _ = self.make(&post.pin_path(), FileType::Directory)?,
            Restriction::Masked(content) => self.file(&post.pin_path(), content)?,
            Restriction::ReadOnly | Restriction::Hidden => {}
        }
        self.last = None;
        if let Some(stand_in) = post.apply(self.top.as_fd())? {
            self.ours.push(device(&stand_in)?);
            self.unsealed.push(stand_in);
        }
        Ok(())
    }

    fn scratch(&mut self, path: &Path) -> Sys {
        let scratch = mount::fresh("tmpfs", &[("mode", "1777")], INERT)?;
        self.ours.push(device(&scratch)?);
        self.mount(scratch, path)
    }

    /// The layers are mounted at `path` too, where the overlay covers them.
    fn overlay(&mut self, lower: OwnedFd, path: &Path) -> Sys {
        if mount::file_type(&lower)? != FileType::Directory {
            return self.mount(lower, path);
        }
        let layers = mount::fresh("tmpfs", &[("mode", "0700")], INERT)?;
        self.mount(layers.try_clone().call("fcntl")?, path)?;
        mount::attach(overlay::over(lower, layers.as_fd())?, layers)
    }

    /// Read-only as a whole, since under a root caller the mapped user could write to `sys`.
    fn proc(&mut self, path: &Path) -> Sys {
        let attributes = INERT | READ_ONLY | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        // The kernel wants the same access-time rule as the host's `/proc` has.
        let rules = [MountAttrFlags::MOUNT_ATTR_RELATIME, MountAttrFlags::MOUNT_ATTR_NOATIME];
        for rule in rules {
            match mount::fresh("proc", &[], attributes | rule) {
                // Containers cover parts of theirs, and a fresh one would uncover them.
                Err(Failed { errno: Errno::PERM, .. }) => continue,
                proc => self.mount(proc?, path)?,
            }
            self.enforced.proc = true;
            let from_root = if self.host_root { &PROC_HIDDEN_FROM_ROOT[..] } else { &[] };
            return PROC_HIDDEN.iter().chain(from_root).try_for_each(|name| {
                self.guard(Post { path: &path.join(name), guard: &Restriction::Hidden, number: 0 })
            });
        }
        Ok(())
    }

    fn devices(&mut self, path: &Path) -> Sys {
        for name in DEVICES {
            // A read-only mount still lets a device be written to, and stops root's `chmod`.
            match copy_source(&Path::new("/dev").join(name), false) {
                Err(Failed { errno: Errno::NOENT, .. }) => {}
                device => self.mount(device?, &path.join(name))?,
            }
        }
        for (name, target) in DEVICE_LINKS {
            self.link(&path.join(name), target.as_ref())?;
        }
        let terminals = mount::fresh("devpts", &[("ptmxmode", "0666"), ("mode", "0620")], NO_SUID)?;
        self.mount(terminals, &path.join("pts"))
    }

    /// Mounts `tree` on `path`, which is made if it is missing.
    fn mount(&mut self, tree: OwnedFd, path: &Path) -> Sys {
        match self.make(path, mount::file_type(&tree)?) {
            Ok((parent, name)) => mount::attach_at(tree, parent, name),
            // It is there already, or only the host could have it.
            Err(Failed { errno: Errno::EXIST | Errno::NOENT, .. }) => {
                mount::attach(tree, mount::open_in(self.top.as_fd(), path)?)
            }
            Err(failed) => Err(failed),
        }
    }

    fn link(&mut self, path: &Path, target: &Path) -> Sys {
        let (parent, name) = self.own_parent(path)?;
        rustix::fs::symlinkat(target, parent, name).call("symlinkat")
    }

    fn file(&mut self, path: &Path, content: &[u8]) -> Sys {
        let (parent, name) = self.own_parent(path)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(parent, name, flags, Mode::from(0o644)).call("openat")?;
        std::fs::File::from(file).write_all(content).call("write")
    }

    /// Makes a directory, or else an empty file, and returns where it lies.
    fn make<'p>(&mut self, path: &'p Path, kind: FileType) -> Sys<(BorrowedFd<'_>, &'p Path)> {
        let (parent, name) = self.own_parent(path)?;
        if kind == FileType::Directory {
            rustix::fs::mkdirat(parent, name, Mode::from(0o755)).call("mkdirat")?;
        } else {
            let mode = Mode::from(0o644);
            rustix::fs::mknodat(parent, name, FileType::RegularFile, mode, 0).call("mknodat")?;
        }
        Ok((parent, name))
    }

    /// The directory that holds `path`, and the name in it. The directory is made if it is missing,
    /// and reads as missing unless it is on a file system of ours.
    fn own_parent<'p>(&mut self, path: &'p Path) -> Sys<(BorrowedFd<'_>, &'p Path)> {
        let (parent, name) =
            path.parent().zip(path.file_name()).ok_or(Errno::INVAL).call("openat2")?;
        let last = match self.last.take().filter(|(dir, _)| dir == parent.as_os_str()) {
            Some(last) => last,
            None => (parent.into(), self.own_directory(parent)?),
        };
        let (_, handle) = &*self.last.insert(last);
        Ok((handle.as_fd(), name.as_ref()))
    }

    fn own_directory(&mut self, path: &Path) -> Sys<OwnedFd> {
        let handle = match mount::open_in(self.top.as_fd(), path) {
            Err(Failed { errno: Errno::NOENT, .. }) => {
                self.make(path, FileType::Directory)?;
                mount::open_in(self.top.as_fd(), path)?
            }
            found => found?,
        };
        match self.ours.contains(&device(&handle)?) {
            true => Ok(handle),
            false => Err(Errno::NOENT).call("openat2"),
        }
    }

    fn switch(self) -> Sys<Enforced> {
        self.unsealed.iter().chain([&self.top]).try_for_each(mount::seal)?;
        rustix::process::fchdir(&self.top).call("fchdir")?;
        // This leaves the old root stacked on the new one, from where it is detached.
        rustix::process::pivot_root(".", ".").call("pivot_root")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH).call("umount2")?;
        Ok(self.enforced)
    }
}

fn device(handle: &OwnedFd) -> Sys<u64> {
    Ok(rustix::fs::fstat(handle).call("fstat")?.st_dev)
}
