//! A launch's `/tmp`: a directory of the host's, so that the files left there can be kept.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use mecha_homes::PrivateHome;
use mecha_homes::saved::{self, SavedFiles};
use mecha_rules::rules::system::HOME;

use crate::{Mount, MountKind, Plan, SandboxError};

const TMP: &str = "/tmp";

/// Turns the plan's `/tmp` from memory into a directory of the host's, unless it is ephemeral or a grant.
pub(crate) fn plan(plan: &mut Plan) {
    let Some(source) = lasting_home(plan).map(saved::planned_tmp) else { return };
    let is_private =
        |mount: &&mut Mount| mount.path == Path::new(TMP) && mount.kind == MountKind::Scratch;
    if let Some(mount) = plan.mounts.iter_mut().find(is_private) {
        let kind = MountKind::Bind { source, writable: true };
        *mount = Mount::new(TMP, kind, "starts empty; the files left there are kept for a week");
    }
}

/// Where what a server writes to its home is thrown away, so is its `/tmp`.
fn lasting_home(plan: &Plan) -> Option<&PrivateHome> {
    let mount = plan.mounts.iter().find(|mount| mount.path == Path::new(HOME))?;
    let is_written = matches!(mount.kind, MountKind::Bind { writable: true, .. });
    plan.details.private_home.as_ref().filter(|_| is_written)
}

/// Makes this launch's `/tmp`, and puts it into the plan.
pub(crate) fn create(plan: &mut Plan) -> Result<Option<SavedFiles>, SandboxError> {
    let Some(home) = lasting_home(plan) else { return Ok(None) };
    let (root, planned) = (home.data_dir.join(saved::ROOT), saved::planned_tmp(home));
    let failed = |error| {
        let cause = format!("its /tmp could not be made in {}: {error}", root.display());
        SandboxError::confinement(cause).with_help(
            "make room there, set XDG_DATA_HOME to another directory, or use --ephemeral",
        )
    };
    let has_tmp = plan.mounts.iter().any(|mount| source(mount) == Some(&planned));
    let paths = plan.mounts.iter().map(|mount| mount.path.clone());
    let mounted = paths.filter(|path| path.starts_with(TMP) && path != Path::new(TMP)).collect();
    let saved = SavedFiles::begin(home, &plan.server, has_tmp, mounted).map_err(failed)?;
    if let Some(tmp) = saved.tmp() {
        plan.replace_source(&planned, tmp);
        make_mount_points(tmp, plan).map_err(failed)?;
    }
    Ok(Some(saved))
}

/// The host's directory behind `mount`, if that is a launch's own `/tmp`.
pub fn source(mount: &Mount) -> Option<&Path> {
    match &mount.kind {
        MountKind::Bind { source, .. } if mount.path == Path::new(TMP) && *source != mount.path => {
            Some(source)
        }
        _ => None,
    }
}

/// Makes the mount points of those of an image's volumes that lie in the launch's own `/tmp`.
pub fn make_for_volumes(mounts: &[Mount], volumes: &[PathBuf]) -> io::Result<()> {
    let Some(tmp) = mounts.iter().find_map(source) else { return Ok(()) };
    let mut inside = volumes.iter().filter_map(|volume| volume.strip_prefix(TMP).ok());
    inside.try_for_each(|relative| fs::create_dir_all(tmp.join(relative)))
}

/// Makes the mount points and links in `tmp`, and takes the links out of the plan. The helper
/// makes nothing on the host's file systems, and what an engine made would be root's.
fn make_mount_points(tmp: &Path, plan: &mut Plan) -> io::Result<()> {
    let mut made: Vec<&Path> = Vec::new();
    let mut links = Vec::new();
    for mount in &plan.mounts {
        let Ok(relative) = mount.path.strip_prefix(TMP) else { continue };
        // Parents come first, and what lies in another mount is that one's to have.
        let Some(parents) = relative.parent() else { continue };
        if made.last().is_some_and(|above| relative.starts_with(above)) {
            continue;
        }
        made.push(relative);
        fs::create_dir_all(tmp.join(parents))?;
        if plan.details.host_user.is_some() {
            for parent in parents.ancestors() {
                fs::set_permissions(tmp.join(parent), Permissions::from_mode(0o1777))?;
            }
        }
        let path = tmp.join(relative);
        match &mount.kind {
            MountKind::Link(target) => {
                symlink(target, path)?;
                links.push(mount.path.clone());
            }
            // Being empty and without permissions, it is known later for no file of the server's.
            MountKind::Bind { source, .. } if !source.is_dir() => {
                File::options().write(true).create_new(true).mode(0o000).open(path)?;
            }
            _ => fs::create_dir(path)?,
        }
    }
    plan.mounts.retain(|mount| !links.contains(&mount.path));
    Ok(())
}
