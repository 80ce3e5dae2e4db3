//! Where a package is installed, and the two kinds of sandbox that do it.
//!
//! Neither has a workspace or any of the server's variables. A download has the network and the
//! user's registry settings, so it must run no package's code. A build runs packages' code, so it
//! has neither.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use mecha_config::{McpServerConfig, PinnedTree, SandboxConfig, User, Workspace};
use mecha_env::{HostEnv, PROXY_VARIABLES, Redactor, Tail};
use mecha_rules::rules::system::DEFAULT_PATH;
use mecha_sandbox::backend::Probed;
use mecha_sandbox::host::Caller;
use mecha_sandbox::{Files, Host, Planner, Program, Request, Stdio, progress};
use mecha_state::walk::{Tainted, Walk};
use mecha_state::{AtomicFile, SandboxError, SandboxErrorKind, untrusted};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{Result, UnconfinedSteps};

/// The help for a store that cannot be written.
pub(super) const DISK_FULL_HELP: &str =
    "make room there, or set XDG_CACHE_HOME to a directory that you can write";
/// The help for a package of which no release is old enough.
pub(super) const TOO_NEW_HELP: &str = "a new release waits for --min-release-age, by default a day; \
    to take it now, name its exact version, or pass --min-release-age 0";
/// Each names a file or directory of CA certificates.
const CA_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
];
const MAX_OUTPUT: u64 = 16 << 20;
/// With less free space than this after a step, the disk is assumed to have filled up during it.
const MIN_FREE_BYTES: u64 = 1 << 20;
/// A step holds its entry's lock, so it must end.
const STEP_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The user that installs in a container when the caller is root.
const NOBODY: User = User { uid: 65534, gid: 65534 };

/// One installation in progress.
pub(crate) struct InstallContext<'a> {
    /// Where the package goes. It starts empty, and the server will see it at this path, read-only.
    pub(crate) dir: &'a Path,
    /// For caches and builds. It starts empty, and is removed afterwards.
    pub(crate) scratch: &'a Path,
    /// An [`Installed::revision`](crate::Installed::revision) to install instead of the newest.
    pub(crate) revision: Option<&'a str>,
    /// Exactly what to install, if that is pinned.
    pub(crate) tree: Option<&'a PinnedTree>,
    /// What was released after this time, in RFC 3339 and UTC, is too new.
    pub(crate) cutoff: Option<String>,
    pub(super) undated: Once,
    pub(crate) env: &'a HostEnv,
    pub(crate) caller: &'a Caller,
    /// The server's own request, with its line as it was given.
    pub(super) request: Request<'a>,
    pub(super) backend: &'a Probed,
}

/// One command to run in a sandbox.
#[derive(Clone, Default)]
pub(crate) struct Step {
    /// What it does, as in "downloading".
    pub(crate) action: &'static str,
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
    /// Packages can make this step expand variables, so it gets no proxy variable with a password.
    pub(crate) expands_variables: bool,
    /// It runs a package's own code, and not only npm, uv or Python.
    pub(crate) runs_package_code: bool,
}

/// The exit status and output of a step.
pub(crate) struct StepOutput {
    pub(crate) succeeded: bool,
    /// Its standard output, not redacted.
    pub(crate) stdout: String,
    /// Its exit status and the end of its standard error, redacted and safe to print.
    pub(crate) diagnostics: String,
    action: &'static str,
}

impl StepOutput {
    /// Its standard output if it succeeded, and otherwise an error with its diagnostics.
    pub(crate) fn into_stdout(self) -> Result<String> {
        if self.succeeded {
            Ok(self.stdout)
        } else {
            Err(failure(format!("{} failed with {}", self.action, self.diagnostics)))
        }
    }
}

/// An error of the kind [`SandboxErrorKind::Prepare`].
pub(crate) fn failure(cause: impl Into<String>) -> SandboxError {
    SandboxError::new(SandboxErrorKind::Prepare, cause)
}

