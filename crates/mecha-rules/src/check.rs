//! Checking one path.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use crate::git_directory;
use crate::references::References;
use crate::rules::protected::{
    CACHES, CONFIGS, DEPENDENCIES, ENVIRONMENT_MARKERS, ENVIRONMENT_PARTS, LAYOUT, REDIRECTIONS,
    REDIRECTS, REPOSITORY,
};
use crate::spelling::{Folded, Known, may_be_short_name};
use crate::{Cause, Denial, Policy, Scope, look, pattern};

/// What a server wants to do to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Make a file or directory there, or change the one that is there.
    Write,
    /// Remove it.
    Remove,
    /// Put a link there, or something that has been moved.
    Replace,
    /// Move it away, with all that it holds.
    Move,
}

/// A change that the path's name allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Permit {
    /// No rule on names or content applies here.
    Open,
    /// These are the user's files, so [`content`](crate::content) and
    /// [`git_directory::check_new`] still have a say.
    Granted,
    /// Only if this directory is the server's own, in memory.
    Cache(PathBuf),
}

/// How a file is to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// As it is.
    Plain,
    /// As a secret if it holds a private key, and otherwise as it is.
    UnlessKey,
    /// As a placeholder, unless it is committed.
    Secret,
    /// Without its credentials: a repository's config or reflog.
    GitConfig,
    /// As empty.
    Hidden,
    /// Not at all: it lies in a hidden directory.
    Absent,
}

/// Applies the rules to real, absolute paths.
pub struct Checker {
    policy: Policy,
    /// The deepest come first.
    scopes: Vec<(Known, Scope)>,
    references: References,
}

impl Checker {
    /// Reads no file yet.
    pub fn new(mut policy: Policy) -> Self {
        let scopes = policy.scopes.drain(..).map(|(path, scope)| (Known::new(path.into()), scope));
        let mut scopes: Vec<_> = scopes.collect();
        scopes.sort_by_key(|(path, _)| std::cmp::Reverse(path.depth()));
        Self { policy, scopes, references: References::default() }
    }

    /// Whether the server may make this change.
    pub fn change(&mut self, path: &Path, change: Change) -> Result<Permit, Denial> {
        let original = self.original(path);
        let folded = Folded::new(&original);
        let (depth, scope) = self.scope(&folded, false);
        let top = folded.prefix(depth);
        let permit = match scope {
            Scope::Open { writable: true } => Permit::Open,
            Scope::Granted { writable: true } => self.change_granted(&folded, depth, change)?,
            Scope::Hidden => return Err(Denial::new(top, Cause::Hidden)),
            _ => return Err(Denial::new(top, Cause::ReadOnly)),
        };
        if let (depth, Scope::Protected) = self.scope(&folded, true)
            && !matches!(permit, Permit::Cache(_))
        {
            return Err(Denial::protected(folded.prefix(depth), "a program on the host obeys it"));
        }
        let names_count =
            matches!(scope, Scope::Granted { .. }) && !matches!(permit, Permit::Cache(_));
        let mut known = self.scopes.iter().map(|(path, _)| path).chain(&self.references.protected);
        let is_immovable = matches!(change, Change::Replace | Change::Move)
            && (known.any(|known| known.lies_below(&folded))
                || names_count && pattern::starts_pattern(&folded.parts));
        if is_immovable || change == Change::Move && names_count && holds_protected_or_secret(path)?
        {
            return Err(Denial::new(path, Cause::Immovable));
        }
        Ok(permit)
    }

    /// How the server is to read this file. Of a directory, only `Hidden` and `Absent` count.
    pub fn reading(&mut self, path: &Path) -> Result<Reading, Denial> {
        let original = self.original(path);
        let folded = Folded::new(&original);
        let (depth, scope) = self.scope(&folded, false);
        let length = folded.parts.len();
        match scope {
            Scope::Hidden if depth == length => return Ok(Reading::Hidden),
            Scope::Hidden => return Ok(Reading::Absent),
            // A flag named this very path.
            _ if depth == length => return Ok(Reading::Plain),
            _ => {}
        }
        // Where it can be written, a rewrite would lose what was taken out.
        let has_urls = |index: &usize| {
            folded.is_one_of(*index, &["logs"])
                || *index == length - 1 && folded.is_one_of(*index, CONFIGS)
        };
        for index in (depth..length).filter(has_urls) {
            if self.scope(&folded, true).1 != (Scope::Open { writable: true })
                && git_directory::is_repository(folded.prefix(index))?
            {
                return Ok(Reading::GitConfig);
            }
        }
        if matches!(scope, Scope::Open { .. }) {
            return Ok(Reading::Plain);
        }
        refuse_short_names(&folded, depth)?;
        // Packages are public, and some need the keys that they ship. In `.git`, any name can be made.
        let lies_in = |name| (depth..length - 1).any(|index| folded.is_one_of(index, &[name]));
        let is_package = lies_in("node_modules")
            || lies_in("site-packages") && environment(&folded, depth)?.is_some();
        if is_package && !lies_in(".git") {
            return Ok(Reading::Plain);
        }
        self.references.search(&folded, depth, &self.policy)?;
        Ok(if self.is_secret(&folded) { Reading::Secret } else { Reading::UnlessKey })
    }

