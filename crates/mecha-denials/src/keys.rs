//! The paths that a model is never told how to grant.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use mecha_rules::content;
use mecha_rules::rules::never_mounted::{OF_HOMES_AND_DISKS, SYSTEM_WIDE};
use rustix::fs::OFlags;

use crate::{Confinement, signs};

/// The machine's own settings, keys and sockets.
const MACHINE: &[&str] = &["/boot", "/etc", "/root", "/run", "/var/run", "/private/etc"];
/// In a file's name.
const LOGINS: signs::Signs = &["credential", "secret", "token", "password", "cookies"];

/// Whether a grant of this real path would open keys, a protected name, a whole home or much else.
pub(crate) fn is_sensitive(confinement: &Confinement, path: &Path) -> bool {
    let home = confinement.rules.home.as_ref().map(Path::new);
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_in_home = home.is_some_and(|home| path.starts_with(home));
    let is_dotfile = path.parent() == home && name.starts_with('.') && !path.is_dir();
    (confinement.holds_keys)(path)
        || path.ancestors().any(mecha_rules::is_listed)
        || SYSTEM_WIDE.iter().any(|wide| Path::new(wide).starts_with(path))
        || OF_HOMES_AND_DISKS.iter().any(|dir| path.parent() == Some(Path::new(dir)))
        || !is_in_home && MACHINE.iter().any(|dir| path.starts_with(dir))
        || is_dotfile
        || signs::has(&name, &[LOGINS])
        || !path.is_dir() && !is_ordinary_file(path)
}

/// A socket or a device is none, nor is a private key.
fn is_ordinary_file(path: &Path) -> bool {
    let Some(status) = path.metadata().ok().filter(|it| it.is_file()) else { return false };
    // A server may have put a FIFO in its place by now.
    let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits().cast_signed();
    let is_key = || {
        let file = File::options().read(true).custom_flags(flags).open(path)?;
        content::is_private_key(path, &file, status.len())
    };
    !content::KEY_SIZES.contains(&status.len()) || is_key().is_ok_and(|is_key| !is_key)
}
