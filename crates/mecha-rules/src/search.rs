//! Finding every existing path that a rule applies to, for where no seccomp supervisor checks each call.
//!
//! Each verdict is the [`Checker`]'s. This only chooses the paths to ask about.

use std::collections::BTreeMap;
use std::fs::FileType;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use mecha_state::untrusted::{self, Follow};

use crate::git_directory;
use crate::rules::protected::{CACHES, CONFIGS, LAYOUT};
use crate::spelling::Folded;
use crate::{Cause, Change, Checker, Denial, Permit, Policy, Reading, Scope, content, look};

/// A search gives up on a directory with more files and directories than this below it.
pub const MAX_ENTRIES: usize = 1_000_000;
/// Stands for any ordinary name in a directory.
const ANY_NAME: &str = "#";

/// What the rules say of a path that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// It cannot be changed, though the directory that holds it can.
    Protected(Cause),
    /// It reads as a placeholder.
    Secret {
        /// Whether a program on the host would also obey what a server wrote there.
        is_obeyed: bool,
    },
    /// A git config with credentials, which reads as these bytes.
    GitConfig(Vec<u8>),
    /// A writable directory that git takes for a repository.
    Repository,
    /// A test runner's cache in protected dependencies.
    Cache,
    /// It could not be examined.
    Unreadable,
    /// It holds more than [`MAX_ENTRIES`].
    TooLarge,
}

/// Findings by their real paths.
pub type Findings = BTreeMap<PathBuf, Finding>;

/// Searches one launch's grants.
pub struct Search {
    checker: Checker,
    roots: Vec<PathBuf>,
}

impl Search {
    /// Reads no directory yet.
    pub fn new(policy: Policy) -> Self {
        let is_root = |path: &PathBuf, scope: &Scope| match scope {
            // The kernel's files are nobody's secrets, and reading some has effects.
            Scope::Granted { .. } => !path.starts_with("/sys"),
            // A flag that opens a repository does not show the credentials in its config.
            Scope::Open { .. } => is_repository_name(path),
            Scope::Protected | Scope::Hidden => false,
        };
        let scopes = policy.scopes.iter().map(|(path, scope)| (PathBuf::from(path), scope));
        let roots = scopes.filter(|(path, scope)| is_root(path, scope) && path.is_dir());
        Self { roots: roots.map(|(path, _)| path).collect(), checker: Checker::new(policy) }
    }

    /// Searches all grants. `entering` hears of each directory before it is read.
    pub fn everywhere(&mut self, entering: &mut dyn FnMut(&Path)) -> Findings {
        let mut found = Findings::new();
        self.below(&self.roots.clone(), entering, &mut found);
        found
    }

    /// Searches a path that has just appeared or changed, and all below it.
    pub fn at(&mut self, path: &Path, entering: &mut dyn FnMut(&Path)) -> Findings {
        let mut found = Findings::new();
        let outcome = self.changed(path, entering, &mut found);
        record_failure(outcome, &mut found);
        found
    }

    fn changed(
        &mut self,
        path: &Path,
        entering: &mut dyn FnMut(&Path),
        found: &mut Findings,
    ) -> Result<(), Denial> {
        let Some((dir, kind)) = path.parent().zip(look::file_type(path)?) else { return Ok(()) };
        // One such name changes what the others in its directory mean.
        if is_named(path, LAYOUT) && git_directory::is_repository(dir)? {
            self.below(&[dir.to_owned()], entering, found);
            return Ok(());
        }
        let refusal = self.refusal(&dir.join(ANY_NAME))?;
        let is_open = refusal.is_none();
        self.entry(path, kind, is_open, found)?;
        // It was so from the start, even if it lies in a directory that is open, such as `/tmp`.
        let is_read_only_grant =
            refusal == Some(Cause::ReadOnly) && self.roots.iter().any(|root| root == dir);
        // So does a `pyvenv.cfg`, which makes the directory itself protected.
        if let Some(above) = dir.parent().filter(|_| !is_open && !is_read_only_grant)
            && let Some(kind) = look::file_type(dir)?
            && self.refusal(&above.join(ANY_NAME))?.is_none()
        {
            self.entry(dir, kind, true, found)?;
        }
        if kind.is_dir() && self.is_worth_entering(path)? {
            self.below(&[path.to_owned()], entering, found);
        }
        Ok(())
    }

    /// Lists all directories before it checks any file, since a link or a git config in one
    /// directory can make a file in another protected.
    fn below(&mut self, tops: &[PathBuf], entering: &mut dyn FnMut(&Path), found: &mut Findings) {
        let mut directories = Vec::new();
        for top in tops {
            let (mut pending, mut count) = (vec![top.clone()], 0);
            while let Some(dir) = pending.pop() {
                entering(&dir);
                let outcome = look::list(&dir, |_| true).and_then(|entries| {
                    count += entries.len();
                    for (path, _) in entries.into_iter().filter(|(_, kind)| kind.is_dir()) {
                        if !tops.contains(&path) && self.is_worth_entering(&path)? {
                            pending.push(path);
                        }
                    }
                    Ok(())
                });
                record_failure(outcome, found);
                if count > MAX_ENTRIES {
                    found.insert(top.clone(), Finding::TooLarge);
                    return;
                }
                directories.push(dir);
            }
        }
        for dir in directories {
            entering(&dir);
            let outcome = self.directory(&dir, found);
            record_failure(outcome, found);
        }
    }

