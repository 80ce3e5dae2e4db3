//! The other paths at which a program looks for a grant: through a link, or under its own home.
//!
//! Each becomes a link to the real path, so it has that path's mode and rules, and grants nothing.

use std::fs;
use std::path::{Path, PathBuf};

use mecha_config::{ContainerMount, McpServerConfig};
use mecha_state::walk::{Link, Walk};

use super::{Host, Mention, Paths};
use crate::SandboxError;

/// The ways to the grants, other than their real paths.
#[derive(Default)]
pub(crate) struct Aliases {
    /// The host's links on those ways.
    pub(crate) links: Vec<Link>,
    /// Each of those ways as one link, straight to the real path.
    pub(crate) direct: Vec<Link>,
    /// The same for what lies in the user's home, relative to that. None is below another.
    pub(crate) in_home: Vec<Link>,
    /// Where a `docker run` line mounts them, each with whether that must be read-only.
    pub(crate) in_container: Vec<(Link, bool)>,
}

impl Aliases {
    pub(super) fn find(
        Host { env, caller, paths, roots }: &Host,
        server: &McpServerConfig,
        mentions: &[Mention],
    ) -> Result<Self, SandboxError> {
        let mut this = Self { links: paths.links.clone(), ..Self::default() };
        let mentioned = mentions.iter().filter(|mention| paths.grants(&mention.path));
        this.links.extend(mentioned.flat_map(|mention| mention.links.clone()));
        let mut named = Vec::new();
        let shell = env.get("PWD").map(PathBuf::from).filter(|path| path.is_absolute());
        for path in shell.into_iter().chain(roots.iter().flat_map(|roots| roots.after(0))) {
            let Some(walk) = Walk::of(&path).ok().filter(|walk| !walk.links.is_empty()) else {
                continue;
            };
            if !leading_to_grants(&path, paths).is_empty() {
                this.links.extend(walk.links);
                named.push(path);
            }
        }
        let starts = this.links.iter().map(|link| &link.path).chain(&named);
        this.direct = outermost(starts.flat_map(|start| leading_to_grants(start, paths)).collect());
        if let Some(home) = &caller.home {
            this.in_home = in_home(home, paths, &this.direct);
        }
        for mount in server.container.iter().flat_map(|container| &container.mounts) {
            this.in_container.push((in_container(mount, paths)?, mount.read_only));
        }
        Ok(this)
    }
}

fn in_container(mount: &ContainerMount, paths: &Paths) -> Result<Link, SandboxError> {
    let real = Walk::of(&mount.source).ok().filter(|walk| paths.shows(&walk.real));
    let not_granted = || {
        let source = mecha_rules::shell_word(&mount.source.to_string_lossy());
        SandboxError::policy(format!("its line mounts {source}, which was not granted"))
            .with_help(format!("add {} {source}", if mount.read_only { "--ro" } else { "--rw" }))
    };
    Ok(Link {
        path: mount.target.components().collect(),
        target: real.ok_or_else(not_granted)?.real,
    })
}

/// The grants that are found at or below `start`, each by its path from there.
pub(super) fn leading_to_grants(start: &Path, paths: &Paths) -> Vec<Link> {
    let is_plain = !start.components().any(|part| part.as_os_str() == "..");
    let Some(Walk { real, .. }) = Walk::of(start).ok().filter(|_| is_plain) else {
        return Vec::new();
    };
    let targets = [&real].into_iter().chain(paths.granted().map(|granted| &granted.path));
    let link = |target: &PathBuf| {
        let path = start.join(target.strip_prefix(&real).ok()?).components().collect();
        Some(Link { path, target: target.clone() })
    };
    targets.filter(|target| paths.shows(target)).filter_map(link).collect()
}

fn in_home(home: &Path, paths: &Paths, direct: &[Link]) -> Vec<Link> {
    let mut real: Vec<_> = paths.granted().map(|granted| granted.path.clone()).collect();
    if paths.grants(home) {
        // Its dot files would take the place of the server's own caches and settings.
        let entries = fs::read_dir(home).into_iter().flatten().flatten();
        let plain = entries.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
        let dirs = plain.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
        real.extend(dirs.map(|entry| entry.path()));
    }
    let real = real.iter().filter(|path| paths.shows(path)).map(|path| (path, path));
    let relative = |(path, target): (&PathBuf, &PathBuf)| {
        let path = path.strip_prefix(home).ok().filter(|path| path.file_name().is_some())?;
        Some(Link { path: path.to_owned(), target: target.clone() })
    };
    let all = real.chain(direct.iter().map(|link| (&link.path, &link.target)));
    outermost(all.filter_map(relative).collect())
}

fn outermost(mut links: Vec<Link>) -> Vec<Link> {
    links.sort();
    links.dedup_by(|later, kept| later.path.starts_with(&kept.path));
    links
}
