//! Building the root from nothing, and switching to it.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use mecha_rules::rules::system::{DEVICES, PROC_HIDDEN, PROC_HIDDEN_FROM_ROOT};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountAttrFlags, UnmountFlags};

use super::mount::{self, NO_SUID, READ_ONLY, copy_from_host};
use super::restrict::{self, Restricted};
use crate::context::{Call, During, SysError, SysResult};
use crate::{Enforced, Entry, Op, Restriction, SetupError, Step};

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// For each entry, a copy of its source if one was taken early.
pub(super) type Sources = Vec<Option<OwnedFd>>;

/// Copies the sources while this process is still root, since the user that it becomes may not get
/// through root's directories. A copy that fails is tried again later, which reports the error.
pub(super) fn copy_sources(entries: &[Entry]) -> Sources {
    let copy = |entry: &Entry| match &entry.op {
        Op::Bind { source, writable } => copy_from_host(source.as_ref(), *writable).ok(),
        Op::Overlay { source } => copy_from_host(source.as_ref(), false).ok(),
        _ => None,
    };
    entries.iter().map(copy).collect()
}

/// Builds the root and moves this mount namespace's processes into it. The host's tree is gone after.
pub(super) fn enter(
    entries: &[Entry],
    sources: Sources,
    host_root: bool,
) -> Result<Enforced, SetupError> {
    let mut root = Root::new(host_root).during(Step::Root)?;
    let mut sources = sources.into_iter();
    for (index, entry) in entries.iter().enumerate() {
        let step = if matches!(entry.op, Op::Restrict(_)) { Step::Restrict } else { Step::Mount };
        root.add(index, entry, sources.next().flatten()).during_on(step, entry.path())?;
    }
    root.switch().during(Step::Root)
}

struct Root {
    top: OwnedFd,
    /// The devices of the file systems made here. Mount points are created on these alone, so
    /// that no placeholder is ever left in a directory of the user's.
    own_devices: Vec<u64>,
    /// What covers each hidden directory. It stays writable until all mount points are made.
    hidden_dirs: Vec<OwnedFd>,
    /// The directory that the last entry was made in, where the next one usually belongs too.
    /// A mount that might cover it replaces or clears this.
    last: Option<(OsString, OwnedFd)>,
    host_root: bool,
    enforced: Enforced,
}

impl Root {
    fn new(host_root: bool) -> SysResult<Self> {
        let top = mount::tmpfs("0755")?;
        // Stacked on `/`, it is part of this namespace, yet absolute paths still lead to the host's.
        mount::attach(&top, mount::open_root()?)?;
        let (own_devices, hidden_dirs) = (vec![device(&top)?], Vec::new());
        let enforced = Enforced::default();
        let mut root = Self { top, own_devices, hidden_dirs, last: None, host_root, enforced };
        root.file(restrict::EMPTY_FILE.as_ref(), &[])?;
        let (parent, name) = root.own_parent(restrict::PRIVATE_DIR.as_ref())?;
        rustix::fs::mkdirat(parent, name, Mode::empty()).call("mkdirat")?;
        Ok(root)
    }

    fn add(&mut self, index: usize, entry: &Entry, early_copy: Option<OwnedFd>) -> SysResult {
        let path = entry.path();
        let copy = |source: &OsString, writable| {
            early_copy.map_or_else(|| copy_from_host(source.as_ref(), writable), Ok)
        };
        match &entry.op {
            Op::Bind { source, writable } => self.mount(copy(source, *writable)?, path),
            Op::Overlay { source } => self.overlay(copy(source, false)?, path),
            Op::Restrict(restriction) => self.restrict(Restricted { path, restriction, index }),
            Op::Tmpfs => self.tmpfs(path),
            Op::Symlink(target) => self.link(path, target.as_ref()),
            Op::File(content) => self.file(path, content),
            Op::Proc => self.proc(path),
            Op::Devices => self.devices(path),
        }
    }

    fn restrict(&mut self, path: Restricted<'_>) -> SysResult {
        match path.restriction {
            Restriction::Immovable => _ = self.make(&path.private_path(), FileType::Directory)?,
            Restriction::Masked(content) => self.file(&path.private_path(), content)?,
            Restriction::ReadOnly | Restriction::Hidden => {}
        }
        self.last = None;
        if let Some(empty) = path.apply(&self.top)? {
            self.own_devices.push(device(&empty)?);
            self.hidden_dirs.push(empty);
        }
        Ok(())
    }

    fn tmpfs(&mut self, path: &Path) -> SysResult {
        let tmpfs = mount::tmpfs("1777")?;
        self.own_devices.push(device(&tmpfs)?);
        self.mount(tmpfs, path)
    }

    /// The layers are mounted at `path` too, where the overlay covers them.
    fn overlay(&mut self, lower: OwnedFd, path: &Path) -> SysResult {
        if mount::file_type(&lower)? != FileType::Directory {
            return self.mount(lower, path);
        }
        let layers = mount::tmpfs("0700")?;
        self.mount(&layers, path)?;
        mount::overlay(lower, &layers)
    }

