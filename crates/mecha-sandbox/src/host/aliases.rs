//! The other paths at which a program looks for a grant: through a link, or under its own home.
//!
//! Each becomes a link to the real path, so it has that path's mode and rules, and grants nothing.

use std::fs;
use std::path::{Path, PathBuf};

use mecha_state::walk::{Link, Walk};

use super::{Host, Mention, Paths};

/// The ways to the grants, other than their real paths.
#[derive(Default)]
pub(crate) struct Aliases {
    /// The host's links on those ways.
    pub(crate) links: Vec<Link>,
    /// Each of those ways as one link, straight to the real path.
    pub(crate) direct: Vec<Link>,
    /// The same for what lies in the user's home, relative to that. None is below another.
    pub(crate) in_home: Vec<Link>,
}

impl Aliases {
    pub(super) fn find(Host { env, caller, paths }: &Host, mentions: &[Mention]) -> Self {
        let mut this = Self { links: paths.links.clone(), ..Self::default() };
        let mentioned = mentions.iter().filter(|mention| paths.grants(&mention.path));
        this.links.extend(mentioned.flat_map(|mention| mention.links.clone()));
        let mut named = Vec::new();
        for path in env.get("PWD").map(Path::new).into_iter().filter(|path| path.is_absolute()) {
            let Some(walk) = Walk::of(path).ok().filter(|walk| !walk.links.is_empty()) else {
                continue;
            };
            if !leading_to_grants(path, paths).is_empty() {
                this.links.extend(walk.links);
                named.push(path.to_owned());
            }
        }
        let starts = this.links.iter().map(|link| &link.path).chain(&named);
        this.direct = outermost(starts.flat_map(|start| leading_to_grants(start, paths)).collect());
        if let Some(home) = &caller.home {
            this.in_home = in_home(home, paths, &this.direct);
        }
        this
    }
}

/// The grants that are found at or below `start`, each by its path from there.
fn leading_to_grants(start: &Path, paths: &Paths) -> Vec<Link> {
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
