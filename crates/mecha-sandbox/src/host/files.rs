//! What a server's file system is made from, beside its grants and its runtime.

use std::path::PathBuf;

use mecha_homes::{Line, PrivateHome, Sharing};
use mecha_workspace::UserConfig;

use super::aliases::Aliases;
use super::{Enclosing, Mention, mentions, protected, system};
use crate::backend::FileSystem;
use crate::{Mount, Planner, Program, Protection, Request, SandboxError};

/// The system files, the private home, and what must be protected.
#[derive(Default)]
pub struct Files {
    /// System directories, and the parts of `/etc` that runtimes need.
    pub(crate) system: Vec<Mount>,
    /// Protected paths in the grants, and git directories that lie outside them.
    pub(crate) protected: Vec<Mount>,
    pub(crate) protection: Protection,
    pub(crate) git: UserConfig,
    pub(crate) enclosing: Option<Enclosing>,
    /// Paths of the host's that the arguments and variables name.
    pub(crate) mentions: Vec<Mention>,
    pub(crate) aliases: Aliases,
    /// Its home, unless that is thrown away.
    pub(crate) home: Option<PrivateHome>,
    pub(crate) notes: Vec<String>,
}

impl Files {
    /// For a tool that is granted nothing of the user's, and so is told nothing about them.
    pub fn system_only(planner: &Planner<'_>) -> Self {
        let system = match planner.platform().file_system {
            FileSystem::Host => system::mounts(planner.request.policy.network),
            FileSystem::Unconfined | FileSystem::Image(_) => Vec::new(),
        };
        Self { system, ..Self::default() }
    }

    /// For a server.
    pub fn find(
        planner: &Planner<'_>,
        program: &Program,
        sharing: Sharing<'_>,
    ) -> Result<Self, SandboxError> {
        let (Request { policy, server, host, .. }, platform) =
            (planner.request, planner.platform());
        let mut this = Self::system_only(planner);
        if !platform.confines() {
            return Ok(this);
        }
        let cwd = program.cwd.as_deref().unwrap_or(&host.paths.given);
        this.mentions = mentions::find(&server.args, &program.env, cwd, &host.caller);
        this.aliases = Aliases::find(host, server, &this.mentions)?;
        if policy.browser || host.paths.granted().any(|granted| granted.is_dir) {
            let watcher = |why: &str| Protection::Watcher { because: why.into() };
            this.protection = platform.no_supervisor.map_or(Protection::Supervisor, watcher);
        }
        // Before Landlock ABI 9, this also hides the sockets in the top directory of each grant.
        protected::find(&mut this, planner)?;
        if !policy.ephemeral {
            let mut home = private_home(planner, program, sharing)?;
            this.notes.extend(home.locate());
            home.inherits = earlier_data(planner.request, program);
            this.home = Some(home);
        }
        Ok(this)
    }
}

fn private_home(
    planner: &Planner<'_>,
    program: &Program,
    sharing: Sharing<'_>,
) -> Result<PrivateHome, SandboxError> {
    let Request { policy, server, host, .. } = planner.request;
    let server = program.written.as_ref().unwrap_or(server);
    let data_dir = host.paths.data_dir.as_ref().ok_or_else(|| {
        SandboxError::confinement("there is no directory to keep its private home in")
            .with_help("set HOME or XDG_DATA_HOME to a directory of yours, or use --ephemeral")
    })?;
    // In an image, a command is found neither on the host's PATH nor from its directories.
    let is_on_host = planner.platform().image().is_none();
    let (cwd, path) = (program.cwd.as_deref(), program.env.get("PATH").filter(|_| is_on_host));
    let args = if server.origin.is_none() { &server.args[..] } else { &[] };
    let package = program.package.as_ref().filter(|_| program.written.is_none());
    let line = Line {
        server,
        sharing,
        image: &policy.image,
        package: package.map(|it| (it.ecosystem.name(), it.name.as_str(), it.command.as_deref())),
        workspace: host.paths.workspace.as_ref().map(|dir| dir.path.as_path()),
        given: is_on_host.then_some(&host.paths.given),
        cwd,
        env: &program.env,
        executables: mecha_homes::executables(args, cwd.unwrap_or(&host.paths.given), path),
    };
    Ok(PrivateHome::of(&line, planner.identity.and_then(|it| it.outside), data_dir))
}

/// Data that the server kept beside its own code before it was confined, unless the user says where
/// its data is.
fn earlier_data(
    Request { host, .. }: Request<'_>,
    program: &Program,
) -> Option<(&'static str, PathBuf)> {
    let file = program.data_file().filter(|file| program.env.get(file.variable).is_none())?;
    // Only the user's own command line can name the package, and so lay claim to npx's data.
    let is_named = program.package.as_ref().is_some_and(|package| package.name == file.package);
    let home = host.caller.home.as_deref().filter(|_| is_named);
    let installed = program.installation.package.as_ref().map(|(_, dir)| dir.as_path());
    Some((file.name, file.earlier(installed, home, &host.paths.hidden)?))
}
