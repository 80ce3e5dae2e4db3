//! Decides which host paths are mounted read-only so that a command can run, and records them.
//!
//! The threat is a planted file. A server can write to its workspace, so it can replace
//! `.venv/bin/python` with a link to `~/.ssh/id_rsa`. If the next launch mounted whatever the
//! command refers to, it would mount the key.
//!
//! So each path is a [`Candidate`] that carries its [`Origin`]: who could have chosen it.
//! [`Trace::resolve`] follows its links and updates the origin, and [`Trace::decide`] says whether
//! to mount it. Outside the grants, a path that a server could have chosen gets only a recognised
//! runtime mounted, such as a Python installation (`prefix.rs`).
//!
//! A path is *tainted* if a server could have written there, and *visible* if the sandbox has it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use mecha_rules::is_kernel;
use mecha_rules::rules::system::DIRECTORIES;
use mecha_state::walk::{Link, Walk};

use crate::areas::Areas;
use crate::{Installation, Query, as_given, credentials, prefix, read, shared};

/// Limits the work that planted files can cause. A real command takes under 100 steps.
const MAX_STEPS: usize = 1024;
const MAX_NOTES: usize = 8;

/// Who chose a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// The user, or a file that no server can write.
    User,
    /// This link or file, which a server could have written if its workspace was once a parent of
    /// this one. It is trusted only for paths in the same [neighbour](Areas::neighbour).
    Neighbour(PathBuf),
    /// This link or file, which a server could have written. It is empty for an untrusted argument.
    Planted(PathBuf),
}

/// An absolute path to follow, and who chose it.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) path: PathBuf,
    pub(super) origin: Origin,
}

impl Origin {
    /// A path that was chosen by this origin.
    pub(super) fn chose(&self, path: impl Into<PathBuf>) -> Candidate {
        Candidate { path: path.into(), origin: self.clone() }
    }

    pub(super) fn is_planted(&self) -> bool {
        matches!(self, Self::Planted(_))
    }

    /// The origin after resolution has passed through `path`. It never becomes more trusted.
    fn after_visiting(self, path: &Path, areas: &Areas<'_>) -> Self {
        match self {
            Self::User if areas.tainted(path).is_some() => Self::Planted(path.into()),
            Self::User if areas.neighbour(path).is_some() => Self::Neighbour(path.into()),
            Self::Neighbour(by) if areas.neighbour(path) != areas.neighbour(&by) => {
                Self::Planted(by)
            }
            unchanged => unchanged,
        }
    }
}

/// A [`Candidate`] with its symbolic links resolved.
pub(super) struct Resolved {
    pub(super) real: PathBuf,
    /// Who chose this path. Any path that the file's content names has this origin too.
    pub(super) origin: Origin,
    /// The user named it, it is in a tainted area that was not granted, and no link that a server
    /// could have planted leads out of that area or to a credential.
    is_explicit: bool,
    links: Vec<Link>,
}

/// Whether a [`Resolved`] path is mounted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Decision {
    /// The user chose it: mount it, and the package or libraries that it needs.
    Mount,
    /// The user named this file in an area that they did not grant. The file is mounted, and so are
    /// installed packages near it, but nothing else.
    FileOnly,
    /// The sandbox has it already. Follow what it refers to, but mount nothing near it.
    AlreadyVisible,
    /// It is not mounted, and a note tells the user how to grant it.
    Denied,
}

