//! The repository above a workspace that is a subdirectory of its work tree.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use mecha_git::SparseCheckout;
use mecha_workspace::{Look, Repository};

use crate::Request;

/// The directories of a git directory that a server can read.
const DIRECTORIES: [&str; 8] =
    ["hooks", "lfs", "logs", "modules", "objects", "refs", "reftable", "worktrees"];

/// A repository of whose work tree a server sees only a part.
#[derive(Clone, Debug)]
pub(crate) struct Enclosing {
    /// The top of the work tree.
    pub(crate) top: PathBuf,
    pub(crate) repository: Repository,
    pub(crate) checkout: SparseCheckout,
    /// Where the server's copy of the git directory is to be made.
    pub(crate) copies: PathBuf,
}

impl Enclosing {
    pub(super) fn find(Request { server, host, .. }: Request<'_>, look: &Look<'_>) -> Option<Self> {
        let (paths, workspace) = (&host.paths, host.paths.workspace.as_ref()?);
        let top = workspace.path.ancestors().find(|dir| look.exists(&dir.join(".git")))?;
        // A `docker run` line gets only what it mounts.
        if server.container.is_some()
            || paths.grants(top)
            || host.caller.unfit_as_workspace(top).is_some()
        {
            return None;
        }
        let (repository, dot_git) = (Repository::at(top, look)?, top.join(".git"));
        let Repository { dir, common, .. } = &repository;
        // Like git, trust no repository that another user has put above the workspace.
        let is_own = |path: &Path| {
            let status = path.symlink_metadata();
            status.is_ok_and(|it| !it.is_symlink() && it.uid() == workspace.owner.uid)
        };
        // What a flag says of the repository is final.
        let mut flags = paths.granted().map(|granted| &granted.path).chain(&paths.hidden);
        let is_named = flags.any(|path| {
            path.starts_with(common) || common.starts_with(path) || dot_git.starts_with(path)
        });
        let is_real = *dir == dot_git && dir.join("HEAD").is_file() || repository.points_back;
        if is_named || !is_real || !is_own(&dot_git) || host.caller.holds_home(common.parent()?) {
            return None;
        }
        let is_dir = |name: &&str| dir.join(name).symlink_metadata().is_ok_and(|it| it.is_dir());
        let shown = paths.granted().filter_map(|granted| granted.path.strip_prefix(top).ok());
        let format =
            repository.settings(look).into_iter().rfind(|s| s.is("extensions", "objectformat"));
        let checkout = SparseCheckout {
            dir: dir.clone(),
            mounted: DIRECTORIES.into_iter().filter(is_dir).collect(),
            shown: shown.map(Path::to_owned).collect(),
            is_sha256: format.is_some_and(|format| format.text() == "sha256"),
        };
        let copies = paths.data_dir.as_ref()?.join("git/v1");
        Some(Self { top: top.to_owned(), repository, checkout, copies })
    }
}
