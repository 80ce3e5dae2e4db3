//! The links by which a server finds its grants at their other paths.

use std::fs::File;
use std::path::Path;

use mecha_rules::rules::system::{HOME, IMAGE_DIRECTORIES};
use mecha_state::walk::Link;

use super::tree::{Rank, Tree, View};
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
    let moved = files.aliases.in_container.iter().filter(|(link, _)| link.path != link.target);
    mounts.extend(moved.map(|(link, _)| Mount::link(link, "where its line mounts it")));
    let own = IMAGE_DIRECTORIES.iter().chain(&["/var/run", "/var/lock"]);
    let is_free = |link: &&Link| !own.clone().any(|dir| link.path.starts_with(dir));
    mounts.extend(files.aliases.direct.iter().filter(is_free).map(link(ON_THE_WAY)));
    mounts
}

/// Refuses a mount of a `docker run` line that would cover another, or that did not come out as asked.
pub(super) fn check_container(
    files: &Files,
    requests: &[(Rank, Mount)],
) -> Result<(), SandboxError> {
    if files.aliases.in_container.is_empty() {
        return Ok(());
    }
    let tree = Tree::settle(requests.to_vec());
    let mounts = Tree::settle(requests.to_vec()).into_mounts();
    for (Link { path, target }, read_only) in &files.aliases.in_container {
        let is_own = ["/mecha", "/proc", "/dev", "/sys"].iter().any(|own| path.starts_with(own));
        let is_plain = path.is_absolute() && path.iter().all(|part| part != "..");
        let mut others = requests.iter().filter(|(_, it)| !matches!(it.kind, MountKind::Link(_)));
        let covers = path != target && others.any(|(_, other)| other.path.starts_with(path));
        let through_link = mounts.iter().find_map(|mount| match &mount.kind {
            MountKind::Link(to) => Some(to.join(path.strip_prefix(&mount.path).ok()?)),
            _ => None,
        });
        let why =
            if is_own || !is_plain || covers || through_link.as_ref().unwrap_or(path) != target {
                "it has something else at, above or below that path"
            } else if *read_only && tree.view(target) == (View::Host { writable: true }) {
                "its line says read-only, and a grant makes it writable"
            } else {
                continue;
            };
        let (path, target) = (path.display(), target.display());
        return Err(SandboxError::policy(format!("{target} cannot be mounted at {path}: {why}")));
    }
    Ok(())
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
