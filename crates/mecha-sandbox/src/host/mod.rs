//! Facts about the host, gathered before a plan is made. This only reads.

mod caller;
mod container;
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
pub(crate) use container::{ContainerHost, EngineKind};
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
    /// The engine and the image, on Docker.
    pub(crate) container: Option<ContainerHost>,
    pub(crate) notes: Vec<String>,
}

impl Facts {
    /// The caller, and the policy's paths as seen from the directory `given`.
    pub(crate) fn of_policy(
        policy: &SandboxConfig,
        server: &McpServerConfig,
        given: &Path,
        env: HostEnv,
    ) -> Result<Self, SandboxError> {
        let caller = Caller::find(&env, policy);
        let paths = Resolved::new(policy, server, given, &caller)?;
        Ok(Self { env, caller, paths, ..Self::default() })
    }

    /// Adds what `backend` needs to start `server`.
    pub(crate) fn gather(
        &mut self,
        backend: Backend,
        policy: &SandboxConfig,
        server: &McpServerConfig,
    ) -> Result<(), SandboxError> {
        let child_env = Allowlist::new(server).resolve(&self.env)?;
        let query = runtime::Query {
            command: &server.command,
            args: &server.args,
            path: child_env.get("PATH"),
            cwd: self.paths.cwd.as_deref().unwrap_or(&self.paths.given),
            home: self.caller.home.as_deref(),
            host: &self.env,
            tainted: &self.paths.tainted,
            granted: self.paths.granted().map(|granted| granted.path.as_path()).collect(),
            private_homes: self.paths.data_dir.as_deref(),
        };
        match backend {
            Backend::None => {
                self.installation.program = runtime::locate(&query)?;
                return Ok(());
            }
            Backend::Docker => {
                self.installation = container::installation(server);
                self.container = Some(ContainerHost::new(policy, server, &self.paths));
            }
            _ => {
                self.installation = runtime::discover(&query)?;
                self.system = system::mounts(policy.network);
                self.landlock_abi = system::landlock_abi(policy.max_landlock_abi);
                self.earlier_data =
                    crate::plan::quirks::earlier_data(&self.installation, &self.paths);
            }
        }
        self.mentions = mentions::find(&server.args, &child_env, &self.paths, &self.caller);
        guarded::survey(self, policy, server)
    }
}
