//! A group of our own, and the sweeping of dead launchers' groups.
//!
//! A launcher holds a lock on its group's directory. The kernel drops the lock when the launcher
//! dies, so a group that can be locked has no owner, and the kernel removes none with a process in it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::refusal::{DELEGATE, Refusal};

const PREFIX: &str = "mecha-";
const DIGITS: usize = 16;
const ATTEMPTS: usize = 8;

#[derive(Debug)]
pub(super) struct Group {
    dir: PathBuf,
    _locked: File,
}

impl Group {
    /// Makes an empty group in `parent`, after removing those that dead launchers left there.
    pub(super) fn make(parent: &Path) -> Result<Self, Refusal> {
        sweep(parent);
        let make = || {
            // Until it is locked, another launcher's sweep can take it.
            for _ in 0..ATTEMPTS {
                let dir = parent.join(fresh_name()?);
                fs::create_dir(&dir)?;
                match Self::claim(&dir) {
                    Some(group) => return Ok(group),
                    None => _ = fs::remove_dir(&dir),
                }
            }
            Err(io::Error::other("it could not be locked"))
        };
        make().map_err(|error| Refusal::io("making a cgroup in", parent, &error))
    }

    fn claim(dir: &Path) -> Option<Self> {
        let file = File::open(dir).ok()?;
        (file.try_lock().is_ok() && dir.is_dir()).then(|| Self { dir: dir.into(), _locked: file })
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    /// Moves process `pid` in, and sees that it has arrived.
    pub(super) fn enter(&self, pid: u32) -> Result<(), Refusal> {
        let (members, pid) = (self.dir.join("cgroup.procs"), pid.to_string());
        write(&members, &pid)?;
        if read(&members)?.lines().any(|member| member == pid) {
            return Ok(());
        }
        Err(Refusal::new(format!("the helper did not enter {}", self.dir.display()), DELEGATE))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _swept_later = fs::remove_dir(&self.dir);
    }
}

/// A name that no other group or scope has.
pub(super) fn fresh_name() -> io::Result<String> {
    let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{PREFIX}{random:0DIGITS$x}"))
}

fn sweep(parent: &Path) {
    let ours = |name: &str| {
        name.strip_prefix(PREFIX)
            .is_some_and(|id| id.len() == DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(ours) {
            drop(Group::claim(&entry.path()));
        }
    }
}

/// The text of a file of the kernel's, trimmed.
pub(super) fn read(file: &Path) -> Result<String, Refusal> {
    let bytes = fs::read(file).map_err(|error| Refusal::io("reading", file, &error))?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// Writes to a file of the kernel's, and never creates one.
pub(super) fn write(file: &Path, value: &str) -> Result<(), Refusal> {
    let opened = File::options().write(true).truncate(true).open(file);
    opened
        .and_then(|mut opened| opened.write_all(value.as_bytes()))
        .map_err(|error| Refusal::io(&format!("writing {value:?} to"), file, &error))
}
