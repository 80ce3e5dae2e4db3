//! Where a package is installed, and the two kinds of sandbox that do it.
//!
//! Neither has a workspace or any of the server's variables. A download has the network and the
//! user's registry settings, so it must run no package's code. A build runs packages' code, so it
//! has neither.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use mecha_config::{Backend, McpServerConfig, SandboxConfig, User, Workspace};
use mecha_env::{HostEnv, Redactor, Tail};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::choice::{Purpose, Request};
use crate::host::Caller;
use crate::host::walk::{Tainted, Walk};
use crate::{Events, SandboxError, SandboxErrorKind, Stdio, progress};

/// How the user reaches any registry.
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
/// Each names a file or directory of TLS roots.
const ROOTS: [&str; 7] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
];
const MAX_OUTPUT: u64 = 16 << 20;
/// Who installs for root on Docker.
const NOBODY: User = User { uid: 65534, gid: 65534 };

/// One installation in progress.
pub(crate) struct Site<'a> {
    /// Where the package goes. It starts empty, and the server will see it at this path, read-only.
    pub(crate) dir: &'a Path,
    /// For caches and builds. It starts empty, and is removed afterwards.
    pub(crate) scratch: &'a Path,
    /// An earlier [`Installed::pin`](super::Installed::pin) to install in place of the newest version.
    pub(crate) pinned: Option<&'a str>,
    pub(crate) env: &'a HostEnv,
    pub(crate) caller: &'a Caller,
    /// Native or Docker. On Docker, commands are the image's, at the same paths for `dir` and `scratch`.
    pub(crate) backend: Backend,
    /// The server's policy, with the image that it will run in.
    pub(super) policy: &'a SandboxConfig,
    /// What messages and events call the server.
    pub(super) server: &'a str,
    pub(super) events: &'a Events,
    /// Places that the server could have written, from which no command is taken.
    pub(super) tainted: &'a [PathBuf],
}

/// One command to run in a sandbox.
#[derive(Clone, Default)]
pub(crate) struct Step {
    /// What it does, as in "downloading".
    pub(crate) what: &'static str,
    /// The program, found on `PATH` if it is a bare name, and its arguments.
    pub(crate) command: Vec<String>,
    /// Where it starts, which must be in `writable` or `readable`. By default, its throwaway home.
    pub(crate) cwd: Option<PathBuf>,
    /// Existing directories, in `dir` or `scratch`, that it can write.
    pub(crate) writable: Vec<PathBuf>,
    /// Existing paths that it can read.
    pub(crate) readable: Vec<PathBuf>,
    /// Variables that are no secret.
    pub(crate) env: BTreeMap<String, String>,
    /// Names of the user's variables to pass where they are set. A build gets none.
    pub(crate) passthrough: Vec<String>,
    /// Further text to keep out of errors, such as tokens in the user's settings files.
    pub(crate) secrets: Vec<String>,
}

/// How a step ended.
pub(crate) struct Outcome {
    pub(crate) succeeded: bool,
    /// Its standard output, as it came.
    pub(crate) stdout: String,
    /// Its exit status and the end of its standard error, redacted and fit to show.
    pub(crate) words: String,
    what: &'static str,
}

impl Outcome {
    /// Its standard output if it succeeded, and otherwise an error with its words.
    pub(crate) fn ok(self) -> Result<String, SandboxError> {
        if self.succeeded {
            Ok(self.stdout)
        } else {
            Err(failure(format!("{} failed with {}", self.what, self.words)))
        }
    }
}

/// An error of preparing.
pub(crate) fn failure(cause: impl Into<String>) -> SandboxError {
    SandboxError::new(SandboxErrorKind::Prepare, cause)
}

