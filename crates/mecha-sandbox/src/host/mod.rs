//! What a plan depends on, read from this machine. Nothing here changes a file.

mod aliases;
mod browser;
mod certificates;
mod enclosing;
mod files;
mod mentions;
mod program;
mod protected;
mod roots;
pub mod snapshot;
mod system;

use std::path::Path;

use mecha_config::{McpServerConfig, SandboxConfig, User, secret_files};
use mecha_env::HostEnv;
pub(crate) use mecha_workspace::Opens;
pub use mecha_workspace::{Caller, Granted, Paths};

pub(crate) use self::enclosing::Enclosing;
pub use self::files::Files;
pub(crate) use self::mentions::Mention;
pub use self::program::Program;
pub(crate) use self::protected::SOCKETS_ABI;
pub(crate) use self::roots::PlannedRoots;
pub use self::roots::Roots;
pub use self::system::has_swap;
use crate::SandboxError;

/// Who asks for a launch, and what their policy's paths really are.
#[derive(Clone, Default)]
pub struct Host {
    /// The host's variables.
    pub env: HostEnv,
    /// The user, and where their things are.
    pub caller: Caller,
    /// The policy's paths.
    pub paths: Paths,
    /// The roots of the caller's clients, if it restarts a server that lacks the link to one.
    pub roots: Option<Roots>,
}

impl Host {
    /// Relative paths are taken from the directory `given`.
    pub fn find(
        policy: &SandboxConfig,
        server: &McpServerConfig,
        given: &Path,
        env: HostEnv,
    ) -> Result<Self, SandboxError> {
        let caller = Caller::find(&env, policy);
        let mut paths = Paths::new(policy, server, given, &caller)?;
        hide_secret_files(&mut paths, server)?;
        Ok(Self { env, caller, paths, roots: None })
    }

    /// The workspace's owner, if root starts a server in another user's. Without its capabilities
    /// root could not use that. A server can change the workspace's mode, so only its owner counts.
    pub fn other_owner(&self) -> Option<User> {
        let owner = self.paths.workspace.as_ref().map(|dir| dir.owner);
        owner.filter(|owner| self.caller.user.uid == 0 && owner.uid != 0)
    }
}

/// Hides every file that this process takes a secret from, even where a grant names it.
fn hide_secret_files(paths: &mut Paths, server: &McpServerConfig) -> Result<(), SandboxError> {
    let mut links = server.host_files.iter().flat_map(|file| &file.links);
    if let Some(link) = links.find(|link| paths.tainted.contains(link)) {
        let cause = format!("a value comes through {link:?}, a link that a server could plant");
        return Err(SandboxError::policy(cause).with_help("name the file that it leads to"));
    }
    let mut hidden = secret_files::known(|known| known.hidden.clone());
    let granted = paths.granted().map(|granted| granted.path.clone());
    hidden
        .extend(Vec::from_iter(granted.filter(|it| it.ancestors().any(|it| hidden.contains(it)))));
    paths.hidden.extend(hidden);
    Ok(())
}
