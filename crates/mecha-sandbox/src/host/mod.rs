//! Facts about the host, gathered before a plan is made. This only reads.

mod caller;
mod git;
mod grants;
mod guarded;
mod look;
mod mentions;
pub(crate) mod read;
mod system;
pub(crate) mod walk;

use std::path::{Path, PathBuf};

use mecha_config::{Backend, McpServerConfig, SandboxConfig};
use mecha_env::{Allowlist, HostEnv};

pub(crate) use caller::Caller;
pub(crate) use git::Identity;
pub(crate) use grants::{Granted, Resolved};
pub(crate) use guarded::SOCKETS_ABI;
pub(crate) use mentions::Mention;

use crate::runtime::{self, Installation};
use crate::{Mount, SandboxError};

/// All that a plan depends on, apart from the policy and the server's config.
#[derive(Clone, Default)]
pub(crate) struct Facts {
    pub(crate) env: HostEnv,
    pub(crate) caller: Caller,
    /// The policy's paths as they really are.
    pub(crate) paths: Resolved,
    pub(crate) installation: Installation,
    /// System directories, and the parts of `/etc` that runtimes need.
    pub(crate) system: Vec<Mount>,
    /// What the granted directories call for: guards, and git directories that lie outside them.
    pub(crate) guarded: Vec<Mount>,
    pub(crate) identity: Identity,
    /// Paths of the host's that the arguments and variables name.
    pub(crate) mentions: Vec<Mention>,
    /// Data that the server kept beside its own code, before it was confined.
    pub(crate) earlier_data: Option<PathBuf>,
    /// The Landlock ABI to enforce, if any.
    pub(crate) landlock_abi: Option<u32>,
    pub(crate) notes: Vec<String>,
}

impl Facts {
    /// Gathers what `backend` needs to start `server` from the directory `given`.
    pub(crate) fn gather(
        backend: Backend,
        policy: &SandboxConfig,
        server: &McpServerConfig,
        given: &Path,
        env: HostEnv,
    ) -> Result<Self, SandboxError> {
        let caller = Caller::find(&env, policy);
        let paths = Resolved::new(policy, server, given, &caller)?;
        let child_env = Allowlist::new(server).resolve(&env)?;
        let mut facts = Self { env, caller, paths, ..Self::default() };
        let query = runtime::Query {
            command: &server.command,
            args: &server.args,
            path: child_env.get("PATH"),
            cwd: facts.paths.cwd.as_deref().unwrap_or(&facts.paths.given),
            home: facts.caller.home.as_deref(),
            host: &facts.env,
            tainted: &facts.paths.tainted,
            granted: facts.paths.granted().map(|granted| granted.path.as_path()).collect(),
            private_homes: facts.paths.data_dir.as_deref(),
        };
        if backend == Backend::None {
            facts.installation.program = runtime::locate(&query)?;
            return Ok(facts);
        }
        facts.installation = runtime::discover(&query)?;
        facts.system = system::mounts(policy.network);
        facts.landlock_abi = system::landlock_abi(policy.max_landlock_abi);
        facts.earlier_data = crate::plan::quirks::earlier_data(&facts.installation, &facts.paths);
        facts.mentions = mentions::find(&server.args, &child_env, &facts.paths, &facts.caller);
        guarded::survey(&mut facts, policy, server)?;
        Ok(facts)
    }
}
