//! The links by which a server finds its grants at their other paths.

use std::fs::File;
use std::path::Path;

use mecha_rules::rules::system::{HOME, IMAGE_DIRECTORIES};
use mecha_state::walk::Link;

use super::{Mount, MountKind, Plan};
use crate::{Files, Program, SandboxError};

const IN_HOME: &str = "a granted path, where programs look for it";
const ON_THE_WAY: &str = "on the way to a granted path";

/// The links in the server's home.
pub(super) fn in_home(files: &Files) -> impl Iterator<Item = Mount> {
    files.aliases.in_home.iter().map(|Link { path, target }| {
        Mount::new(Path::new(HOME).join(path), MountKind::Link(target.clone()), IN_HOME)
    })
}

/// The other links, and what any link needs. In an image, each leads straight to a real path.
pub(super) fn others(program: &Program, files: &Files, is_image: bool) -> Vec<Mount> {
    let mut mounts = Vec::new();
    if files.aliases.in_home.iter().any(|link| link.path == Path::new(".gitconfig")) {
        let include = MountKind::Generated(mecha_homes::git_config().into());
        mounts.push(Mount::new("/etc/gitconfig", include, "leads git to mecha's settings"));
    }
    let link = |reason| move |link| Mount::link(link, reason);
    if !is_image {
        mounts.extend(program.installation.links.iter().map(link("on the way to the command")));
        mounts.extend(files.aliases.links.iter().map(link(ON_THE_WAY)));
        return mounts;
    }
    // An engine would make them root's.
    let parents = files.aliases.in_home.iter().flat_map(|link| link.path.ancestors().skip(1));
    let parents = parents.filter(|dir| dir.file_name().is_some());
    let scratch = |dir| Mount::new(Path::new(HOME).join(dir), MountKind::Scratch, "in its home");
    mounts.extend(parents.map(scratch));
    let own = IMAGE_DIRECTORIES.iter().chain(&["/var/run", "/var/lock"]);
    let is_free = |link: &&Link| !own.clone().any(|dir| link.path.starts_with(dir));
    mounts.extend(files.aliases.direct.iter().filter(is_free).map(link(ON_THE_WAY)));
    mounts
}

/// Makes the links of a home that lasts, and takes them out of the plan. Keep the result while the
/// server runs.
pub(crate) fn link_home(plan: &mut Plan) -> Result<Vec<File>, SandboxError> {
    let Some(home) = &plan.details.private_home else { return Ok(Vec::new()) };
    let mut links = Vec::new();
    plan.mounts.retain(|mount| match (&mount.kind, mount.path.strip_prefix(HOME)) {
        (MountKind::Link(target), Ok(path)) => {
            links.push(Link { path: path.to_owned(), target: target.clone() });
            false
        }
        _ => true,
    });
    let users_home = plan.details.rules.home.as_deref().unwrap_or_default();
    home.link(&links, users_home.as_ref()).map_err(|error| {
        let home = home.path();
        let cause = format!("its grants could not be linked into {}: {error}", home.display());
        SandboxError::confinement(cause).with_help("make room there, or use --ephemeral")
    })
}
