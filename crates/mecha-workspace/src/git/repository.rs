//! Where a work tree's repository is, and which of its files can make git run something.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mecha_git::{Layout, Setting, TooManyIncludes};

use crate::{Caller, Look};

/// A repository's directories, by their real paths.
#[derive(Clone, Debug)]
pub struct Repository {
    /// The git directory.
    pub dir: PathBuf,
    /// The directory with the objects, hooks and config. It differs for a linked worktree.
    pub common: PathBuf,
    /// It lies where no server can write, and names this work tree as its own. Only then does it
    /// show more than that somebody wrote a `.git` file.
    pub points_back: bool,
}

impl Repository {
    /// The repository that `work/.git` is or names.
    pub fn at(work: &Path, look: &Look<'_>) -> Option<Self> {
        let dot_git = work.join(".git");
        look.exists(&dot_git).then_some(())?;
        let named = look
            .text(&dot_git)
            .and_then(|text| Some(work.join(text.strip_prefix("gitdir: ")?.trim_end())));
        let dir = look.walk(named.as_ref().unwrap_or(&dot_git))?.real;
        if dir == dot_git {
            return Some(Self::bare(&dir));
        }
        let tainted = &look.paths.tainted;
        let leads_to = |path: PathBuf, wanted: &Path| {
            look.walk(&path)
                .is_some_and(|walk| walk.real == wanted && tainted.planted_link(&walk).is_none())
        };
        // A linked worktree's directory is always `COMMON/worktrees/NAME`. `commondir` is not
        // followed, since a server with --git-write may have had a hand in it.
        let linked =
            dir.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
        let (common, points_back) = match (linked, look.text(&dir.join("gitdir"))) {
            (Some(common), Some(back)) => {
                (common.to_owned(), leads_to(dir.join(back.trim_end()), &dot_git))
            }
            _ => {
                let back =
                    read(&dir.join("config"), look).into_iter().rfind(|s| s.is("core", "worktree"));
                (dir.clone(), back.is_some_and(|back| leads_to(dir.join(back.path(None)), work)))
            }
        };
        let points_back = points_back && !tainted.contains(&dir) && common.join("objects").is_dir();
        Some(Self { dir, common, points_back })
    }

    /// The repository whose git directory is `dir`.
    pub fn bare(dir: &Path) -> Self {
        Self { dir: dir.to_owned(), common: dir.to_owned(), points_back: false }
    }

    /// What can redirect hooks or config, each with whether it does so merely by appearing.
    pub fn redirections(&self, look: &Look<'_>) -> BTreeSet<(PathBuf, bool)> {
        let per_worktree =
            self.settings(look).iter().any(|setting| setting.is("extensions", "worktreeconfig"));
        let shared = [("hooks", true), ("config", true), ("worktrees", false)];
        let own = [
            ("commondir", true),
            ("config.worktree", per_worktree),
            ("gitdir", false),
            ("modules", false),
        ];
        let shared = shared.map(|(name, forbidden)| (self.common.join(name), forbidden));
        let own = [&self.common, &self.dir]
            .map(|dir| own.map(|(name, forbidden)| (dir.join(name), forbidden)));
        shared.into_iter().chain(own.into_iter().flatten()).collect()
    }

    /// The hooks, the config files, and the scripts that those name, wherever they lie.
    pub fn hooks_and_config(
        &self,
        work: &Path,
        caller: &Caller,
        inherited: &[Setting],
        look: &Look<'_>,
    ) -> Vec<PathBuf> {
        let mut read = |file: &Path| look.text(file).map(String::into_bytes);
        mecha_git::paths_run(&self.layout(work), caller.home.as_deref(), inherited, &mut read)
            .unwrap_or_else(|TooManyIncludes| {
                look.give_up(&self.common.join("config"), "it includes too many files");
                Vec::new()
            })
    }

    pub(super) fn layout(&self, work: &Path) -> Layout {
        Layout { work_tree: work.to_owned(), dir: self.dir.clone(), common: self.common.clone() }
    }

    /// The settings in its own config file.
    pub fn settings(&self, look: &Look<'_>) -> Vec<Setting> {
        read(&self.common.join("config"), look)
    }
}

fn read(path: &Path, look: &Look<'_>) -> Vec<Setting> {
    look.text(path).map(|text| mecha_git::parse(text.as_bytes())).unwrap_or_default()
}
