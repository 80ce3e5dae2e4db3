//! Where a work tree's repository is, and which of its files can make git run something.

use std::path::{Path, PathBuf};

use super::config::{self, Setting};
use crate::host::walk::{Tainted, Walk};
use crate::host::{Caller, read};

/// As deep as git follows includes.
pub(super) const MAX_INCLUDES: usize = 10;

/// A repository's directories, by their real paths.
#[derive(Clone, Debug)]
pub(in crate::host) struct Repository {
    /// The git directory.
    pub(in crate::host) dir: PathBuf,
    /// The directory with the objects, hooks and config. It differs for a linked worktree.
    pub(in crate::host) common: PathBuf,
    /// It lies where no server can write, and names this work tree as its own. Only then does it
    /// show more than that somebody wrote a `.git` file.
    pub(in crate::host) points_back: bool,
}

impl Repository {
    /// The repository that `work/.git` is or names.
    pub(in crate::host) fn at(work: &Path, tainted: &Tainted) -> Option<Self> {
        let dot_git = work.join(".git");
        let named = read::text(&dot_git)
            .and_then(|text| Some(work.join(text.strip_prefix("gitdir: ")?.trim_end())));
        let dir = Walk::of(named.as_ref().unwrap_or(&dot_git)).ok()?.real;
        dir.join("HEAD").symlink_metadata().ok()?;
        let line = |name| read::text(&dir.join(name)).map(|text| dir.join(text.trim_end()));
        let leads_to = |path: PathBuf, wanted: &Path| {
            Walk::of(&path).is_ok_and(|walk| {
                walk.real == wanted && !walk.links.iter().any(|link| tainted.contains(&link.path))
            })
        };
        // A linked worktree's directory is always `COMMON/worktrees/NAME`. `commondir` is not
        // followed, since a server with --git-write may have had a hand in it.
        let linked =
            dir.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
        let (common, points_back) = match (linked, line("gitdir")) {
            (Some(common), Some(back)) => (common.to_owned(), leads_to(back, &dot_git)),
            _ => {
                let back = config::read(&dir.join("config"))
                    .into_iter()
                    .rfind(|s| s.is("core", "worktree"));
                (dir.clone(), back.is_some_and(|back| leads_to(dir.join(back.value), work)))
            }
        };
        let points_back = points_back && !tainted.contains(&dir) && common.join("objects").is_dir();
        Some(Self { dir, common, points_back })
    }

    /// `dir` itself, if it is a git directory.
    pub(in crate::host) fn bare(dir: &Path) -> Option<Self> {
        let is_git = ["HEAD", "objects", "refs"].iter().all(|name| dir.join(name).exists());
        is_git.then(|| Self { dir: dir.to_owned(), common: dir.to_owned(), points_back: false })
    }

    /// The work trees of the submodules that `work` declares.
    pub(in crate::host) fn submodules(work: &Path) -> Vec<PathBuf> {
        let declared = config::read(&work.join(".gitmodules"))
            .into_iter()
            .filter(|s| s.is_any("submodule", "path"));
        let real =
            declared.filter_map(|setting| Some(Walk::of(&work.join(setting.value)).ok()?.real));
        real.filter(|path| path.starts_with(work) && path != work).collect()
    }

    /// What can redirect hooks or config, each with whether it does so merely by appearing.
    pub(in crate::host) fn redirections(&self) -> Vec<(PathBuf, bool)> {
        let per_worktree =
            self.settings().iter().any(|setting| setting.is("extensions", "worktreeconfig"));
        let shared = [("hooks", true), ("config", true), ("modules", false), ("worktrees", false)];
        let own = [
            ("commondir", true),
            ("config.worktree", per_worktree),
            ("gitdir", false),
            ("modules", false),
        ];
        let shared = shared.map(|(name, forbidden)| (self.common.join(name), forbidden));
        let own = [&self.common, &self.dir]
            .map(|dir| own.map(|(name, forbidden)| (dir.join(name), forbidden)));
        let mut all: Vec<_> = shared.into_iter().chain(own.into_iter().flatten()).collect();
        all.sort();
        all.dedup();
        all
    }

    /// The hooks, the config files, and what those name as hooks, wherever they lie.
    pub(in crate::host) fn hooks_and_config(
        &self,
        work: &Path,
        caller: &Caller,
        user_hooks: Option<&Path>,
    ) -> Vec<PathBuf> {
        let mut paths = vec![self.common.join("hooks")];
        paths.extend(user_hooks.map(|hooks| caller.expand(hooks, work)));
        let mut files = vec![self.common.join("config"), self.dir.join("config.worktree")];
        for _ in 0..MAX_INCLUDES {
            for file in std::mem::take(&mut files) {
                if paths.contains(&file) {
                    continue;
                }
                for setting in config::read(&file) {
                    if setting.is_include() {
                        files.push(
                            caller.expand(setting.value.as_ref(), file.parent().unwrap_or(work)),
                        );
                    } else if setting.is("core", "hookspath") || setting.is("core", "fsmonitor") {
                        paths.push(caller.expand(setting.value.as_ref(), work));
                    }
                }
                paths.push(file);
            }
        }
        paths
    }

    pub(super) fn settings(&self) -> Vec<Setting> {
        config::read(&self.common.join("config"))
    }
}
