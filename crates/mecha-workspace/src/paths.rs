//! The policy's paths, resolved. A link that a server could have planted grants nothing.

use std::fs;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use mecha_config::{McpServerConfig, SandboxConfig, User, Workspace};
use mecha_rules::rules::never_mounted::{PRIVATE, RESERVED};
use mecha_rules::rules::protected::ENVIRONMENT_MARKERS;
use mecha_state::SandboxError;
use mecha_state::walk::{Link, Tainted, Walk};

use crate::{Caller, Granted, Opens};

/// The policy's paths as they really are.
#[derive(Clone, Debug, Default)]
pub struct Paths {
    /// The directory given at launch.
    pub given: PathBuf,
    /// The workspace, if there is one.
    pub workspace: Option<Granted>,
    /// Where the server starts, if not in its home.
    pub cwd: Option<PathBuf>,
    /// The paths of `--rw` and `--ro`.
    pub extra: Vec<Granted>,
    /// Protected or secret names inside a grant that a flag opens before they exist, each with
    /// whether that is for writing.
    pub future: Vec<(PathBuf, bool)>,
    /// The paths of `--hide`, and the files that hold the value of a `--secret`.
    pub hidden: Vec<PathBuf>,
    /// The links by which the user named these paths.
    pub links: Vec<Link>,
    /// Where private homes are kept.
    pub data_dir: Option<PathBuf>,
    /// mecha's cache and state, which no server may see.
    pub private_dirs: Vec<PathBuf>,
    /// The directory of the user's own `mecha.toml`.
    pub config_dir: Option<PathBuf>,
    /// Where a server could have written.
    pub tainted: Tainted,
    /// What to tell the user.
    pub notes: Vec<String>,
}

impl Paths {
    /// Relative paths are taken from the directory `given`.
    pub fn new(
        policy: &SandboxConfig,
        server: &McpServerConfig,
        given: &Path,
        caller: &Caller,
    ) -> Result<Self, SandboxError> {
        let given = if given.as_os_str().is_empty() { Path::new(".") } else { given };
        let start = std::path::absolute(given).and_then(|path| Walk::of(&path));
        let start = start.map_err(|error| unusable("the working directory", given, &error))?;
        let mut this = Self { given: start.real.clone(), ..Self::default() };
        let walk = |flag, path: &PathBuf| {
            let path = caller.expand(path, &start.real);
            Walk::of(&path).map(|walk| (flag, walk)).map_err(|error| unusable(flag, &path, &error))
        };
        let workspace = match &policy.workspace {
            Workspace::Dir(dir) => Some(walk("--workspace", dir)?),
            Workspace::Given => match caller.unfit_as_workspace(&start.real) {
                None => Some(("the workspace", start.clone())),
                Some(why) => {
                    this.notes.push(format!(
                        "{} is not taken as a workspace, since {why}; \
                         start from a project's directory or name one with --workspace",
                        start.real.display()
                    ));
                    None
                }
            },
            _ => None,
        };
        let extra = |flag, path: &PathBuf| {
            let whole = caller.expand(path, &start.real);
            let future =
                || Walk::of_future(&whole).ok().filter(|walk| mecha_rules::is_listed(&walk.real));
            walk(flag, path).or_else(|error| future().map(|walk| (flag, walk)).ok_or(error))
        };
        let rw = policy.rw.iter().map(|path| extra("--rw", path)).collect::<Result<Vec<_>, _>>()?;
        let ro = policy.ro.iter().map(|path| extra("--ro", path)).collect::<Result<Vec<_>, _>>()?;
        let data_dir = caller.dirs.data.as_deref().and_then(|dir| Walk::of_future(dir).ok());

        // Another server, or this one under another policy, may have had the working directory.
        let given_area = Some(&start).filter(|start| !caller.holds_home(&start.real));
        let areas =
            workspace.iter().chain(&rw).map(|(_, walk)| walk).chain(given_area).chain(&data_dir);
        this.tainted = Tainted(areas.map(|walk| walk.real.clone()).collect());

        if let Some((flag, walk)) = workspace {
            let dir = this.grant(flag, walk, !policy.read_only)?;
            this.workspace = Some(check_workspace(dir, caller)?);
        }
        let all = rw.into_iter().map(|rw| (rw, true)).chain(ro.into_iter().map(|ro| (ro, false)));
        let (present, future): (Vec<_>, Vec<_>) =
            all.partition(|((_, walk), _)| walk.real.exists());
        for ((flag, walk), writable) in present {
            this.grant_extra(flag, walk, writable)?;
        }
        for ((flag, walk), writable) in future {
            this.grant_future(flag, walk, writable)?;
        }
        if let Some(walk) = data_dir {
            this.data_dir = Some(this.trusted("the data directory", walk)?.real);
        }
        let private_dirs = caller.dirs.cache.iter().chain(&caller.dirs.state);
        for walk in private_dirs.filter_map(|dir| Walk::of_future(dir).ok()) {
            this.private_dirs.push(this.trusted("a directory of mecha's own", walk)?.real);
        }
        // An installer is granted its own part of the packages.
        let opens =
            |it: &Path, dir: &Path| it.starts_with(dir) && !it.starts_with(dir.join("packages"));
        if this.granted().any(|it| this.private_dirs.iter().any(|dir| opens(&it.path, dir))) {
            return Err(SandboxError::policy("mecha's state, history and cache cannot be granted"));
        }
        let config_dir = caller.dirs.config.as_deref().and_then(|dir| Walk::of_future(dir).ok());
        this.config_dir = config_dir.map(|walk| walk.real);
        this.cwd = match &server.cwd {
            Some(cwd) => Some(walk("cwd", cwd)?.1.real),
            None => this.workspace.as_ref().map(|workspace| workspace.path.clone()),
        };
        policy.hide.iter().try_for_each(|path| this.hide(&caller.expand(path, &start.real)))?;
        files_with_secrets(policy, server).try_for_each(|path| this.hide(path))?;
        Ok(this)
    }