impl Site<'_> {
    /// Makes a directory that steps can write, in a place that no build has been able to write.
    pub(crate) fn make_dir(&self, path: &Path) -> Result<PathBuf, SandboxError> {
        let made = fs::create_dir_all(path)
            .and_then(|()| fs::set_permissions(path, PermissionsExt::from_mode(0o755)));
        let given = made.and_then(|()| {
            self.user().iter().try_for_each(|user| chown(path, Some(user.uid), Some(user.gid)))
        });
        given
            .map(|()| path.to_owned())
            .map_err(|error| failure(format!("{} cannot be made: {error}", path.display())))
    }

    /// Runs a package manager with the host's network, and the user's proxy and TLS roots.
    pub(crate) async fn download(&self, mut step: Step) -> Result<Outcome, SandboxError> {
        step.passthrough
            .extend(PROXIES.iter().flat_map(|name| [name.to_string(), name.to_lowercase()]));
        for (name, path) in ROOTS
            .iter()
            .filter_map(|name| Some((name, fs::canonicalize(self.env.text(name)?).ok()?)))
        {
            step.env.entry(name.to_string()).or_insert_with(|| path.to_string_lossy().into_owned());
            step.readable.push(path);
        }
        self.run(step, SandboxConfig { network: true, ..SandboxConfig::default() }).await
    }

    /// Runs packages' own code, with no more network than the server itself was granted.
    pub(crate) async fn build(&self, step: Step) -> Result<Outcome, SandboxError> {
        let (network, allow_hosts) = (self.policy.network, self.policy.allow_hosts.clone());
        self.run(
            Step { passthrough: Vec::new(), ..step },
            SandboxConfig { network, allow_hosts, ..SandboxConfig::default() },
        )
        .await
    }

    /// The user's `PATH` without what the server could have written, such as the workspace's venv.
    pub(crate) fn trusted_path(&self) -> Option<String> {
        let tainted = Tainted(self.tainted.to_vec());
        let trusted = |dir: &&str| {
            dir.starts_with('/')
                && Walk::of(dir.as_ref()).is_ok_and(|walk| {
                    !tainted.contains(&walk.real) && tainted.planted_link(&walk).is_none()
                })
        };
        let path = self.env.text("PATH").filter(|_| self.backend != Backend::Docker)?;
        Some(path.split(':').filter(trusted).collect::<Vec<_>>().join(":"))
    }

    fn user(&self) -> Option<User> {
        (self.backend == Backend::Docker && self.caller.user.uid == 0).then_some(NOBODY)
    }

    async fn run(&self, mut step: Step, network: SandboxConfig) -> Result<Outcome, SandboxError> {
        progress::update(step.what);
        let policy = SandboxConfig {
            kind: self.backend,
            image: self.policy.image.clone(),
            user: self.user(),
            workspace: Workspace::None,
            ephemeral: true,
            rw: step.writable,
            ro: step.readable,
            helper: self.policy.helper.clone(),
            data_dir: self.policy.data_dir.clone(),
            max_landlock_abi: self.policy.max_landlock_abi,
            ..network
        };
        let mut words = step.command.into_iter();
        let server = McpServerConfig {
            name: self.server.into(),
            command: words.next().unwrap_or_default(),
            args: words.collect(),
            env_passthrough: step.passthrough,
            cwd: step.cwd,
            ..McpServerConfig::default()
        };
        if let Some(path) = self.trusted_path() {
            step.env.entry("PATH".into()).or_insert(path);
        }
        let purpose = Purpose::Install { env: &step.env, written: [self.dir, self.scratch] };
        let request = Request {
            policy: &policy,
            server: &server,
            given: "/".as_ref(),
            env: self.env,
            events: self.events,
            purpose,
        };
        let launch = request.launch_boxed().await?;
        let mut redactor = Redactor::new(&launch.plan().env);
        step.secrets.iter().for_each(|secret| redactor.add(secret));

        let mut process = launch.start_quietly(Stdio::Piped).await?;
        let (mut stdout, mut tail) = (Vec::new(), Tail::new(&redactor, 4 << 10, 25));
        if let Some(pipes) = process.take_pipes() {
            drop(pipes.stdin);
            let keep =
                |bytes: &[u8]| stdout.extend(bytes.iter().take(MAX_OUTPUT as usize - stdout.len()));
            tokio::join!(drain(pipes.stdout, keep), drain(pipes.stderr, |bytes| tail.push(bytes)));
        }
        let exit = process.wait().await;
        Ok(Outcome {
            succeeded: exit.code == Some(0),
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            words: format!("{exit}\n{}", tail.finish()).trim_end().to_owned(),
            what: step.what,
        })
    }
}

async fn drain(mut stream: impl AsyncRead + Unpin, mut take: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(count @ 1..) = stream.read(&mut buffer).await {
        take(&buffer[..count]);
    }
}
