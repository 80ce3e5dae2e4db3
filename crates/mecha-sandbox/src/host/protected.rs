//! What must be protected in the granted directories on account of files outside them: the user's own
//! configs, and a repository that lies above or beside a grant. `mecha-rules` checks all else.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use mecha_rules::rules::protected::{MECHA, REDIRECTS, REGISTRY_SETTINGS};
use mecha_state::walk::Walk;
use mecha_workspace::{Entries, Look, Repository, UserConfig};

use super::{Caller, Enclosing, Files, Granted, Host};
use crate::{Mount, MountKind, Planner, Protection, Request, SandboxError};

/// The Landlock ABI from which the host's sockets are shut without being masked.
pub(crate) const SOCKETS_ABI: u32 = 9;

const CLOSED: &str = "the repository, which only --git-write opens";

/// Fills in the protected paths, the outside git directories and the user's git config.
pub(super) fn find(files: &mut Files, planner: &Planner<'_>) -> Result<(), SandboxError> {
    let Request { policy, server, host, .. } = planner.request;
    refuse_writable_config(host, files.protection == Protection::Supervisor)?;
    let look = Look::new(&host.paths, host.caller.user.uid);
    let repository = host.paths.workspace.as_ref().and_then(|dir| Repository::at(&dir.path, &look));
    let enclosing = Enclosing::find(planner.request, &look);
    let repository = repository.or_else(|| Some(enclosing.as_ref()?.repository.clone()));
    let user_config = match host.paths.granted().next() {
        Some(_) => UserConfig::read(&host.env, &host.caller, repository.as_ref(), &look),
        None => UserConfig::default(),
    };
    let mut search = Search {
        host,
        hides_sockets: planner.platform().landlock_abi < Some(SOCKETS_ABI),
        look: &look,
        git_write: policy.git_write,
        user_hooks: &user_config.commands,
        mounts: Vec::new(),
        notes: user_config.notes.clone(),
    };
    host.paths.granted().filter(|granted| granted.is_dir).for_each(|dir| search.granted(dir));
    if let Some(enclosing) = &enclosing {
        search.enclosing(enclosing);
    }
    let mecha_config = host.caller.dirs.config.clone();
    let origin = server.origin.as_ref().and_then(|origin| std::path::absolute(origin).ok());
    let lock = origin.as_ref().map(|origin| origin.with_file_name("mecha.lock"));
    for path in [mecha_config, origin, lock].iter().flatten() {
        search.protect(path, MECHA);
    }
    let link = |path| Mount::new(path, MountKind::Protected, "it leads to a secret");
    let links = mecha_config::secret_files::known(|known| known.links.clone());
    search.mounts.extend(links.into_iter().map(link));
    for path in &user_config.files {
        search.protect(path, "your git config");
    }
    if host.paths.granted().any(|granted| granted.writable) {
        for path in registry_settings(&host.caller) {
            search.protect(&path, "it says where your packages come from");
        }
        for path in own_programs(planner.request) {
            search.protect_alone(&path, "mecha's own program, which runs unconfined");
        }
    }
    let Search { mounts, notes, .. } = search;
    look.finish()?;
    (files.protected, files.git, files.enclosing) = (mounts, user_config, enclosing);
    files.notes.extend(notes);
    Ok(())
}

/// Under `--watch`, a server that can write the config can grant itself anything. A mount no longer
/// protects a file that the host has replaced, and only a listed name follows a swapped link.
fn refuse_writable_config(host: &Host, is_supervised: bool) -> Result<(), SandboxError> {
    for walk in mecha_config::watch::unattended().iter().filter_map(|it| Walk::of_future(it).ok()) {
        let Walk { real, links } = &walk;
        let is_protected = is_supervised && (links.is_empty() || mecha_rules::is_listed(real));
        let opens = |it: &Granted| it.path == *real || real.starts_with(&it.path) && !is_protected;
        let is_future = host.paths.future.contains(&(real.clone(), true));
        if is_future || host.paths.granted().any(|it| it.writable && opens(it)) {
            let cause = format!("it could write {real:?}, which `--watch` would then obey");
            return Err(SandboxError::policy(cause).with_help("move that file out of its grants"));
        }
    }
    Ok(())
}

fn registry_settings(caller: &Caller) -> impl Iterator<Item = PathBuf> {
    let dirs = [&caller.home, &caller.dirs.config_home].into_iter().zip(REGISTRY_SETTINGS);
    dirs.flat_map(|(dir, names)| names.iter().filter_map(|name| Some(dir.as_ref()?.join(name))))
}

/// The named helper, and `mecha-run` as it is and as it was called, which may be a link. An agent's
/// own program is left out: that is its project's build output.
fn own_programs(Request { policy, host, .. }: Request<'_>) -> impl Iterator<Item = PathBuf> {
    let running = mecha_state::program::Program::find().ok().map(|program| program.running);
    let helper = policy.helper.as_ref().map(|path| host.caller.expand(path, &host.paths.given));
    let running = running.filter(|path| path.ends_with("mecha-run"));
    let called = running.as_deref().and_then(as_called);
    [running, called, helper].into_iter().flatten()
}

/// The path by which `running` was started. A bare name was looked up on `PATH`.
fn as_called(running: &Path) -> Option<PathBuf> {
    let word = std::env::args_os().next()?;
    if word.as_encoded_bytes().contains(&b'/') {
        return std::path::absolute(word).ok();
    }
    let dirs = std::env::var_os("PATH")?;
    let is_running = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real == running);
    let found = std::env::split_paths(&dirs).map(|dir| dir.join(&word)).find(is_running)?;
    std::path::absolute(found).ok()
}