/// The state of one search for what a command needs.
pub(super) struct Trace<'a> {
    pub(super) query: &'a Query<'a>,
    pub(super) areas: Areas<'a>,
    /// The executable that each version manager's shim would run.
    pub(super) shims: BTreeMap<PathBuf, PathBuf>,
    /// Who selected the version, for example by writing `.python-version`.
    pub(super) version_origin: Origin,
    /// The result so far. [`Self::finish`] fills in its mounts, links and hidden paths.
    pub(super) found: Installation,
    /// A Python was met that should [search its working directory last](super::safe_path).
    pub(super) needs_safe_path: bool,
    /// The root of the uv workspace that the command runs in.
    pub(super) uv_workspace: Option<PathBuf>,
    /// The files for which the decision was [`Decision::FileOnly`].
    file_only: BTreeSet<PathBuf>,
    mounts: BTreeMap<PathBuf, String>,
    links: BTreeMap<PathBuf, PathBuf>,
    hidden: BTreeSet<PathBuf>,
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
            found: as_given(query),
            needs_safe_path: false,
            uv_workspace: None,
            file_only: BTreeSet::new(),
            mounts: BTreeMap::new(),
            links: BTreeMap::new(),
            hidden: BTreeSet::new(),
            seen: BTreeSet::new(),
            steps: 0,
        }
    }

    /// Counts one step. Returns `None` once there have been more than [`MAX_STEPS`].
    pub(super) fn count_step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps <= MAX_STEPS).then_some(())
    }

    /// Resolves symbolic links, and works out who chose the result. This mounts nothing.
    pub(super) fn resolve(&mut self, candidate: &Candidate) -> Option<Resolved> {
        self.count_step()?;
        let Walk { real, links } = Walk::of(&candidate.path).ok()?;
        let passed = || links.iter().map(|link| link.path.as_path());
        // Nothing in or through the kernel's own file systems, such as `/proc`, is followed.
        if passed().chain([&*real]).any(is_kernel) {
            return None;
        }
        let areas = &self.areas;
        let suspect_links = || passed().filter(|link| areas.may_be_planted(link));

        // A link, or the final path, in a tainted or neighbouring area lowers the trust.
        let mut origin = candidate.origin.clone();
        for path in suspect_links().chain([&*real]) {
            origin = origin.after_visiting(path, areas);
        }
        let is_explicit = candidate.origin == Origin::User
            && areas.ungranted(&real).is_some_and(|area| {
                let is_harmless = |link| {
                    areas.tainted(link) == Some(area)
                        && !credentials::is_credential_path(&real, area)
                };
                suspect_links().all(is_harmless)
            });
        Some(Resolved { real, origin, is_explicit, links })
    }

    /// Decides whether a path may be mounted. Whoever chose it, this first mounts the runtime that
    /// it is part of, if any.
    pub(super) fn decide(&mut self, resolved: &Resolved) -> Decision {
        let real = &resolved.real;
        if !self.skips_detection(real) {
            prefix::mount_runtime_around(self, real);
        }
        let is_named_file = || resolved.is_explicit && real.is_file();
        let decision = if is_system(real) {
            Decision::AlreadyVisible
        } else if !resolved.origin.is_planted() {
            Decision::Mount
        } else if self.file_only.contains(real)
            || (is_named_file() && self.mount(real, "named by the command line"))
        {
            self.file_only.insert(real.clone());
            Decision::FileOnly
        } else if self.is_visible(real) {
            Decision::AlreadyVisible
        } else {
            self.deny(resolved);
            return Decision::Denied;
        };
        self.keep_links(resolved);
        decision
    }

    /// Tells the user why a path is not mounted.
    fn deny(&mut self, Resolved { real, origin, .. }: &Resolved) {
        match origin {
            Origin::Planted(planted) if planted.is_absolute() && planted != real => {
                self.note(format!(
                    "{planted:?} leads to {real:?}, which is not a runtime. A server could have \
                     planted the first, so it mounts nothing; if you trust it, pass --ro {real:?}"
                ))
            }
            _ => self.suggest_grant(real),
        }
    }

    /// Adds a note on how to grant a path that the command may need, unless it is visible.
    pub(super) fn suggest_grant(&mut self, real: &Path) {
        if !self.is_visible(real) {
            self.note(format!(
                "the command may need {real:?}, which was not granted; \
                 to grant it, pass --ro {real:?}"
            ));
        }
    }

    /// Recreates in the sandbox the symbolic links that led to a path.
    pub(super) fn keep_links(&mut self, resolved: &Resolved) {
        for link in &resolved.links {
            self.link(link.path.clone(), link.target.clone());
        }
    }

    pub(super) fn link(&mut self, path: PathBuf, target: PathBuf) {
        if !self.is_always_visible(&path) {
            self.links.entry(path).or_insert(target);
        }
    }

    /// Mounts a real file or directory, and returns whether it is now visible. A shared directory,
    /// such as the home, and a [forbidden](Areas::is_forbidden) path are never mounted.
    pub(super) fn mount(&mut self, real: &Path, reason: &str) -> bool {
        if self.is_always_visible(real) {
            return true;
        }
        match real.symlink_metadata() {
            _ if self.areas.is_forbidden(real) => return false,
            Ok(found) if found.is_file() => {}
            Ok(found) if found.is_dir() && !self.is_shared(real) => self.hide_credentials_in(real),
            _ => return false,
        }
        self.mounts.entry(real.into()).or_insert_with(|| reason.into());
        true
    }

    /// Mounts a file or directory that nobody named, such as the `package.json` beside a script. If
    /// it is a link, its target must have the same name, or both must be shared libraries, so a
    /// link called `package.json` cannot get a key mounted. A planted link must also stay in its
    /// area.
    pub(super) fn mount_entry(&mut self, path: &Path, reason: &str) -> Option<PathBuf> {
        path.symlink_metadata().ok()?;
        let resolved = self.resolve(&Origin::User.chose(path))?;
        let is_same_kind = path.file_name() == resolved.real.file_name()
            || [path, &resolved.real].map(read::name).into_iter().all(prefix::is_shared_object);
        if is_same_kind && (resolved.is_explicit || !resolved.origin.is_planted()) {
            if self.mount(&resolved.real, reason) {
                self.keep_links(&resolved);
                return Some(resolved.real);
            }
        } else if self.is_visible(&resolved.real) {
            self.keep_links(&resolved);
        } else {
            self.deny(&resolved);
        }
        None
    }

    /// Hides files such as `.env` and `.npmrc` in a directory that is mounted.
    pub(super) fn hide_credentials_in(&mut self, dir: &Path) {
        if self.first_visit("credentials", dir) {
            let found = credentials::candidates(dir).into_iter().filter(|path| path.exists());
            self.hidden.extend(found.filter_map(|path| Some(Walk::of(&path).ok()?.real)));
        }
    }

    /// The text of a settings file and who wrote it. A planted link to another file is not read.
    pub(super) fn settings(&mut self, path: &Path) -> Option<(String, Origin)> {
        path.symlink_metadata().ok()?;
        let resolved = self.resolve(&Origin::User.chose(path))?;
        let is_redirected =
            resolved.origin.is_planted() && !self.query.tainted.contains(&resolved.real);
        if is_redirected { None } else { Some((read::text(&resolved.real)?, resolved.origin)) }
    }

    pub(super) fn note(&mut self, note: String) {
        let notes = &mut self.found.notes;
        if notes.len() < MAX_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// Whether this is the first call with this `role` and `path`. It stops loops and repeated
    /// work.
    pub(super) fn first_visit(&mut self, role: &'static str, path: &Path) -> bool {
        self.seen.insert((role, path.into()))
    }

    pub(super) fn is_shared(&self, dir: &Path) -> bool {
        shared::is_shared(self.query, dir)
    }

    /// Whether the sandbox has this path in any case: it is a system directory or a grant.
    pub(super) fn is_always_visible(&self, path: &Path) -> bool {
        is_system(path) || self.areas.is_granted(path)
    }

    /// Whether not to look for a runtime here: it is a system directory, or a grant in which a
    /// server could have faked a runtime's layout.
    pub(super) fn skips_detection(&self, path: &Path) -> bool {
        is_system(path) || (self.areas.is_granted(path) && self.areas.tainted(path).is_some())
    }

    pub(super) fn is_visible(&self, path: &Path) -> bool {
        self.is_always_visible(path) || self.is_mounted(path)
    }

    pub(super) fn is_mounted(&self, path: &Path) -> bool {
        path.ancestors().any(|dir| self.mounts.contains_key(dir))
    }

    /// The result, without the mounts and links that another mount already provides.
    pub(super) fn finish(mut self, program: PathBuf) -> Installation {
        // A virtual environment may be called `.env`, so nothing that holds a mount is hidden.
        let is_needed = |path: &Path| self.mounts.keys().any(|mount| mount.starts_with(path));
        let hides = |path: &&PathBuf| self.is_mounted(path) && !is_needed(path);
        let hidden = self.hidden.iter().filter(hides).filter(|path| !self.is_always_visible(path));
        let hidden: Vec<PathBuf> = hidden.cloned().collect();
        for path in hidden.iter().filter(|path| read::name(path) == ".env") {
            self.note(format!(
                "{path:?} is hidden from the server; pass what it needs of that with --env"
            ));
        }
        let is_outermost = |path: &Path| !path.parent().is_some_and(|dir| self.is_mounted(dir));
        let mounts = self.mounts.iter().filter(|(path, _)| is_outermost(path));
        let links = self.links.iter().filter(|(path, _)| !self.is_mounted(path));
        let mounts = mounts.map(|(path, reason)| (path.clone(), reason.clone())).collect();
        let links =
            links.map(|(path, to)| Link { path: path.clone(), target: to.clone() }).collect();
        let notes = [&self.found.start.notes[..], &self.found.notes].concat();
        Installation { program, mounts, links, hidden, notes, ..self.found }
    }
}

/// Whether this is in a directory that every sandbox has, such as `/usr`.
pub(super) fn is_system(path: &Path) -> bool {
    DIRECTORIES.iter().chain(&["/etc/alternatives"]).any(|dir| path.starts_with(dir))
}
