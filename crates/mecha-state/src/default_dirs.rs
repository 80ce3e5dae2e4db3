//! One store, whether or not a client passes `XDG_*` on to `mecha-run`.
//!
//! Where a variable moves one of mecha's directories, its default place holds a link to it.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Dirs, make_private_parent};

/// Each home, login and pin is at most this deep: `KIND/v1/ITEM`. It is moved whole or not at all.
const MAX_MERGE_DEPTH: usize = 3;

/// A venv holds its own path, so these are fetched again instead.
const UNMOVABLE: &str = "packages";

/// A directory that a variable moves, and to which its default place does not lead.
#[derive(Clone, Debug)]
pub struct MovedDir {
    /// Where it is without the variable.
    pub default: PathBuf,
    /// Where the variable puts it.
    pub named: PathBuf,
}

impl MovedDir {
    /// From the host's variables. A `mecha.toml` in the default place stays: its path keys homes.
    pub fn find<V: Into<PathBuf>>(variable: impl Fn(&str) -> Option<V>) -> Vec<Self> {
        let named = Dirs::find(&variable);
        let default = Dirs::find(|name| variable(name).filter(|_| name == "HOME"));
        let pairs = [
            (default.config.filter(|dir| !dir.exists()), named.config),
            (default.data, named.data),
            (default.state, named.state),
            (default.cache, named.cache),
        ];
        let real = |path: &Path| Some(crate::walk::Walk::of_future(path).ok()?.real);
        let moved = pairs.into_iter().filter_map(|(default, named)| default.zip(named));
        let moved = moved.filter(|(default, named)| real(default) != real(named));
        moved.map(|(default, named)| Self { default, named }).collect()
    }

    /// Whether the default place has a store of its own.
    pub fn is_split(&self) -> bool {
        self.default.exists()
    }

    /// Makes the link. It fails if the directory [is split](Self::is_split).
    pub fn link(&self) -> io::Result<()> {
        make_private_parent(&self.named.join("any"))?;
        make_private_parent(&self.default)?;
        if self.default.is_symlink() && !self.is_split() {
            fs::remove_file(&self.default)?;
        }
        symlink(&self.named, &self.default)
    }

    /// Moves what only the default place has, and makes the link. Nothing is replaced or removed:
    /// the rest is set aside, in the directory that is returned.
    pub fn merge(&self) -> io::Result<Option<PathBuf>> {
        if !self.is_split() {
            return self.link().map(|()| None);
        }
        let (from, to) = (self.default.canonicalize()?, crate::walk::Walk::of_future(&self.named)?);
        if to.real.starts_with(&from) || from.starts_with(&to.real) {
            return Err(io::Error::other("one of them is inside the other"));
        }
        move_missing(&self.default, &self.named, 1)?;
        if fs::remove_dir(&self.default).is_ok() {
            return self.link().map(|()| None);
        }
        let name = |number: u32| self.default.with_extension(format!("unmerged-{number}"));
        let aside = (1..u32::MAX).map(name).find(|path| path.symlink_metadata().is_err());
        let aside = aside.ok_or(io::ErrorKind::AlreadyExists)?;
        fs::rename(&self.default, &aside)?;
        self.link().map(|()| Some(aside))
    }
}

fn move_missing(from: &Path, to: &Path, depth: usize) -> io::Result<()> {
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if depth == 1 && entry.file_name() == UNMOVABLE {
            continue;
        }
        if target.symlink_metadata().is_err() {
            move_item(&source, &target)?;
        } else if depth < MAX_MERGE_DEPTH && entry.file_type()?.is_dir() && target.is_dir() {
            move_missing(&source, &target, depth + 1)?;
            let _stays_if_not_empty = fs::remove_dir(&source);
        }
    }
    Ok(())
}

/// Between file systems `mv` copies, and the copy gets its name only once it is whole.
fn move_item(source: &Path, target: &Path) -> io::Result<()> {
    make_private_parent(target)?;
    match fs::rename(source, target) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        renamed => return renamed,
    }
    let partial = target.with_extension("partial");
    if partial.symlink_metadata().is_ok() {
        return Err(io::Error::other(format!("{} is in the way", partial.display())));
    }
    let ended = Command::new("/bin/mv").args([source, &partial]).output()?;
    if !ended.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&ended.stderr).trim().to_owned()));
    }
    fs::rename(partial, target)
}
