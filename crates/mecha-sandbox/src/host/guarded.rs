//! What in the granted directories must be guarded.
//!
//! A writable directory is a way out: what is written there may later be run on the host by git,
//! an agent, an editor or a shell.

use std::collections::BTreeSet;
use std::fs::{self, FileType};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use mecha_config::{McpServerConfig, SandboxConfig};

use super::git::{Repository, UserConfig};
use super::walk::Walk;
use super::{Facts, Granted};
use crate::{Mount, MountKind, SandboxError};

/// Names at the top of a writable directory or a repository in it, and who acts on them.
#[rustfmt::skip]
const PROTECTED: [(&str, &[&str]); 5] = [
    ("it says what mecha grants", &["mecha.toml", "mecha.lock"]),
    ("an agent's config", &[
        ".mcp.json", ".claude", ".claude.json", ".codex", ".cursor", ".gemini", ".windsurf", ".cline",
        ".clinerules", ".roo", ".continue", ".kiro", ".amazonq", ".opencode", "opencode.json",
        "opencode.jsonc", ".aider.conf.yml",
    ]),
    ("an editor's config", &[
        ".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json", ".exrc", ".nvim.lua",
        ".dir-locals.el",
    ]),
    ("git or its hooks act on it", &[
        ".gitconfig", ".gitmodules", ".githooks", ".husky", ".pre-commit-config.yaml", "lefthook.yml",
        ".lefthook.yml", "lefthook-local.yml",
    ]),
    ("a shell runs it", &[
        ".envrc", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".profile", ".zshrc",
        ".zshenv", ".zprofile", ".zlogin",
    ]),
];

/// The Landlock ABI from which the host's sockets are shut without being masked.
pub(crate) const SOCKETS_ABI: u32 = 9;

/// Fills in the guards, the outside git directories and the git identity.
pub(super) fn survey(
    facts: &mut Facts,
    policy: &SandboxConfig,
    server: &McpServerConfig,
) -> Result<(), SandboxError> {
    let mut survey = Survey {
        facts,
        git_write: policy.git_write,
        user_config: UserConfig::default(),
        seen: BTreeSet::new(),
        mounts: Vec::new(),
        notes: Vec::new(),
    };
    if facts.paths.granted().next().is_some() {
        let repository = facts
            .paths
            .workspace
            .as_ref()
            .and_then(|dir| Repository::at(&dir.path, &facts.paths.tainted));
        survey.user_config = UserConfig::read(&facts.env, &facts.caller, repository.as_ref());
    }
    facts
        .paths
        .granted()
        .filter(|granted| granted.is_dir)
        .try_for_each(|dir| survey.granted(dir))?;
    let mecha_config = facts.caller.config_home.as_ref().map(|dir| dir.join("mecha"));
    let origin = server.origin.as_ref().and_then(|origin| std::path::absolute(origin).ok());
    let lock = origin.as_ref().map(|origin| origin.with_file_name("mecha.lock"));
    for path in [mecha_config, origin, lock].iter().flatten() {
        survey.protect(path, PROTECTED[0].0)?;
    }
    for path in survey.user_config.files.clone() {
        survey.protect(&path, "your git config")?;
    }
    let Survey { mounts, notes, user_config, .. } = survey;
    facts.guarded = mounts;
    facts.identity = user_config.identity;
    facts.notes.extend(notes);
    Ok(())
}

struct Survey<'a> {
    facts: &'a Facts,
    git_write: bool,
    user_config: UserConfig,
    seen: BTreeSet<PathBuf>,
    mounts: Vec<Mount>,
    notes: Vec<String>,
}