    /// A protected directory is entered too, for its secrets. Otherwise a server could uncover
    /// those of any directory, by putting a `pyvenv.cfg` there.
    fn is_worth_entering(&mut self, dir: &Path) -> Result<bool, Denial> {
        if dir.ends_with(".git/objects") {
            return Ok(false);
        }
        Ok(match self.checker.reading(&dir.join(ANY_NAME))? {
            Reading::Absent => false,
            Reading::Plain => dir.ancestors().any(|above| {
                is_repository_name(above) && self.roots.iter().any(|root| root == above)
            }),
            _ => true,
        })
    }

    fn directory(&mut self, dir: &Path, found: &mut Findings) -> Result<(), Denial> {
        let is_open = self.refusal(&dir.join(ANY_NAME))?.is_none();
        if is_open && git_directory::is_repository(dir)? {
            found.insert(dir.to_owned(), Finding::Repository);
        }
        for (path, kind) in look::list(dir, |_| true)? {
            let outcome = self.entry(&path, kind, is_open, found);
            record_failure(outcome, found);
        }
        Ok(())
    }

    /// `is_open` says whether the directory that holds `path` can be changed.
    fn entry(
        &mut self,
        path: &Path,
        kind: FileType,
        is_open: bool,
        found: &mut Findings,
    ) -> Result<(), Denial> {
        let refusal = match is_open {
            true if kind.is_dir() => self.refusal(&path.join(ANY_NAME))?,
            true => self.refusal(path)?,
            false => None,
        };
        // What the user hid has its own stand-in.
        let refusal = refusal.filter(|cause| *cause != Cause::Hidden);
        let finding = if kind.is_dir() || kind.is_symlink() {
            refusal.map(Finding::Protected)
        } else {
            self.file(path, kind, refusal, is_open)?
        };
        if kind.is_dir() && finding.is_some() {
            for cache in CACHES.iter().map(|name| path.join(name)) {
                if matches!(self.checker.change(&cache, Change::Write), Ok(Permit::Cache(_)))
                    && look::file_type(&cache)?.is_some_and(|kind| kind.is_dir())
                {
                    found.insert(cache, Finding::Cache);
                }
            }
        }
        found.extend(finding.map(|finding| (path.to_owned(), finding)));
        Ok(())
    }

    fn file(
        &mut self,
        path: &Path,
        kind: FileType,
        refusal: Option<Cause>,
        is_open: bool,
    ) -> Result<Option<Finding>, Denial> {
        let is_obeyed = matches!(refusal, Some(Cause::Protected(_)));
        let secret = Ok(Some(Finding::Secret { is_obeyed }));
        let reading = match self.checker.reading(path)? {
            // With --git-write a server can remove `HEAD`, so that this is no repository any more.
            Reading::UnlessKey
                if is_named(path, CONFIGS) && path.parent().is_some_and(is_repository_name) =>
            {
                Reading::GitConfig
            }
            Reading::UnlessKey if kind.is_file() && may_be_key(path)? => Reading::Secret,
            reading => reading,
        };
        let refusal = match reading {
            Reading::GitConfig => match small_file(path).map(|bytes| content::git_config(&bytes)) {
                Some(Some(config)) => return Ok(Some(Finding::GitConfig(config))),
                Some(None) => refusal,
                None if look::exists(path)? => return secret,
                None => None,
            },
            Reading::Secret => match small_file(path) {
                Some(bytes) if content::is_committed(path, &bytes) => {
                    refusal.or(is_open.then_some(Cause::SecretChanged))
                }
                _ => return secret,
            },
            _ => refusal,
        };
        Ok(refusal.map(Finding::Protected))
    }

    /// Why a server may not write `path`, if it may not.
    fn refusal(&mut self, path: &Path) -> Result<Option<Cause>, Denial> {
        match self.checker.change(path, Change::Write) {
            Ok(Permit::Open | Permit::Granted) => Ok(None),
            Ok(Permit::Cache(_)) => Ok(Some(Cause::ReadOnly)),
            Err(denial) if denial.cause == Cause::Unreadable => Err(denial),
            Err(denial) => Ok(Some(denial.cause)),
        }
    }
}

fn record_failure(outcome: Result<(), Denial>, found: &mut Findings) {
    found.extend(outcome.err().map(|denial| (denial.path.into(), Finding::Unreadable)));
}

fn is_named(path: &Path, names: &[&str]) -> bool {
    Folded::new(path.file_name().unwrap_or_default().as_ref()).is_one_of(0, names)
}

fn is_repository_name(dir: &Path) -> bool {
    dir.as_os_str().as_encoded_bytes().ends_with(b".git")
}

/// A file that a server has locked, or holds a lease on, counts as a key, since it can undo that.
fn may_be_key(path: &Path) -> Result<bool, Denial> {
    let Some(status) = look::found(path, path.symlink_metadata())? else { return Ok(false) };
    if !content::KEY_SIZES.contains(&status.size()) {
        return Ok(false);
    }
    let is_key = untrusted::open(path, Follow::Parents)
        .and_then(|file| content::is_private_key(path, &file, status.size()));
    Ok(look::found(path, is_key).map_or(true, |is_key| is_key == Some(true)))
}

/// All of a small, regular file.
fn small_file(path: &Path) -> Option<Vec<u8>> {
    let status = path.symlink_metadata().ok()?;
    (status.is_file() && status.size() <= content::MAX_BYTES).then_some(())?;
    untrusted::read(path, Follow::Parents, content::MAX_BYTES).ok()
}
