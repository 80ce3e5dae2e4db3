//! A partial policy, and how it overrides another.

use std::path::PathBuf;
use std::time::Duration;

use crate::{Backend, SandboxConfig, Secret, User, ValueError, Workspace};

/// What one `sandbox` table or one command line says. Build it with `..Default::default()`.
///
/// Each field is that of [`SandboxConfig`]; `None` and an empty list say nothing.
///
/// ```
/// use mecha_config::{Backend, PolicyLayer, SandboxConfig};
///
/// let mut policy = SandboxConfig { ro: vec!["/srv".into()], ..Default::default() };
/// let flags = PolicyLayer {
///     image: Some("node:22".into()),
///     ro: vec!["/opt".into()],
///     ..Default::default()
/// };
/// flags.apply(&mut policy)?;
/// assert_eq!((policy.kind, policy.ro.len()), (Backend::Docker, 2));
/// # Ok::<(), mecha_config::ValueError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicyLayer {
    /// The backend. `Native` and `None` drop the `image` and `user` of the layers below.
    pub backend: Option<Backend>,
    /// The Docker image, which implies [`Backend::Docker`].
    pub image: Option<String>,
    /// The container's user.
    pub user: Option<User>,
    /// The workspace.
    pub workspace: Option<Workspace>,
    /// The workspace is not writable.
    pub read_only: Option<bool>,
    /// More paths to read.
    pub ro: Vec<PathBuf>,
    /// More paths to read and write.
    pub rw: Vec<PathBuf>,
    /// More paths to mask.
    pub hide: Vec<PathBuf>,
    /// The repository is writable.
    pub git_write: Option<bool>,
    /// It can start the installed browser.
    pub browser: Option<bool>,
    /// More reachable hosts.
    pub allow_hosts: Vec<String>,
    /// More variables of which it gets a stand-in.
    pub secrets: Vec<Secret>,
    /// The host's whole network.
    pub network: Option<bool>,
    /// A memory limit in bytes.
    pub memory: Option<u64>,
    /// A limit on processor time, in cores.
    pub cpus: Option<f64>,
    /// A limit on processes and threads.
    pub pids: Option<u32>,
    /// Throw the private home away at exit.
    pub ephemeral: Option<bool>,
    /// How old a release must be.
    pub min_release_age: Option<Duration>,
    /// Let nothing that the server writes reach the host. No file has a key for it.
    pub discard_writes: bool,
}

impl PolicyLayer {
    /// Applies this to `policy`: values replace, and lists add.
    ///
    /// An image beside a backend that has no use for one is an error, and changes nothing.
    pub fn apply(&self, policy: &mut SandboxConfig) -> Result<(), ValueError> {
        match (self.backend, &self.image) {
            (Some(Backend::Native | Backend::None), Some(_)) => {
                return Err(ValueError("no image, or the docker backend, which an image implies"));
            }
            (_, Some(image)) => (policy.kind, policy.image) = (Backend::Docker, image.clone()),
            (Some(kind @ (Backend::Native | Backend::None)), None) => {
                (policy.kind, policy.image, policy.user) = (kind, String::new(), None);
            }
            (kind, None) => policy.kind = kind.unwrap_or(policy.kind),
        }
        if let Some(workspace) = &self.workspace {
            policy.workspace = workspace.clone();
        }
        policy.user = self.user.or(policy.user);
        policy.read_only = self.read_only.unwrap_or(policy.read_only);
        policy.git_write = self.git_write.unwrap_or(policy.git_write);
        policy.browser = self.browser.unwrap_or(policy.browser);
        policy.network = self.network.unwrap_or(policy.network);
        policy.ephemeral = self.ephemeral.unwrap_or(policy.ephemeral);
        policy.discard_writes |= self.discard_writes;
        policy.memory = self.memory.or(policy.memory);
        policy.cpus = self.cpus.or(policy.cpus);
        policy.min_release_age = self.min_release_age.or(policy.min_release_age);
        policy.pids = self.pids.or(policy.pids);
        add(&mut policy.ro, &self.ro);
        add(&mut policy.rw, &self.rw);
        add(&mut policy.hide, &self.hide);
        add(&mut policy.allow_hosts, &self.allow_hosts);
        add(&mut policy.secrets, &self.secrets);
        Ok(())
    }
}

fn add<T: Clone + Ord>(list: &mut Vec<T>, more: &[T]) {
    let mut seen: std::collections::BTreeSet<T> = list.iter().cloned().collect();
    list.extend(more.iter().filter(|item| seen.insert((*item).clone())).cloned());
}