    /// Read-only as a whole, since under a root caller the mapped user could write to `sys`.
    fn proc(&mut self, path: &Path) -> SysResult {
        let attributes = READ_ONLY | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        // The kernel wants the same access-time rule as the host's `/proc` has.
        let rules = [MountAttrFlags::MOUNT_ATTR_RELATIME, MountAttrFlags::MOUNT_ATTR_NOATIME];
        for rule in rules {
            match mount::create("proc", &[], attributes | rule) {
                // A container hides parts of its `/proc`, so the kernel refuses a new one there.
                Err(SysError { errno: Errno::PERM, .. }) => continue,
                proc => self.mount(proc?, path)?,
            }
            self.enforced.proc = true;
            let from_root = if self.host_root { PROC_HIDDEN_FROM_ROOT } else { &[] };
            return PROC_HIDDEN.iter().chain(from_root).try_for_each(|name| {
                let (path, restriction) = (&path.join(name), &Restriction::Hidden);
                self.restrict(Restricted { path, restriction, index: 0 })
            });
        }
        Ok(())
    }

    fn devices(&mut self, path: &Path) -> SysResult {
        for name in DEVICES {
            // A read-only mount still lets a device be written to, and stops root's `chmod`.
            match copy_from_host(&Path::new("/dev").join(name), false) {
                Err(SysError { errno: Errno::NOENT, .. }) => {}
                device => self.mount(device?, &path.join(name))?,
            }
        }
        for (name, target) in DEVICE_LINKS {
            self.link(&path.join(name), target.as_ref())?;
        }
        let terminals =
            mount::create("devpts", &[("ptmxmode", "0666"), ("mode", "0620")], NO_SUID)?;
        self.mount(terminals, &path.join("pts"))
    }

    /// Mounts `tree` on `path`, which is made if it is missing.
    fn mount(&mut self, tree: impl AsFd, path: &Path) -> SysResult {
        match self.make(path, mount::file_type(&tree)?) {
            Ok((parent, name)) => mount::attach_at(tree, parent, name),
            // It exists already, or it lies in a bind mount, where nothing may be created.
            Err(SysError { errno: Errno::EXIST | Errno::NOENT, .. }) => {
                mount::attach(tree, mount::open_in(&self.top, path)?)
            }
            Err(failed) => Err(failed),
        }
    }

    fn link(&mut self, path: &Path, target: &Path) -> SysResult {
        let (parent, name) = self.own_parent(path)?;
        rustix::fs::symlinkat(target, parent, name).call("symlinkat")
    }

    fn file(&mut self, path: &Path, content: &[u8]) -> SysResult {
        let (parent, name) = self.own_parent(path)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from(if content.starts_with(b"#!") { 0o755 } else { 0o644 });
        let file = rustix::fs::openat(parent, name, flags, mode).call("openat")?;
        std::fs::File::from(file).write_all(content).call("write")
    }

    /// Makes a directory, or else an empty file, and returns where it lies.
    fn make<'p>(
        &mut self,
        path: &'p Path,
        kind: FileType,
    ) -> SysResult<(BorrowedFd<'_>, &'p Path)> {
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
    /// and reads as missing unless it is on a file system made here.
    fn own_parent<'p>(&mut self, path: &'p Path) -> SysResult<(BorrowedFd<'_>, &'p Path)> {
        let (parent, name) =
            path.parent().zip(path.file_name()).ok_or(Errno::INVAL).call("openat2")?;
        let last = match self.last.take().filter(|(dir, _)| dir == parent.as_os_str()) {
            Some(last) => last,
            None => (parent.into(), self.own_directory(parent)?),
        };
        let (_, handle) = &*self.last.insert(last);
        Ok((handle.as_fd(), name.as_ref()))
    }

    fn own_directory(&mut self, path: &Path) -> SysResult<OwnedFd> {
        let handle = match mount::open_in(&self.top, path) {
            Err(SysError { errno: Errno::NOENT, .. }) => {
                self.make(path, FileType::Directory)?;
                mount::open_in(&self.top, path)?
            }
            found => found?,
        };
        let is_own = self.own_devices.contains(&device(&handle)?);
        is_own.then_some(handle).ok_or(Errno::NOENT).call("openat2")
    }

    fn switch(self) -> SysResult<Enforced> {
        self.hidden_dirs.iter().chain([&self.top]).try_for_each(mount::make_read_only)?;
        rustix::process::fchdir(&self.top).call("fchdir")?;
        // This leaves the old root stacked on the new one, from where it is detached.
        rustix::process::pivot_root(".", ".").call("pivot_root")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH).call("umount2")?;
        Ok(self.enforced)
    }
}

fn device(handle: &OwnedFd) -> SysResult<u64> {
    Ok(rustix::fs::fstat(handle).call("fstat")?.st_dev)
}
