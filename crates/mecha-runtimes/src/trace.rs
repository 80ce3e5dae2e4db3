//! The rule for what may be mounted, and the record of what was.
//!
//! Every path is followed as a [`Lead`], which remembers whether something that a server could
//! have written had a say in it. [`Trace::admit`] is the one place where that is judged.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use mecha_rules::is_kernel;
use mecha_rules::rules::system::DIRECTORIES;
use mecha_state::walk::{Link, Walk};

use super::areas::Areas;
use super::{Installation, Query, Start, credentials, prefix, read, shared};

/// Bounds the work that planted files can cause. A real command takes under 100 steps.
const MAX_STEPS: usize = 1024;
const MAX_NOTES: usize = 8;

/// Who chose a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// The user, or a file that no server can write.
    User,
    /// This link or file, which a server with a workspace further up could have written. It is
    /// believed only about the [neighbour](Areas::neighbour) that it lies in.
    Nearby(PathBuf),
    /// This link or file, which a server could have written. It is empty for an untrusted argument.
    Planted(PathBuf),
}

/// An absolute path to follow, and who chose it.
#[derive(Clone, Debug)]
pub(super) struct Lead {
    pub(super) path: PathBuf,
    pub(super) origin: Origin,
}

impl Origin {
    pub(super) fn leads_to(&self, path: impl Into<PathBuf>) -> Lead {
        Lead { path: path.into(), origin: self.clone() }
    }

    pub(super) fn is_planted(&self) -> bool {
        matches!(self, Self::Planted(_))
    }

    /// Who has had a say once the way has also passed `path`.
    fn passing(self, path: &Path, areas: &Areas<'_>) -> Self {
        match self {
            Self::User if areas.tainted(path).is_some() => Self::Planted(path.into()),
            Self::User if areas.neighbour(path).is_some() => Self::Nearby(path.into()),
            Self::Nearby(by) if areas.neighbour(path) != areas.neighbour(&by) => Self::Planted(by),
            unchanged => unchanged,
        }
    }
}

/// Where a lead ends.
pub(super) struct Place {
    pub(super) real: PathBuf,
    /// Who chose this place, and so whatever its content leads to.
    pub(super) origin: Origin,
    /// The user named it, in a tainted area that was not granted, and no planted link left that.
    is_named: bool,
    links: Vec<Link>,
}

/// What may be done with a place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The user chose it: mount it, and what it needs around it.
    Mount,
    /// The user named this file in an area that they did not grant. It is mounted; of what is
    /// around it, only installed packages may be.
    Alone,
    /// It is inside already. Follow it, but mount nothing around it.
    Visible,
    /// It stays outside, and a note says so.
    LeftOut,
}

/// A discovery in progress.
pub(super) struct Trace<'a> {
    pub(super) query: &'a Query<'a>,
    pub(super) areas: Areas<'a>,
    /// What each version manager's shim stands for.
    pub(super) shims: BTreeMap<PathBuf, PathBuf>,
    /// Who chose among a manager's versions.
    pub(super) version_origin: Origin,
    pub(super) package: Option<(String, PathBuf)>,
    pub(super) user_base: Option<PathBuf>,
    pub(super) start: Start,
    /// A Python was met that should [search its working directory last](super::safe_path).
    pub(super) needs_safe_path: bool,
    /// The root of the uv workspace that the command runs in.
    pub(super) uv_workspace: Option<PathBuf>,
    /// The files that were judged [`Verdict::Alone`].
    alone: BTreeSet<PathBuf>,
    mounts: BTreeMap<PathBuf, String>,
    links: BTreeMap<PathBuf, PathBuf>,
    hidden: BTreeSet<PathBuf>,
    notes: Vec<String>,
    seen: BTreeSet<(&'static str, PathBuf)>,
    steps: usize,
}

