//! Ordinary paths that a protected file refers to: the target of a link such as `.mcp.json ->
//! config/mcp.json`, and what a repository's config names as hooks.
//!
//! A directory is searched when the server first uses a path below it, and again after a second.
//! That delay gives a server nothing, since it could use the path freely before it was referred to.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use mecha_state::untrusted::{self, Follow};

use crate::content::MAX_BYTES;
use crate::rules::protected::DEPENDENCIES;
use crate::spelling::{Folded, Known};
use crate::{Cause, Denial, Policy, look, pattern};

const MAX_AGE: Duration = Duration::from_secs(1);
const MAX_REMEMBERED: usize = 4096;
/// As many as Linux follows.
const MAX_LINKS: usize = 40;
/// How far below a grant, or a protected directory, links are looked for.
const LEVELS: usize = 2;

#[derive(Default)]
pub(crate) struct References {
    pub(crate) protected: BTreeSet<Known>,
    /// Real paths, each with a protected or secret path that leads to it.
    aliases: BTreeSet<(Known, PathBuf)>,
    searched: HashMap<OsString, Instant>,
    searched_below: BTreeSet<OsString>,
}

impl References {
    /// Searches the directories above `path`, from the grant at `depth` on. The grant's upper levels
    /// are searched once too, for links that lead sideways.
    pub(crate) fn search(
        &mut self,
        path: &Folded<'_>,
        depth: usize,
        policy: &Policy,
    ) -> Result<(), Denial> {
        let grant = path.prefix(depth);
        if !self.searched_below.contains(grant.as_os_str()) {
            self.directory(grant, LEVELS, policy)?;
            self.searched_below.insert(grant.into());
        }
        let now = Instant::now();
        for dir in (depth..path.parts.len()).map(|depth| path.prefix(depth)) {
            if self.searched.get(dir.as_os_str()).is_none_or(|last| now - *last > MAX_AGE) {
                self.directory(dir, 0, policy)?;
                if self.searched.len() == MAX_REMEMBERED {
                    self.searched.clear();
                }
                self.searched.insert(dir.into(), now);
            }
        }
        Ok(())
    }

    /// The protected or secret paths by which `path` can be reached too.
    pub(crate) fn other_names(&self, path: &Folded<'_>) -> impl Iterator<Item = PathBuf> {
        let around = self.aliases.iter().filter(|(real, _)| real.holds(path, true));
        around.map(|(real, alias)| {
            alias.iter().chain(path.path.iter().skip(real.depth() + 1)).collect()
        })
    }

    fn directory(&mut self, dir: &Path, levels: usize, policy: &Policy) -> Result<(), Denial> {
        for (path, kind) in look::list(dir, is_directory_or_link)? {
            let parts = Folded::new(&path).parts;
            match pattern::reason(&parts) {
                // Their links lead to the project's own packages, which are source.
                Some(DEPENDENCIES) => _ = self.protect(&path, 0)?,
                Some(_) if path.ends_with(".git") && kind.is_dir() => {}
                Some(_) => _ = self.protect(&path, LEVELS)?,
                None if kind.is_symlink() && pattern::names_secret(&parts) => {
                    _ = self.protect(&path, 0)?
                }
                None if pattern::starts_pattern(&parts) => match kind.is_dir() {
                    true => self.directory(&path, levels.saturating_sub(1), policy)?,
                    false => _ = self.protect(&path, 0)?,
                },
                None if kind.is_dir() && levels > 0 => self.directory(&path, levels - 1, policy)?,
                None => {}
            }
        }
        if look::exists(&dir.join(".git"))? { self.repository(dir, policy) } else { Ok(()) }
    }

    fn repository(&mut self, work_tree: &Path, policy: &Policy) -> Result<(), Denial> {
        let Some(layout) = mecha_git::Layout::at(work_tree) else { return Ok(()) };
        let mut failure = None;
        let mut read =
            |path: &Path| read(path).unwrap_or_else(|denial| failure.replace(denial).and(None));
        let home = policy.home.as_deref().map(Path::new);
        let paths = mecha_git::paths_run(&layout, home, &policy.git_settings, &mut read)
            .map_err(|_| Denial::new(&layout.common.join("config"), Cause::Unreadable))?;
        failure.map_or(Ok(()), Err)?;
        for path in paths {
            let real = self.protect(&path, LEVELS)?;
            self.protected.insert(Known::new(real));
        }
        Ok(())
    }

    /// Protects the links on the way to `path` and in it, and what they lead to. Returns its real path.
    fn protect(&mut self, path: &Path, levels: usize) -> Result<PathBuf, Denial> {
        let (mut real, mut links) = (PathBuf::from("/"), Vec::new());
        follow(&mut real, path, &mut links)?;
        if !links.is_empty() {
            self.aliases.insert((Known::new(real.clone()), path.to_owned()));
            self.protected.extend(links.into_iter().chain([real.clone()]).map(Known::new));
        }
        if levels > 0 {
            for (inner, kind) in look::list(&real, is_directory_or_link)? {
                self.protect(&inner, if kind.is_dir() { levels - 1 } else { 0 })?;
            }
        }
        Ok(real)
    }
}

fn is_directory_or_link(kind: &FileType) -> bool {
    kind.is_dir() || kind.is_symlink()
}

/// Resolves `path` from `real` as far as it exists, and takes the rest as written.
fn follow(real: &mut PathBuf, path: &Path, links: &mut Vec<PathBuf>) -> Result<(), Denial> {
    for part in path.components() {
        match part {
            Component::ParentDir => _ = real.pop(),
            Component::CurDir => {}
            part => real.push(part),
        }
        if links.len() < MAX_LINKS
            && look::file_type(real)?.is_some_and(|kind| kind.is_symlink())
            && let Some(target) = look::found(real, fs::read_link(&real))?
        {
            links.push(real.clone());
            real.pop();
            follow(real, &target, links)?;
        }
    }
    Ok(())
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, Denial> {
    match untrusted::read(path, Follow::All, MAX_BYTES) {
        Err(not_regular) if not_regular.kind() == ErrorKind::InvalidInput => Ok(None),
        result => look::found(path, result),
    }
}
