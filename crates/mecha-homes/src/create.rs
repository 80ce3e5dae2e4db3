//! Making a private home on the host.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown, fchown};
use std::path::Path;

use mecha_config::User;
use mecha_state::untrusted::{self, Follow};
use mecha_state::{AtomicFile, SandboxError};

use crate::{PrivateHome, git_config, lookup, stored};

impl PrivateHome {
    /// Makes what is missing of it. Its [path](Self::path) changes if other code has claimed that
    /// one since it was [located](Self::locate).
    pub fn create(&mut self) -> Result<(), SandboxError> {
        lookup::claim(self).and_then(|()| make(self)).map_err(|error| {
            let cause =
                format!("its private home {} could not be made: {error}", self.path().display());
            SandboxError::confinement(cause).with_help(
                "make room there, set XDG_DATA_HOME to another directory, or use --ephemeral",
            )
        })
    }
}

fn make(home: &PrivateHome) -> io::Result<()> {
    let (dir, path, owner) = (home.dir(), home.path(), home.host_user);
    if !path.exists() {
        let about = AtomicFile::private(&dir.join("about.json"))?;
        about.holding(format!("{:#}\n", home.about()))?.commit_unsynced()?;
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    }
    if home.has_moved {
        fs::write(dir.join(stored::MOVED), "")?;
    }
    // Only root can chown. Anyone else makes the home world-writable, inside a private directory.
    let given = owner.filter(|_| rustix::process::geteuid().is_root());
    match (given, owner) {
        (Some(owner), _) => chown(&path, Some(owner.uid), Some(owner.gid))?,
        (None, Some(_)) => fs::set_permissions(&path, Permissions::from_mode(0o777))?,
        (None, None) => {}
    }
    add_if_missing(&dir, ".gitconfig", given, |mut file| file.write_all(git_config().as_bytes()))?;
    let Some((name, source)) = &home.inherits else { return Ok(()) };
    add_if_missing(&dir, name, given, |mut file| {
        io::copy(&mut untrusted::open(source, Follow::None)?, &mut file)?;
        file.sync_all()?;
        tracing::warn!(
            "its data in {} was copied to {}, where it is kept from now on",
            source.display(),
            path.join(name).display()
        );
        Ok(())
    })
}

/// Writes the file outside the home and then moves it into the home in `dir`, so that it appears
/// atomically and is never written through a link that the server left.
fn add_if_missing(
    dir: &Path,
    name: &str,
    owner: Option<User>,
    write: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let path = dir.join("home").join(name);
    if !path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return Ok(());
    }
    let staged = AtomicFile::within(dir, &path, 0o600)?;
    write(staged.file())?;
    staged.file().set_permissions(Permissions::from_mode(0o644))?;
    if let Some(owner) = owner {
        fchown(staged.file(), Some(owner.uid), Some(owner.gid))?;
    }
    staged.commit_if_absent()
}