impl<'a> Trace<'a> {
    pub(super) fn new(query: &'a Query<'a>) -> Self {
        Self {
            query,
            areas: Areas::new(query),
            shims: BTreeMap::new(),
            version_origin: Origin::User,
            package: None,
            user_base: None,
            start: Start::unchanged(query),
            needs_safe_path: false,
            uv_workspace: None,
            alone: BTreeSet::new(),
            mounts: BTreeMap::new(),
            links: BTreeMap::new(),
            hidden: BTreeSet::new(),
            notes: Vec::new(),
            seen: BTreeSet::new(),
            steps: 0,
        }
    }

    /// Counts one step, unless there have been too many.
    pub(super) fn step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps <= MAX_STEPS).then_some(())
    }

    /// Follows a lead's links. Nothing is mounted yet.
    pub(super) fn resolve(&mut self, lead: &Lead) -> Option<Place> {
        self.step()?;
        let Walk { real, links } = Walk::of(&lead.path).ok()?;
        let passed = || links.iter().map(|link| link.path.as_path());
        if passed().chain([&*real]).any(is_kernel) {
            return None;
        }
        let areas = &self.areas;
        let suspects = || passed().filter(|link| areas.is_suspect(link));
        let way = suspects().chain([&*real]);
        let origin = way.fold(lead.origin.clone(), |origin, path| origin.passing(path, areas));
        let is_named = lead.origin == Origin::User
            && areas.withheld(&real).is_some_and(|area| {
                let is_harmless = |link| {
                    areas.tainted(link) == Some(area) && !credentials::lies_in_one(&real, area)
                };
                suspects().all(is_harmless)
            });
        Some(Place { real, origin, is_named, links })
    }

    /// Judges a place, and mounts the runtime that it is part of, if any.
    pub(super) fn admit(&mut self, place: &Place) -> Verdict {
        let real = &place.real;
        if !self.is_settled(real) {
            prefix::mount_runtime_around(self, real);
        }
        let verdict = if is_system(real) {
            Verdict::Visible
        } else if !place.origin.is_planted() {
            Verdict::Mount
        } else if self.alone.contains(real)
            || (place.is_named && real.is_file() && self.mount(real, "named by the command line"))
        {
            self.alone.insert(real.clone());
            Verdict::Alone
        } else if self.is_inside(real) {
            Verdict::Visible
        } else {
            self.leave_out(place);
            return Verdict::LeftOut;
        };
        self.keep_links(place);
        verdict
    }

    fn leave_out(&mut self, Place { real, origin, .. }: &Place) {
        match origin {
            Origin::Planted(planted) if planted.is_absolute() && planted != real => {
                self.note(format!(
                    "{planted:?} leads to {real:?}, which is not a runtime. A server could have \
                 planted the first, so it mounts nothing; if you trust it, pass --ro {real:?}"
                ))
            }
            _ => self.ask_for(real),
        }
    }

    /// Says how to grant something that the command may need, unless it is inside.
    pub(super) fn ask_for(&mut self, real: &Path) {
        if !self.is_inside(real) {
            self.note(format!(
                "the command may need {real:?}, which was not granted; \
                 to grant it, pass --ro {real:?}"
            ));
        }
    }

    /// Makes the way to a place work inside.
    pub(super) fn keep_links(&mut self, place: &Place) {
        for link in &place.links {
            self.link(link.path.clone(), link.target.clone());
        }
    }

    pub(super) fn link(&mut self, path: PathBuf, target: PathBuf) {
        if !self.is_given(&path) {
            self.links.entry(path).or_insert(target);
        }
    }

    /// Mounts a real file or directory, unless it is shared or off limits. Returns whether it is
    /// now inside.
    pub(super) fn mount(&mut self, real: &Path, reason: &str) -> bool {
        if self.is_given(real) {
            return true;
        }
        match real.symlink_metadata() {
            _ if self.areas.is_off_limits(real) => return false,
            Ok(found) if found.is_file() => {}
            Ok(found) if found.is_dir() && !self.is_shared(real) => self.hide_credentials_in(real),
            _ => return false,
        }
        self.mounts.entry(real.into()).or_insert_with(|| reason.into());
        true
    }

    /// Mounts an entry of a real directory, wherever the user's own links have moved it. Nobody
    /// named it, so a link must end at its like: `package.json` cannot stand for a key.
    pub(super) fn mount_entry(&mut self, path: &Path, reason: &str) -> Option<PathBuf> {
        path.symlink_metadata().ok()?;
        let place = self.resolve(&Origin::User.leads_to(path))?;
        let is_alike = path.file_name() == place.real.file_name()
            || [path, &place.real].map(read::name).into_iter().all(prefix::is_shared_object);
        if is_alike && (place.is_named || !place.origin.is_planted()) {
            self.mount(&place.real, reason).then(|| {
                self.keep_links(&place);
                place.real
            })
        } else if self.is_inside(&place.real) {
            self.keep_links(&place);
            None
        } else {
            self.leave_out(&place);
            None
        }
    }

    pub(super) fn hide_credentials_in(&mut self, dir: &Path) {
        if self.is_first("credentials", dir) {
            let found = credentials::candidates(dir).into_iter().filter(|path| path.exists());
            self.hidden.extend(found.filter_map(|path| Some(Walk::of(&path).ok()?.real)));
        }
    }

    /// The text of a settings file and who wrote it. A planted link to another file is not read.
    pub(super) fn settings(&mut self, path: &Path) -> Option<(String, Origin)> {
        path.symlink_metadata().ok()?;
        let place = self.resolve(&Origin::User.leads_to(path))?;
        let is_lured = place.origin.is_planted() && !self.query.tainted.contains(&place.real);
        if is_lured { None } else { Some((read::text(&place.real)?, place.origin)) }
    }

    pub(super) fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Whether `path` is met for the first time in this role.
    pub(super) fn is_first(&mut self, role: &'static str, path: &Path) -> bool {
        self.seen.insert((role, path.into()))
    }

    pub(super) fn is_shared(&self, dir: &Path) -> bool {
        shared::is_shared(self.query, dir)
    }

    /// Whether this is inside, whatever is found here.
    pub(super) fn is_given(&self, path: &Path) -> bool {
        is_system(path) || self.areas.is_granted(path)
    }

    /// Whether it is given, and its layout must not get anything else mounted.
    pub(super) fn is_settled(&self, path: &Path) -> bool {
        is_system(path) || (self.areas.is_granted(path) && self.areas.tainted(path).is_some())
    }

    pub(super) fn is_inside(&self, path: &Path) -> bool {
        self.is_given(path) || self.is_mounted(path)
    }

    pub(super) fn is_mounted(&self, path: &Path) -> bool {
        path.ancestors().any(|dir| self.mounts.contains_key(dir))
    }

    pub(super) fn finish(mut self, program: PathBuf) -> Installation {
        // A virtual environment may be called `.env`.
        let is_needed = |path: &Path| self.mounts.keys().any(|mount| mount.starts_with(path));
        let hides = |path: &&PathBuf| self.is_mounted(path) && !is_needed(path);
        let hidden = self.hidden.iter().filter(hides).filter(|path| !self.is_given(path));
        let hidden: Vec<PathBuf> = hidden.cloned().collect();
        for path in hidden.iter().filter(|path| read::name(path) == ".env") {
            self.note(format!(
                "{path:?} is hidden from the server; pass what it needs of that with --env"
            ));
        }
        let is_outermost = |path: &Path| !path.parent().is_some_and(|dir| self.is_mounted(dir));
        let mounts = self.mounts.iter().filter(|(path, _)| is_outermost(path));
        let links = self.links.iter().filter(|(path, _)| !self.is_mounted(path));
        Installation {
            program,
            start: self.start.clone(),
            mounts: mounts.map(|(path, reason)| (path.clone(), reason.clone())).collect(),
            links: links
                .map(|(path, to)| Link { path: path.clone(), target: to.clone() })
                .collect(),
            hidden,
            package: self.package,
            user_base: self.user_base,
            notes: [self.start.notes, self.notes].concat(),
        }
    }
}

pub(super) fn is_system(path: &Path) -> bool {
    DIRECTORIES.iter().chain(&["/etc/alternatives"]).any(|dir| path.starts_with(dir))
}
