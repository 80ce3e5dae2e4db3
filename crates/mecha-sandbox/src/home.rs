//! Making a private home on the host.

mod lookup;
pub(crate) mod stored;

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown, fchown};
use std::path::Path;

use mecha_config::User;
use mecha_state::AtomicFile;

pub(crate) use self::lookup::locate;
use crate::host::read;
use crate::plan::{PrivateHome, Seed};
use crate::{Plan, SandboxError};

/// Makes what is missing of the plan's home.
pub(crate) fn ensure(plan: &mut Plan) -> Result<(), SandboxError> {
    let claimed = lookup::claim(plan);
    let Some(home) = &plan.private_home else { return Ok(()) };
    claimed.and_then(|()| make(home, plan.host_user)).map_err(|error| {
        let cause =
            format!("its private home {} could not be made: {error}", home.path().display());
        SandboxError::confinement(cause).with_help(
            "make room there, set XDG_DATA_HOME to another directory, or use --ephemeral",
        )
    })
}

/// Makes a directory of mecha's own that lies in a grant, so that the guard on it holds
/// from the start, and a server cannot be the one to make it.
pub(crate) fn ensure_own(dir: &Path) -> Result<(), SandboxError> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    made.map_err(|error| {
        SandboxError::confinement(format!(
            "{} could not be made, and so not guarded: {error}",
            dir.display()
        ))
    })
}

fn make(home: &PrivateHome, owner: Option<User>) -> io::Result<()> {
    let (dir, path) = (home.dir(), home.path());
    if !path.exists() {
        let about = AtomicFile::private(&dir.join("about.json"))?;
        about.holding(format!("{:#}\n", home.about()))?.commit_unsynced()?;
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    }
    if home.has_moved {
        fs::write(dir.join(stored::MOVED), "")?;
    }
    // Only root can give a file away. Anyone else opens it to all, inside a directory that is theirs alone.
    let given = owner.filter(|_| rustix::process::geteuid().is_root());
    match (given, owner) {
        (Some(owner), _) => chown(&path, Some(owner.uid), Some(owner.gid))?,
        (None, Some(_)) => fs::set_permissions(&path, Permissions::from_mode(0o777))?,
        (None, None) => {}
    }
    for (name, seed) in &home.seeds {
        if path
            .join(name)
            .symlink_metadata()
            .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        {
            plant(seed, &dir, &path.join(name), given)?;
        }
    }
    Ok(())
}

/// Writes the file out of the server's reach and then moves it in, so that it appears whole and
/// never through a link that the server left.
fn plant(seed: &Seed, staging: &Path, path: &Path, owner: Option<User>) -> io::Result<()> {
    let staged = AtomicFile::within(staging, path, 0o600)?;
    let mut file = staged.file();
    match seed {
        Seed::Text(text) => file.write_all(text.as_bytes())?,
        Seed::CopyOf(source) => {
            io::copy(&mut read::open_real(source)?, &mut file)?;
            file.sync_all()?;
            tracing::warn!(
                "its data in {} was copied to {}, where it is kept from now on",
                source.display(),
                path.display()
            );
        }
    }
    file.set_permissions(Permissions::from_mode(0o644))?;
    owner.iter().try_for_each(|owner| fchown(file, Some(owner.uid), Some(owner.gid)))?;
    staged.commit_if_absent()
}
