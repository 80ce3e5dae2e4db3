//! File systems on which a mount covers a file under one spelling only, so that `.ENV` opens what
//! a mount on `.env` hides: FUSE, 9p and network shares that ignore case, and macOS's in a container.

use std::path::Path;

use crate::{Mount, MountKind, SandboxError};

/// Where the kernel has one entry for all spellings: ext4, F2FS, tmpfs, overlay, FAT, exFAT and XFS.
const ONE_ENTRY: [i128; 7] =
    [0xEF53, 0xF2F5_2010, 0x0102_1994, 0x794C_7630, 0x4D44, 0x2011_BAB0, 0x5846_5342];

/// Whether `path` also answers to its name in the other case.
pub(super) fn ignores_case(path: &Path) -> bool {
    let exists = |path: &Path| path.symlink_metadata().is_ok();
    let name = path.file_name().unwrap_or_default();
    let others = [name.to_ascii_uppercase(), name.to_ascii_lowercase()];
    let Some(other) = others.into_iter().find(|other| other != name) else { return false };
    // A driver may give each spelling an inode number of its own, but it lists only one.
    let lists_both = || {
        let entries = path.parent().and_then(|dir| dir.read_dir().ok()).into_iter().flatten();
        let names = entries.flatten().map(|entry| entry.file_name());
        names.filter(|listed| listed == name || *listed == other).count() == 2
    };
    exists(&path.with_file_name(&other)) && exists(path) && !lists_both()
}

/// Whether another spelling gets past a mount on `path`. The kernel has one entry for a directory.
pub(super) fn bypasses_mount(path: &Path) -> bool {
    let is_listed = |it: rustix::fs::StatFs| ONE_ENTRY.contains(&it.f_type.into());
    ignores_case(path)
        && path.is_file()
        && (cfg!(target_os = "macos") || !rustix::fs::statfs(path).is_ok_and(is_listed))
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