impl InstallContext<'_> {
    /// Makes a directory that steps can write. No build may have been able to write its parent.
    pub(crate) fn make_dir(&self, path: &Path) -> Result<PathBuf> {
        let made = fs::create_dir_all(path)
            .and_then(|()| fs::set_permissions(path, PermissionsExt::from_mode(0o755)));
        let given = made.and_then(|()| {
            self.user().map_or(Ok(()), |user| chown(path, Some(user.uid), Some(user.gid)))
        });
        given
            .map(|()| path.to_owned())
            .map_err(|error| failure(format!("{} cannot be made: {error}", path.display())))
    }

    /// Runs a package manager with the host's network, and the user's proxy and CA certificates.
    pub(crate) async fn download(&self, mut step: Step) -> Result<StepOutput> {
        let proxies = PROXY_VARIABLES.into_iter().map(str::to_owned);
        let has_login = |name: &str| self.env.text(name).is_some_and(|url| url.contains('@'));
        step.passthrough
            .extend(proxies.filter(|name| !(step.expands_variables && has_login(name))));
        for name in CA_VARIABLES {
            let Some(path) = self.env.text(name) else { continue };
            let Some(path) = self.trusted_file(name, path.as_ref())? else { continue };
            step.env.entry(name.into()).or_insert_with(|| path.to_string_lossy().into_owned());
            step.readable.push(path);
        }
        self.run(step, SandboxConfig { network: true, ..SandboxConfig::default() }).await
    }

    /// Runs packages' own code, with no more network or resources than the server itself has.
    pub(crate) async fn build(&self, step: Step) -> Result<StepOutput> {
        let SandboxConfig { network, memory, cpus, pids, .. } = *self.request.policy;
        let allow_hosts = self.request.policy.allow_hosts.clone();
        let grants =
            SandboxConfig { network, allow_hosts, memory, cpus, pids, ..SandboxConfig::default() };
        self.run(Step { passthrough: Vec::new(), ..step }, grants).await
    }

    /// Says, once, that the cutoff could not be applied.
    pub(crate) fn note_undated(&self) {
        if self.cutoff.is_some() && self.tree.is_none() {
            let server = self.request.server.label();
            self.undated.call_once(|| {
                tracing::warn!(
                    "server {server:?}: a registry gives no release dates, so --min-release-age \
                     does not hold for its packages"
                );
            });
        }
    }

    /// Whether steps run in a container. `dir` and `scratch` have the same paths there.
    pub(crate) fn is_in_image(&self) -> bool {
        self.backend.platform.image().is_some()
    }

    /// Whether a build may be unable to start a process for each core.
    pub(crate) fn is_limited(&self) -> bool {
        self.request.policy.memory.is_some() || self.request.policy.pids.is_some()
    }

    /// The real path of a file or directory of the user's, if it is there. One that a server could
    /// have written, or led to by a link, is an error that names `reader`.
    pub(crate) fn trusted_file(&self, reader: &str, path: &Path) -> Result<Option<PathBuf>> {
        let Ok(walk) = std::path::absolute(path).and_then(|path| Walk::of(&path)) else {
            return Ok(None);
        };
        let tainted = self.tainted();
        if tainted.contains(&walk.real) || tainted.planted_link(&walk).is_some() {
            let path = mecha_env::inert_line(&path.to_string_lossy());
            return Err(failure(format!(
                "{path}, for {reader}, is a file that a server could have written"
            ))
            .with_help("move that file out of the project and of what the server can write"));
        }
        Ok(Some(walk.real))
    }

    /// The content of a [`InstallContext::trusted_file`].
    pub(crate) fn read_trusted_file(&self, reader: &str, path: &Path) -> Result<Option<Vec<u8>>> {
        Ok(self.trusted_file(reader, path)?.and_then(|real| untrusted::bytes(&real)))
    }

    /// Whether an absolute path is a [`InstallContext::trusted_file`].
    pub(crate) fn is_trusted(&self, path: &Path) -> bool {
        path.is_absolute() && matches!(self.trusted_file("", path), Ok(Some(_)))
    }

    /// Where a server could have written. An area that contains the whole home is left out, since a
    /// server with that grant can already read the user's credentials.
    pub(crate) fn tainted(&self) -> Tainted {
        let areas = self.request.host.paths.tainted.0.iter();
        Tainted(areas.filter(|area| !self.caller.holds_home(area)).cloned().collect())
    }

    /// The `PATH` for steps: the directory of the line's command, such as `npx`, and then the
    /// user's `PATH`, without any directory that a server could have written, such as the
    /// workspace's venv.
    pub(crate) fn trusted_path(&self) -> String {
        // A command that is given by its path has its tools in the same directory.
        let beside = Path::new(&self.request.server.command).parent().and_then(Path::to_str);
        let beside = beside.filter(|dir| !dir.contains(':') && self.check_foreign_code("").is_ok());
        let dirs =
            beside.into_iter().chain(self.env.text("PATH").unwrap_or(DEFAULT_PATH).split(':'));
        dirs.filter(|dir| self.is_trusted(dir.as_ref())).collect::<Vec<_>>().join(":")
    }

    /// Refuses `action`, which runs code that a package or the line chose, if that would be
    /// unconfined and the user did not allow it.
    pub(crate) fn check_foreign_code(&self, action: &str) -> Result<()> {
        if self.backend.platform.confines() {
            return Ok(());
        }
        UnconfinedSteps::check_scripts(self.env, action)
    }

    /// A tool can report success on a full disk: Python then leaves bytecode that is cut short.
    fn check_free_space(&self, action: &str) -> Result<()> {
        let room =
            AtomicFile::beside(self.dir, 0o600).and_then(|probe| probe.reserving(MIN_FREE_BYTES));
        room.map(drop).map_err(|error| {
            failure(format!("{action} left no room in {}: {error}", self.dir.display()))
                .with_help(DISK_FULL_HELP)
        })
    }

    fn user(&self) -> Option<User> {
        (self.is_in_image() && self.caller.user.uid == 0).then_some(NOBODY)
    }

    async fn run(&self, mut step: Step, grants: SandboxConfig) -> Result<StepOutput> {
        progress::update(step.action);
        let mut policy = SandboxConfig {
            user: self.user(),
            workspace: Workspace::None,
            ephemeral: true,
            rw: step.writable,
            ro: step.readable,
            data_dir: self.request.policy.data_dir.clone(),
            ..grants
        };
        let mut words = step.command.into_iter();
        let mut server = McpServerConfig {
            name: self.request.server.label().into(),
            command: words.next().unwrap_or_default(),
            args: words.collect(),
            env_passthrough: step.passthrough,
            cwd: step.cwd,
            ..McpServerConfig::default()
        };
        if !self.is_in_image() {
            step.env.entry("PATH".into()).or_insert_with(|| self.trusted_path());
        }
        if step.runs_package_code {
            self.check_foreign_code(step.action)?;
        }
        // Only `UnconfinedSteps::prepare` brings such a backend.
        if !self.backend.platform.confines() {
            policy = SandboxConfig { workspace: Workspace::None, ..SandboxConfig::default() };
            let home = self.make_dir(&self.scratch.join("unconfined-home"))?;
            step.env.entry("HOME".into()).or_insert_with(|| home.to_string_lossy().into_owned());
            server.cwd.get_or_insert(home);
            server.env.extend(step.env.clone());
        }
        let mut host = Host::find(&policy, &server, "/".as_ref(), self.env.clone())?;
        // Earlier steps could write there.
        host.paths.tainted.0.extend([self.dir, self.scratch].map(Path::to_owned));
        let request = Request { policy: &policy, server: &server, host: &host, ..self.request };
        let planner = Planner::new(request, self.backend)?;
        let program = Program::tool(&planner, step.env)?;
        let launch = planner.launch(&program, Files::system_only(&planner))?;
        let mut redactor = Redactor::new(&launch.plan.details.env);
        for secret in &step.secrets {
            redactor.add(secret);
        }

        let mut process = launch.start_tool([Stdio::Piped; 3]).await?;
        let (mut stdout, mut tail) = (Vec::new(), Tail::new(&redactor, 4 << 10, 25));
        let pipes = (process.pipes.stdout.take(), process.pipes.stderr.take());
        process.pipes.stdin = None;
        let ended = async {
            let keep =
                |bytes: &[u8]| stdout.extend(bytes.iter().take(MAX_OUTPUT as usize - stdout.len()));
            tokio::join!(drain(pipes.0, keep), drain(pipes.1, |bytes| _ = tail.push(bytes)));
            process.wait().await
        };
        let Ok(exit) = tokio::time::timeout(STEP_TIMEOUT, ended).await else {
            process.kill();
            process.wait().await;
            let (action, minutes) = (step.action, STEP_TIMEOUT.as_secs() / 60);
            let cause =
                format!("{action} did not end within {minutes} minutes\n{}", tail.last_lines());
            return Err(failure(cause.trim_end())
                .with_help("try again, or install the package yourself and name its entry point"));
        };
        self.check_free_space(step.action)?;
        Ok(StepOutput {
            succeeded: exit.success(),
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            diagnostics: format!("{exit}\n{}", tail.last_lines()).trim_end().to_owned(),
            action: step.action,
        })
    }
}

async fn drain(stream: Option<impl AsyncRead + Unpin>, mut take: impl FnMut(&[u8])) {
    let Some(mut stream) = stream else { return };
    let mut buffer = vec![0; 16 << 10];
    while let Ok(count @ 1..) = stream.read(&mut buffer).await {
        take(&buffer[..count]);
    }
}