    /// The file whose rules apply to `path`.
    fn original<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        match pattern::original(path) {
            Cow::Owned(_) if self.scopes.iter().any(|(known, _)| known.path == path) => path.into(),
            original => original,
        }
    }

    /// The nearest scope, and how many components its path has.
    fn scope(&self, path: &Folded<'_>, with_protected: bool) -> (usize, Scope) {
        let applies = |(known, scope): &&(Known, Scope)| {
            let opens = matches!(scope, Scope::Open { .. } | Scope::Granted { writable: true });
            (with_protected || *scope != Scope::Protected) && known.holds(path, !opens)
        };
        let nearest = self.scopes.iter().find(applies);
        nearest
            .map_or((0, Scope::Open { writable: false }), |(known, scope)| (known.depth(), *scope))
    }

    fn is_secret(&self, path: &Folded<'_>) -> bool {
        let mut other_names = self.references.other_names(path);
        pattern::names_secret(&path.parts) || other_names.any(|name| pattern::is_secret(&name))
    }

    /// Only what lies below the grant, whose path has `depth` components, is checked by its name.
    fn change_granted(
        &mut self,
        path: &Folded<'_>,
        depth: usize,
        change: Change,
    ) -> Result<Permit, Denial> {
        let length = path.parts.len();
        // A flag named this very file.
        if depth == length && path.path.is_file() {
            return Ok(Permit::Open);
        }
        refuse_short_names(path, depth)?;
        let mut in_repository = false;
        for index in depth..length {
            let (parent, here) = (path.prefix(index), path.prefix(index + 1));
            let is_last = index + 1 == length;
            let removes = is_last && matches!(change, Change::Remove | Change::Move);
            let redirects = path.is_one_of(index, REDIRECTIONS) || path.is_one_of(index, CONFIGS);
            if (redirects || removes && path.is_one_of(index, LAYOUT))
                && git_directory::is_repository(parent)?
            {
                return Err(Denial::protected(here, REDIRECTS));
            }
            match pattern::reason(&path.parts[..=index]).filter(|_| !in_repository) {
                Some(REPOSITORY) if !is_last && git_directory::is_repository(here)? => {
                    in_repository = self.policy.git_write;
                    in_repository
                        .then_some(())
                        .ok_or_else(|| Denial::new(here, Cause::Repository))?;
                }
                Some(_)
                    if path.is_one_of(index, &["node_modules"])
                        && path.is_one_of(index + 1, CACHES) =>
                {
                    return Ok(Permit::Cache(path.prefix(index + 2).to_owned()));
                }
                Some(reason) => return Err(Denial::protected(here, reason)),
                None => {}
            }
        }
        if let Some(dir) = environment(path, depth)? {
            return Err(Denial::protected(dir, DEPENDENCIES));
        }
        self.references.search(path, depth, &self.policy)?;
        let mut referred = self.references.protected.iter();
        if let Some(known) = referred.find(|known| known.depth() > depth && known.holds(path, true))
        {
            return Err(Denial::protected(&known.path, "git or a protected link refers to it"));
        }
        if depth < length && !in_repository && self.is_secret(path) {
            return Err(Denial::new(path.path, Cause::SecretChanged));
        }
        Ok(Permit::Granted)
    }
}

/// The Python environment that `path` lies in, at or below the grant.
fn environment<'a>(path: &Folded<'a>, depth: usize) -> Result<Option<&'a Path>, Denial> {
    let first = if path.is_one_of(depth, ENVIRONMENT_PARTS) { depth } else { depth + 1 };
    for dir in (first..path.parts.len()).map(|depth| path.prefix(depth)) {
        for marker in ENVIRONMENT_MARKERS {
            if look::exists(&dir.join(marker))? {
                return Ok(Some(dir));
            }
        }
    }
    Ok(None)
}

/// Whether anything below `top` is protected or secret by its name, or is a repository.
fn holds_protected_or_secret(top: &Path) -> Result<bool, Denial> {
    let is_directory = look::file_type(top)?.is_some_and(|kind| kind.is_dir());
    let mut pending = Vec::from_iter(is_directory.then(|| top.to_owned()));
    while let Some(dir) = pending.pop() {
        for (path, kind) in look::list(&dir, |_| true)? {
            let original = pattern::original(&path);
            let folded = Folded::new(&original);
            if pattern::reason(&folded.parts).is_some()
                || pattern::names_secret(&folded.parts)
                || folded.is_one_of(folded.parts.len() - 1, &["head"])
                    && git_directory::is_repository(&dir)?
            {
                return Ok(true);
            }
            pending.extend(kind.is_dir().then(|| path.clone()));
        }
    }
    Ok(false)
}

/// On Windows' file systems `GIT~1` is `.git`. Such an alias exists without being listed.
fn refuse_short_names(path: &Folded<'_>, depth: usize) -> Result<(), Denial> {
    for index in (depth..path.parts.len()).filter(|index| may_be_short_name(&path.parts[*index])) {
        let here = path.prefix(index + 1);
        if look::exists(here)? && !look::is_in_listing(here)? {
            return Err(Denial::protected(here, "it is the short name of another file"));
        }
    }
    Ok(())
}