    /// The workspace, then the other grants.
    pub fn granted(&self) -> impl Iterator<Item = &Granted> {
        self.workspace.iter().chain(&self.extra)
    }

    /// Whether this real path lies in a grant.
    pub fn grants(&self, path: &Path) -> bool {
        self.granted().any(|granted| path.starts_with(&granted.path))
    }

    /// Whether it also is not hidden.
    pub fn shows(&self, path: &Path) -> bool {
        let mut hidden = self.hidden.iter().chain(&self.data_dir).chain(&self.private_dirs);
        self.grants(path) && !hidden.any(|hidden| path.starts_with(hidden))
    }

    fn trusted(&self, what: &str, walk: Walk) -> Result<Walk, SandboxError> {
        let Some(link) = self.tainted.planted_link(&walk) else { return Ok(walk) };
        let cause = format!(
            "{what} leads through {}, a link that a server could have planted, to {}",
            link.path.display(),
            walk.real.display()
        );
        Err(SandboxError::policy(cause).with_help("if you mean that path, name it directly"))
    }

    fn grant(&mut self, flag: &str, walk: Walk, writable: bool) -> Result<Granted, SandboxError> {
        let Walk { real: path, links } = self.trusted(flag, walk)?;
        if let Some(reserved) = RESERVED.iter().find(|reserved| path.starts_with(reserved)) {
            let cause = format!("{flag} {}: the sandbox has its own {reserved}", path.display());
            return Err(SandboxError::policy(cause));
        }
        let status = fs::metadata(&path).map_err(|error| unusable(flag, &path, &error))?;
        self.links.extend(links);
        Ok(Granted {
            path,
            writable,
            is_dir: status.is_dir(),
            is_socket: status.file_type().is_socket(),
            owner: User { uid: status.uid(), gid: status.gid() },
            opens: Opens::None,
        })
    }

    fn grant_extra(&mut self, flag: &str, walk: Walk, writable: bool) -> Result<(), SandboxError> {
        if walk.real.parent().is_some() {
            let granted = self.grant(flag, walk, writable)?;
            let has = |marker: &&str| granted.path.join(marker).exists();
            let opens = match mecha_rules::is_listed(&granted.path) {
                true => Opens::All,
                false if writable && ENVIRONMENT_MARKERS.iter().any(has) => Opens::Environment,
                false => Opens::None,
            };
            self.extra.push(Granted { opens, ..granted });
            return Ok(());
        }
        let top = fs::read_dir("/").map_err(|error| unusable(flag, &walk.real, &error))?;
        for path in top.flatten().map(|entry| entry.path()) {
            match fs::read_link(&path) {
                _ if PRIVATE.iter().any(|private| path == Path::new(private)) => {}
                Ok(target) => self.links.push(Link { path, target }),
                Err(_) => {
                    self.grant_extra(flag, Walk { real: path, links: Vec::new() }, writable)?
                }
            }
        }
        Ok(())
    }

    /// Nothing can be mounted for a path that is missing, so a parent must be granted already.
    fn grant_future(&mut self, flag: &str, walk: Walk, writable: bool) -> Result<(), SandboxError> {
        let path = self.trusted(flag, walk)?.real;
        let around = self.granted().filter(|granted| path.starts_with(&granted.path));
        let nearest =
            around.max_by_key(|granted| (granted.path.as_os_str().len(), !granted.writable));
        if nearest.is_none_or(|granted| writable && !granted.writable) {
            return Err(unusable(flag, &path, &rustix::io::Errno::NOENT.into()));
        }
        self.future.push((path, writable));
        Ok(())
    }

    fn hide(&mut self, path: &Path) -> Result<(), SandboxError> {
        let walk = Walk::of_future(path).map_err(|error| unusable("--hide", path, &error))?;
        if !path.exists() {
            let note = "nothing is there; it is hidden once it appears";
            self.notes.push(format!("--hide {}: {note}", path.display()));
        }
        // A server could point a link elsewhere, and have the real thing shown at its next launch.
        self.hidden.push(self.trusted("--hide", walk)?.real);
        Ok(())
    }
}

/// The files in which the config may have a secret's value, or a copy: its env files, and itself.
fn files_with_secrets<'a>(
    policy: &SandboxConfig,
    server: &'a McpServerConfig,
) -> impl Iterator<Item = &'a Path> {
    let has_secrets = !policy.secrets.is_empty();
    let read = server.host_files.iter().map(|file| &*file.expanded_path);
    let read = read.filter(|it| mecha_config::secret_files::known(|all| !all.named.contains(*it)));
    read.chain(server.origin.as_deref()).filter(move |path| has_secrets && path.exists())
}

fn check_workspace(dir: Granted, caller: &Caller) -> Result<Granted, SandboxError> {
    let refuse = |why| {
        SandboxError::policy(format!("{} cannot be the workspace: {why}", dir.path.display()))
    };
    if !dir.is_dir {
        return Err(refuse("it is not a directory"));
    }
    if caller.holds_home(&dir.path) {
        return Err(refuse("it holds your whole home")
            .with_help("name a project's directory, or grant this one with --ro or --rw"));
    }
    if mecha_rules::is_kernel(&dir.path) {
        return Err(refuse("it belongs to the kernel")
            .with_help("use --no-workspace, or name another with --workspace"));
    }
    Ok(dir)
}

fn unusable(what: &str, path: &Path, error: &io::Error) -> SandboxError {
    SandboxError::policy(format!("{what} {}: {error}", path.display()))
}
