//! Converts a plan's mounts to the engine's format.
//!
//! Each directory above a protected or secret path is a mount of its own, so that it cannot be
//! renamed. Renaming a file into or out of one fails with `EXDEV`, and `mv` then copies.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use mecha_sandbox::fallback::Covered;
use mecha_sandbox::{Mount, MountKind};
use mecha_state::{SandboxError, digest};
use serde_json::{Map, Value, json};

use crate::Result;

/// The bind mounts and the tmpfs mounts.
pub(super) fn of(
    mounts: &[Mount],
    scratch_options: &str,
    files: &Files,
    covered: &Covered,
) -> Result<(Vec<Value>, Map<String, Value>)> {
    let mut placed = Vec::new();
    for Mount { path, kind, .. } in mounts {
        // The engine would create a path that is missing, and follow a link. The watcher has those.
        let found = || covered.found(path).filter(|found| !found.is_symlink());
        let (source, writable) = match kind {
            MountKind::Bind { source, writable, .. } => (source.clone(), *writable),
            MountKind::Protected if found().is_some() => (path.clone(), false),
            MountKind::Pinned if found().is_some() => (path.clone(), true),
            MountKind::Generated(content) => (files.file(content)?, false),
            MountKind::Masked(content) if found().is_some() => (files.file(content)?, false),
            MountKind::Hidden => match found() {
                // Not a tmpfs, into which podman would copy what it covers.
                Some(found) if found.is_dir() => (files.directory(path, mounts)?, false),
                Some(_) => (files.file(&[])?, false),
                None => continue,
            },
            MountKind::Scratch | MountKind::Cache if !path.starts_with("/dev") => {
                placed.push((path.clone(), None));
                continue;
            }
            _ => continue,
        };
        placed.push((path.clone(), Some((source, writable))));
    }
    let repeated: Vec<_> =
        mounts.iter().flat_map(|mount| in_place_of_link(mount, &placed)).collect();
    let (mut binds, mut scratch) = (Vec::new(), Map::new());
    for (path, bind) in placed.iter().chain(&repeated) {
        match bind {
            Some((source, writable)) => binds.push(json!({ "Type": "bind", "Source": text(source)?, "Target": text(path)?, "ReadOnly": !writable })),
            None => _ = scratch.insert(text(path)?.into(), scratch_options.into()),
        }
    }
    Ok((binds, scratch))
}

/// A path inside, with the source of its bind and whether that is writable. A tmpfs has none.
type Placed = (PathBuf, Option<(PathBuf, bool)>);

/// No link can be added to an image's root. So what it leads to is mounted there too, with every
/// mount that protects or hides a part of it.
fn in_place_of_link(link: &Mount, placed: &[Placed]) -> Vec<Placed> {
    let MountKind::Link(target) = &link.kind else { return Vec::new() };
    let join = |dir: &Path, rest: &Path| dir.join(rest).components().collect::<PathBuf>();
    let top = placed.iter().rev().find_map(|(path, bind)| {
        let rest = target.strip_prefix(path).ok()?;
        let bind = bind.as_ref().map(|(source, writable)| (join(source, rest), *writable));
        Some((link.path.clone(), bind))
    });
    let below = placed.iter().filter(|(path, _)| path != target).filter_map(|(path, bind)| {
        Some((join(&link.path, path.strip_prefix(target).ok()?), bind.clone()))
    });
    top.into_iter().chain(below).collect()
}

pub(super) fn text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        SandboxError::policy(format!("{} is not UTF-8, which the engine needs", path.display()))
    })
}

/// Generated files. Each is named by a hash of its content, so a launch has nothing to clean up and
/// seldom anything to write.
pub(super) struct Files(PathBuf);

impl Files {
    pub(super) fn at(state: &Path) -> io::Result<Self> {
        let dir = state.join("files");
        DirBuilder::new().recursive(true).mode(0o700).create(&dir).map(|()| Self(dir))
    }

    pub(super) fn file(&self, content: &[u8]) -> Result<PathBuf> {
        let name = digest(&[b"file", content]);
        // It is not synced, so a power cut can have left its name without its content.
        if fs::read(self.0.join(&name)).is_ok_and(|present| present != content) {
            let _made_anew = fs::remove_file(self.0.join(&name));
        }
        self.ensure(name, |staged| {
            fs::write(staged, content)?;
            fs::set_permissions(staged, Permissions::from_mode(0o644))
        })
    }

    /// A directory to mount over `hidden`. It is empty but for the mount points of grants below it.
    fn directory(&self, hidden: &Path, mounts: &[Mount]) -> Result<PathBuf> {
        let binds = mounts.iter().filter(|mount| matches!(mount.kind, MountKind::Bind { .. }));
        let below: Vec<_> = binds
            .filter_map(|mount| Some((mount.path.strip_prefix(hidden).ok()?, mount.path.is_dir())))
            .collect();
        let mut key: Vec<&[u8]> = Vec::new();
        for (path, is_dir) in &below {
            key.extend([path.as_os_str().as_bytes(), if *is_dir { b"d" } else { b"f" }]);
        }
        self.ensure(digest(&key), |staged| {
            let make = |dir: &Path| {
                fs::create_dir_all(staged.join(dir))?;
                dir.ancestors().try_for_each(|dir| {
                    fs::set_permissions(staged.join(dir), Permissions::from_mode(0o755))
                })
            };
            make("".as_ref())?;
            below.iter().try_for_each(|(path, is_dir)| match (is_dir, path.parent()) {
                (false, Some(parent)) => {
                    make(parent).and_then(|()| fs::write(staged.join(path), ""))
                }
                _ => make(path),
            })
        })
    }

    fn ensure(&self, name: String, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<PathBuf> {
        let path = self.0.join(name);
        if path.exists() {
            return Ok(path);
        }
        let made = tempfile::tempdir_in(&self.0).and_then(|stage| {
            let staged = stage.path().join("new");
            make(&staged)?;
            // Never replacing one: the engine may be mounting it for another launch.
            if staged.is_dir() { fs::rename(staged, &path) } else { fs::hard_link(staged, &path) }
        });
        match made {
            Err(error) if !path.exists() => Err(SandboxError::confinement(format!(
                "{} cannot be written: {error}",
                path.display()
            ))),
            _ => Ok(path),
        }
    }
}
