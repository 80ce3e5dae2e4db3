//! Mounting by descriptor. No path here is ever resolved through a symbolic link.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, openat2};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags,
};

use super::sys;
use crate::context::{Call, SysResult};

pub(super) const NO_SUID: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
/// The attributes of an ordinary mount: neither devices nor set-id programs work.
pub(super) const WRITABLE: MountAttrFlags = NO_SUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
pub(super) const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

/// Opens a handle, which names a file and gives no access to its content.
pub(super) const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A handle on this process's `/`.
pub(crate) fn open_root() -> SysResult<OwnedFd> {
    rustix::fs::open("/", HANDLE, Mode::empty()).call("open")
}

/// A handle on `path` with `root` as `/`. If the last part is a link, it is on the link itself.
pub(crate) fn open_in(root: impl AsFd, path: impl AsRef<Path>) -> SysResult<OwnedFd> {
    let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
    openat2(root, path.as_ref(), HANDLE | OFlags::NOFOLLOW, Mode::empty(), resolve).call("openat2")
}

/// A detached copy of the host's `source`, with all that is mounted below it.
pub(super) fn copy_from_host(source: &Path, writable: bool) -> SysResult<OwnedFd> {
    let mut attributes = if source.starts_with("/dev") { NO_SUID } else { WRITABLE };
    attributes.set(MountAttrFlags::MOUNT_ATTR_RDONLY, !writable);
    let handle = openat2(CWD, source, HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    copy(handle.call("openat2")?, attributes)
}

/// A detached copy of what `handle` is on, with all that is mounted below it.
pub(super) fn copy(handle: impl AsFd, attributes: MountAttrFlags) -> SysResult<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(handle, "", flags).call("open_tree")?;
    sys::mount_setattr(&tree, attributes, true)?;
    Ok(tree)
}

/// A new, detached file system. An option without a value is a flag.
pub(super) fn create(
    kind: &str,
    options: &[(&str, &str)],
    attributes: MountAttrFlags,
) -> SysResult<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC).call("fsopen")?;
    let source = options.iter().all(|(key, _)| *key != "source").then_some(("source", kind));
    for (key, value) in source.iter().chain(options) {
        match *value {
            "" => mount::fsconfig_set_flag(&context, *key),
            value => mount::fsconfig_set_string(&context, *key, value),
        }
        .call("fsconfig")?;
    }
    mount::fsconfig_create(&context).call("fsconfig")?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes).call("fsmount")
}

/// A new, detached directory in memory.
pub(super) fn tmpfs(mode: &str) -> SysResult<OwnedFd> {
    create("tmpfs", &[("mode", mode)], WRITABLE)
}

/// Covers `layers`, an empty and attached tmpfs, with an overlay that shows the detached directory
/// `lower` and keeps writes in that tmpfs. If the kernel refuses an overlay, as it does when
/// something is mounted below `lower`, a read-only copy of `lower` is mounted instead.
pub(super) fn overlay(lower: OwnedFd, layers: &OwnedFd) -> SysResult {
    for layer in ["lower", "upper", "work"] {
        rustix::fs::mkdirat(layers, layer, Mode::RWXU).call("mkdirat")?;
    }
    // The overlay's top has the mode of its upper layer.
    let mode = Mode::from_raw_mode(rustix::fs::fstat(&lower).call("fstat")?.st_mode);
    rustix::fs::chmodat(layers, "upper", mode, AtFlags::empty()).call("fchmodat")?;
    attach_at(&lower, layers, "lower".as_ref())?;
    // Before Linux 6.13, layers can only be named by path.
    rustix::process::fchdir(layers).call("fchdir")?;
    let options =
        [("lowerdir", "lower"), ("upperdir", "upper"), ("workdir", "work"), ("userxattr", "")];
    attach(create("overlay", &options, WRITABLE).or_else(|_| copy(&lower, READ_ONLY))?, layers)
}

pub(super) fn attach(tree: impl AsFd, target: impl AsFd) -> SysResult {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, "", target, "", flags).call("move_mount")
}

/// Mounts on the entry `name` of `parent`, without following it.
pub(super) fn attach_at(tree: impl AsFd, parent: impl AsFd, name: &Path) -> SysResult {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
    mount::move_mount(tree, "", parent, name, flags).call("move_mount")
}

/// Makes one mount read-only, and not those below it.
pub(crate) fn make_read_only(mount: impl AsFd) -> SysResult {
    sys::mount_setattr(mount, MountAttrFlags::MOUNT_ATTR_RDONLY, false)
}

pub(super) fn file_type(handle: impl AsFd) -> SysResult<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(handle).call("fstat")?.st_mode))
}
