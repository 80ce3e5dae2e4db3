//! Creating, removing, linking and renaming a directory's entries.
//!
//! Each acts on a directory's descriptor and one name in it, which the kernel does not follow.

use std::ffi::CString;

use mecha_rules::{Change, Permit};
use rustix::fs::{AtFlags, FileType, RenameFlags};
use rustix::io::Errno;

use super::check::Creation;
use super::request::{At, File, New};
use super::resolve::{DirEntry, Handle};
use super::{Result, Supervisor, errno, sys};

impl Supervisor {
    pub(super) fn create(&mut self, at: &At, new: &New) -> Result {
        let entry = self.entry_at(at)?;
        if matches!(new, New::Directory(_)) && self.create_cache(&entry)? {
            return Ok(());
        }
        let change = if matches!(new, New::Symlink(_)) { Change::Replace } else { Change::Write };
        let _creation = self.check_vacant(&entry, change)?;
        let (parent, name) = (&entry.directory.fd, &entry.name);
        self.caller.adopt_umask()?;
        match new {
            New::Directory(mode) => rustix::fs::mkdirat(parent, name, *mode),
            New::Symlink(target) => rustix::fs::symlinkat(target, parent, name),
            New::Node(kind, mode, device) => {
                rustix::fs::mknodat(parent, name, *kind, *mode, *device)
            }
        }
    }

    /// Checks an entry that must not exist yet. `EEXIST` comes first, since `mkdir -p` relies on it.
    fn check_vacant(&mut self, entry: &DirEntry, change: Change) -> Result<Creation> {
        match (&entry.path, self.existing(entry)?) {
            (Some(path), None) => self.check_new(entry, path, change),
            _ => Err(Errno::EXIST),
        }
    }

    pub(super) fn remove(&mut self, at: &At, flags: AtFlags) -> Result {
        let entry = self.entry_at(at)?;
        if entry.path.is_some() {
            let file = self.existing(&entry)?.ok_or(Errno::NOENT)?;
            self.check_entry(&entry, file, Change::Remove)?;
        }
        rustix::fs::unlinkat(&entry.directory.fd, &entry.name, flags)
    }

    /// Checks the entry's path, not the file's: by now the name may belong to another file.
    fn check_entry(&mut self, entry: &DirEntry, file: Handle, change: Change) -> Result<Permit> {
        let path = entry.path.clone().ok_or(Errno::BUSY)?;
        self.check_file(&Handle { path, ..file }, change)
    }

    pub(super) fn link(&mut self, from: &File, to: &At) -> Result {
        let (file, to) = (self.file(from)?, self.entry_at(to)?);
        let creation = self.check_vacant(&to, Change::Replace)?;
        // A write to one name would reach the other, under other rules.
        if file.mount_id() != to.directory.mount_id()
            || self.check_file(&file, Change::Write)? != creation.permit
        {
            return Err(Errno::XDEV);
        }
        let (own, follow) = (&self.own_fds, AtFlags::SYMLINK_FOLLOW);
        rustix::fs::linkat(own, file.number(), &to.directory.fd, &to.name, follow)
    }

    pub(super) fn rename(&mut self, from: &At, to: &At, flags: RenameFlags) -> Result {
        let (from, to) = (self.entry_at(from)?, self.entry_at(to)?);
        if from.directory.mount_id() != to.directory.mount_id() {
            return Err(Errno::XDEV);
        }
        let mut _creation = None;
        if let (Some(_), Some(path)) = (&from.path, &to.path) {
            let file = self.existing(&from)?.ok_or(Errno::NOENT)?;
            let (is_directory, exchanges) =
                (file.kind() == FileType::Directory, flags.contains(RenameFlags::EXCHANGE));
            let source = self.check_entry(&from, file, Change::Move)?;
            let target = _creation.insert(self.check_new(&to, path, Change::Replace)?);
            if let Some(replaced) = self.existing(&to)? {
                let change = if exchanges { Change::Move } else { Change::Replace };
                self.check_entry(&to, replaced, change)?;
            }
            // Between a directory with rules on names, such as the workspace, and one without, such
            // as `/tmp`, only a file can be moved, and only outward. After `EXDEV`, `mv` copies the
            // files one by one, and each is checked.
            if source != target.permit && (source == Permit::Open || is_directory || exchanges) {
                return Err(Errno::XDEV);
            }
        }
        rustix::fs::renameat_with(&from.directory.fd, &from.name, &to.directory.fd, &to.name, flags)
    }

    /// A socket's family cannot be seen from a filter, so every `bind` is made here.
    pub(super) fn bind(&mut self, socket: i32, address: &[u8]) -> Result {
        let socket = self.file(&File::Descriptor(socket.max(-1)))?.fd;
        let family = (libc::AF_UNIX as libc::sa_family_t).to_ne_bytes();
        let rest = address.strip_prefix(&family).unwrap_or_default();
        let path = rest.split(|byte| *byte == 0).next().unwrap_or_default();
        if path.is_empty() {
            return sys::bind(&socket, address).map_err(errno);
        }
        let at = At(libc::AT_FDCWD, CString::new(path).map_err(|_| Errno::INVAL)?);
        let entry = self.entry_at(&at)?;
        let creation = match self.check_vacant(&entry, Change::Write) {
            Err(Errno::EXIST) => return Err(Errno::ADDRINUSE),
            creation => creation?,
        };
        self.caller.adopt_umask()?;
        // There is no `bindat`, and programs read the address back. So a path without links in `/tmp`,
        // which no other server can change, is used as written. Otherwise the name alone is.
        let as_written = entry.directory.mount_id()
            == self.resolve(None, b"/tmp", false)?.mount_id()
            && entry.path.as_ref().is_some_and(|real| real.as_os_str().as_encoded_bytes() == path)
            && creation.permit == Permit::Open;
        rustix::process::fchdir(&entry.directory.fd)?;
        let by_name = [&family, entry.name.as_encoded_bytes()].concat();
        let result = sys::bind(&socket, if as_written { address } else { &by_name });
        rustix::process::fchdir(&self.root)?;
        result.map_err(errno)
    }
}
