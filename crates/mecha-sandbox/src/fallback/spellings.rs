//! File systems on which a mount covers a file under one spelling only, so that `.ENV` opens what
//! a mount on `.env` hides: FUSE and 9p where they ignore case, and macOS's as a container sees them.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::{Mount, MountKind, SandboxError};

const FUSE_AND_9P: [i128; 2] = [0x6573_5546, 0x0102_1997];

/// Whether `path` also answers to its name in the other case.
pub(super) fn ignores_case(path: &Path) -> bool {
    let inode = |path: &Path| path.symlink_metadata().ok().map(|status| status.ino());
    let name = path.file_name().unwrap_or_default();
    let others = [name.to_ascii_uppercase(), name.to_ascii_lowercase()];
    let other = others.into_iter().find(|other| other != name);
    other.and_then(|it| inode(&path.with_file_name(it))).is_some_and(|it| Some(it) == inode(path))
}

/// Whether another spelling gets past a mount on `path`. The kernel has one entry for a directory.
pub(super) fn bypasses_mount(path: &Path) -> bool {
    let is_listed = |it: rustix::fs::StatFs| FUSE_AND_9P.contains(&it.f_type.into());
    ignores_case(path)
        && path.is_file()
        && (cfg!(target_os = "macos") || rustix::fs::statfs(path).is_ok_and(is_listed))
}

/// A write to a protected file can be noticed afterwards, but a read of a hidden one cannot.
pub(super) fn refuse_readable(mounts: &[Mount]) -> Result<(), SandboxError> {
    let hides = |mount: &&Mount| matches!(mount.kind, MountKind::Hidden | MountKind::Masked(_));
    let paths = mounts.iter().filter(hides).map(|mount| &mount.path);
    let readable: Vec<_> = paths.filter(|path| bypasses_mount(path)).collect();
    if readable.is_empty() {
        return Ok(());
    }
    Err(SandboxError::confinement(format!(
        "it could read {readable:?} under another spelling, since that file system ignores case"
    ))
    .with_help(
        "move each file out of the grant or into a directory that you --hide, or let the server \
         read it with --ro FILE; a server that needs no files can have --no-workspace",
    ))
}