/// Nothing that a server can create may make this search cover less.
struct Search<'a> {
    host: &'a Host,
    hides_sockets: bool,
    look: &'a Look<'a>,
    git_write: bool,
    user_hooks: &'a [mecha_git::Setting],
    mounts: Vec<Mount>,
    notes: Vec<String>,
}

impl Search<'_> {
    fn granted(&mut self, dir: &Granted) {
        if self.hides_sockets {
            let entries = self.look.list(&dir.path).into_iter();
            let hide = |(path, _)| Mount::new(path, MountKind::Hidden, "a socket of the host's");
            self.mounts.extend(entries.filter(|(_, kind)| kind.is_socket()).map(hide));
        }
        self.outside_git(dir);
        if !dir.writable {
            return;
        }
        if ["HEAD", "objects", "refs"].iter().all(|name| self.look.exists(&dir.path.join(name))) {
            self.writable_git(&Repository::bare(&dir.path));
        }
        if self.look.exists(&dir.path.join(".git")) {
            // Its config may include files that the seccomp supervisor cannot see.
            self.repository(&dir.path);
        }
        let mut above = dir.path.ancestors().skip(1);
        if let Some((work, enclosing)) =
            above.find_map(|work| Some((work, Repository::at(work, self.look)?)))
        {
            self.hooks(work, &enclosing);
        }
    }

    /// Mounts the git directory of a linked worktree or a submodule.
    fn outside_git(&mut self, dir: &Granted) {
        let Some(repository) = Repository::at(&dir.path, self.look) else { return };
        if repository.points_back {
            let reason = "the repository that this worktree or submodule belongs to";
            self.mounts.push(Mount::bind(
                &repository.common,
                dir.writable && self.git_write,
                reason,
            ));
        } else if !self.host.paths.grants(&repository.dir) {
            let (work, dir) = (dir.path.display(), repository.dir.display());
            self.notes.push(format!("git will not work: {dir} does not point back at {work}; if it is the right repository, grant it with --ro"));
        }
    }

    /// Mounts the repository above the workspace. It is never writable: a commit, a merge or a moved
    /// ref could change the files that were not granted.
    fn enclosing(&mut self, Enclosing { top, repository, .. }: &Enclosing) {
        let (dot_git, reason) = (top.join(".git"), "the repository above the workspace");
        self.mounts.push(Mount::bind(&repository.common, false, reason));
        if repository.dir != dot_git {
            self.mounts.push(Mount::bind(dot_git, false, "it says where the repository is"));
        }
        if self.git_write {
            let top = mecha_rules::shell_word(&top.to_string_lossy());
            self.notes.push(format!("--git-write does not open the repository above the workspace, since a commit could change files outside it; to commit, add --rw {top}"));
        }
    }

    fn repository(&mut self, work: &Path) {
        let dot_git = work.join(".git");
        let Some(repository) = Repository::at(work, self.look) else {
            self.protect_alone(&dot_git, CLOSED);
            return;
        };
        let named =
            self.host.paths.granted().any(|dir| dir.writable && dir.path == repository.common);
        if self.git_write || named {
            self.writable_git(&repository);
        } else {
            self.protect_alone(&repository.common, CLOSED);
        }
        if repository.dir != dot_git {
            self.protect_alone(&dot_git, "it says where the repository is");
        }
        self.hooks(work, &repository);
    }

    fn hooks(&mut self, work: &Path, repository: &Repository) {
        for path in repository.hooks_and_config(work, &self.host.caller, self.user_hooks, self.look)
        {
            self.protect(&path, "git runs it, or what it names");
        }
    }

    /// Protects all that can redirect hooks or config in a git directory that is otherwise writable.
    fn writable_git(&mut self, repository: &Repository) {
        for (path, must_not_appear) in repository.redirections(self.look) {
            if self.look.exists(&path) {
                self.protect(&path, REDIRECTS);
            } else if must_not_appear {
                self.mounts.push(Mount::new(path, MountKind::Forbidden, REDIRECTS));
            }
        }
        if repository.points_back && repository.dir != repository.common {
            self.mounts.push(Mount::bind(
                &repository.dir,
                true,
                "--git-write: this worktree's own state",
            ));
        }
    }

    /// Protects a path and, in a directory and those directly in it, whatever links lead to.
    fn protect(&mut self, path: &Path, reason: &str) {
        let Some(real) = self.protect_alone(path, reason) else { return };
        let mut entries = self.look.list(&real);
        let deeper: Entries =
            subdirectories(&entries).flat_map(|dir| self.look.list(dir)).collect();
        entries.extend(deeper);
        for (link, _) in entries.iter().filter(|(_, kind)| kind.is_symlink()) {
            self.protect_alone(link, reason);
        }
    }

    /// Protects a path and the links on the way to it, even if they dangle. Making a path
    /// read-only grants nothing, so any link may be followed here.
    fn protect_alone(&mut self, path: &Path, reason: &str) -> Option<PathBuf> {
        self.look.exists(path).then_some(())?;
        let (links, real) = match self.look.walk(path) {
            Some(Walk { real, links }) => (links, Some(real)),
            None => (Walk::as_far_as_possible(path).0.links, None),
        };
        let paths = links.iter().map(|link| &link.path).chain(&real);
        self.mounts.extend(paths.map(|path| Mount::new(path, MountKind::Protected, reason)));
        real
    }
}

/// Those worth searching: a git directory has its own rules, and packages are code in any case.
fn subdirectories(entries: &Entries) -> impl Iterator<Item = &Path> {
    let directories =
        entries.iter().filter(|(_, kind)| kind.is_dir()).map(|(path, _)| path.as_path());
    directories.filter(|path| !path.ends_with(".git") && !path.ends_with("node_modules"))
}