impl Survey<'_> {
    fn granted(&mut self, dir: &Granted) -> Result<(), SandboxError> {
        let entries = self.list(&dir.path)?;
        if self.facts.landlock_abi < Some(SOCKETS_ABI) {
            let named =
                |path: &Path| self.facts.paths.granted().any(|granted| granted.path == path);
            let sockets = entries.iter().filter(|(path, kind)| kind.is_socket() && !named(path));
            self.mounts
                .extend(sockets.map(|(path, _)| {
                    Mount::new(path, MountKind::Hidden, "a socket of the host's")
                }));
        }
        self.outside_git(dir);
        if !dir.writable {
            return Ok(());
        }
        if let Some(bare) = Repository::bare(&dir.path) {
            return self.writable_git(&bare);
        }
        self.project(&dir.path, &entries)?;
        // A directory of projects holds its repositories deeper than a project does.
        let depth = if has(&entries, ".git") { 1 } else { 2 };
        self.nested(&entries, depth)
    }

    /// Mounts the git directory of a linked worktree or a submodule.
    fn outside_git(&mut self, dir: &Granted) {
        let Some(repository) = Repository::at(&dir.path, &self.facts.paths.tainted) else { return };
        let granted =
            |path: &Path| self.facts.paths.granted().any(|granted| path.starts_with(&granted.path));
        if repository.points_back {
            let reason = "the repository that this worktree or submodule belongs to";
            self.mounts.push(Mount::bind(
                &repository.common,
                dir.writable && self.git_write,
                reason,
            ));
        } else if !granted(&repository.dir) {
            let (work, dir) = (dir.path.display(), repository.dir.display());
            self.notes.push(format!("git will not work: {dir} does not point back at {work}; if it is the right repository, grant it with --ro"));
        }
    }

    fn nested(
        &mut self,
        entries: &[(PathBuf, FileType)],
        depth: usize,
    ) -> Result<(), SandboxError> {
        for (dir, _) in
            entries.iter().filter(|(path, kind)| kind.is_dir() && !path.ends_with(".git"))
        {
            if self.exists(&dir.join(".git"))? {
                self.project(dir, &self.list(dir)?)?;
            } else if depth > 1 && !dir.ends_with("node_modules") {
                self.nested(&self.list(dir)?, depth - 1)?;
            }
        }
        Ok(())
    }

    fn project(&mut self, dir: &Path, entries: &[(PathBuf, FileType)]) -> Result<(), SandboxError> {
        if !self.seen.insert(dir.to_owned()) {
            return Ok(());
        }
        for (reason, names) in PROTECTED {
            for name in names.iter().filter(|name| has(entries, name)) {
                self.protect(&dir.join(name), reason)?;
            }
        }
        if has(entries, ".git") { self.repository(dir) } else { Ok(()) }
    }

    fn repository(&mut self, work: &Path) -> Result<(), SandboxError> {
        let dot_git = work.join(".git");
        // One that cannot be looked into must not pass for one with nothing in it.
        self.exists(&dot_git.join("HEAD"))?;
        let repository = Repository::at(work, &self.facts.paths.tainted);
        let opened = repository.as_ref().is_some_and(|repository| {
            self.git_write
                || self
                    .facts
                    .paths
                    .granted()
                    .any(|dir| dir.writable && dir.path == repository.common)
        });
        if !(opened && repository.as_ref().is_some_and(|repository| repository.dir == dot_git)) {
            self.protect_alone(&dot_git, "the repository, which only --git-write opens")?;
        }
        let Some(repository) = repository else { return Ok(()) };
        if opened {
            self.writable_git(&repository)?;
        } else {
            self.protect_alone(&repository.common, "the repository, which only --git-write opens")?;
        }
        for path in repository.hooks_and_config(
            work,
            &self.facts.caller,
            self.user_config.hooks_path.as_deref(),
        ) {
            self.protect(&path, "git runs it, or what it names")?;
        }
        for submodule in Repository::submodules(work) {
            if self.exists(&submodule.join(".git"))? {
                self.project(&submodule, &self.list(&submodule)?)?;
            }
        }
        Ok(())
    }

    /// Guards all that can redirect hooks or config in a git directory that is otherwise writable.
    fn writable_git(&mut self, repository: &Repository) -> Result<(), SandboxError> {
        let reason = "it can redirect git's hooks or config";
        for (path, must_not_appear) in repository.redirections() {
            if self.exists(&path)? {
                self.protect(&path, reason)?;
            } else if must_not_appear {
                self.mounts.push(Mount::new(path, MountKind::Forbidden, reason));
            }
        }
        if repository.points_back && repository.dir != repository.common {
            self.mounts.push(Mount::bind(
                &repository.dir,
                true,
                "--git-write: this worktree's own state",
            ));
        }
        Ok(())
    }

    /// Protects a path and, in a directory, whatever its links lead to.
    fn protect(&mut self, path: &Path, reason: &str) -> Result<(), SandboxError> {
        let Some(real) = self.protect_alone(path, reason)? else { return Ok(()) };
        for (link, _) in self.list(&real)?.iter().filter(|(_, kind)| kind.is_symlink()) {
            self.protect_alone(link, reason)?;
        }
        Ok(())
    }

    /// Protects a path and the links on the way to it. Making a path read-only grants nothing, so
    /// any link may be followed here.
    fn protect_alone(
        &mut self,
        path: &Path,
        reason: &str,
    ) -> Result<Option<PathBuf>, SandboxError> {
        if !self.exists(path)? {
            return Ok(None);
        }
        let dangling = || {
            let mut walk = Walk::of(path.parent()?).ok()?;
            walk.real.push(path.file_name()?);
            Some(walk)
        };
        let Some(walk) = Walk::of(path).ok().or_else(dangling) else { return Ok(None) };
        let paths = walk.links.iter().map(|link| &link.path).chain([&walk.real]);
        self.mounts.extend(paths.map(|path| Mount::new(path, MountKind::Protected, reason)));
        Ok(Some(walk.real))
    }

    fn list(&self, dir: &Path) -> Result<Vec<(PathBuf, FileType)>, SandboxError> {
        let entry = |entry: io::Result<fs::DirEntry>| {
            entry.and_then(|entry| Ok((entry.path(), entry.file_type()?))).ok()
        };
        let entries = fs::read_dir(dir).map(|entries| entries.filter_map(entry).collect());
        Ok(self.unless_locked(dir, entries)?.unwrap_or_default())
    }

    fn exists(&self, path: &Path) -> Result<bool, SandboxError> {
        Ok(self.unless_locked(path, fs::symlink_metadata(path))?.is_some())
    }

    /// A server could lock a directory of the caller's, and unlock it once the next launch has
    /// found nothing there to guard.
    fn unless_locked<T>(
        &self,
        path: &Path,
        result: io::Result<T>,
    ) -> Result<Option<T>, SandboxError> {
        if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
            && let Some((locked, status)) =
                path.ancestors().find_map(|dir| Some((dir, fs::metadata(dir).ok()?)))
            && status.is_dir()
            && status.uid() == self.facts.caller.user.uid
            && self.facts.paths.tainted.contains(locked)
            && !self.facts.paths.hidden.iter().any(|hidden| locked.starts_with(hidden))
        {
            let cause = format!(
                "{} cannot be read, so what it holds cannot be protected",
                locked.display()
            );
            return Err(SandboxError::confinement(cause)
                .with_help("open it with `chmod u+rx`, or mask it with --hide"));
        }
        Ok(result.ok())
    }
}

fn has(entries: &[(PathBuf, FileType)], name: &str) -> bool {
    entries.iter().any(|(path, _)| path.file_name().is_some_and(|own| own == name))
}
