//! From a command to a launch, in order: the host, the backend, the package, the program, the plan.

use std::fs::File;
use std::path::Path;

use mecha_config::McpServerConfig;
use mecha_homes::Sharing;
use mecha_sandbox::backend::native::Native;
use mecha_sandbox::backend::none::Unconfined;
use mecha_sandbox::backend::{self, Backend, Kind, Probed};
use mecha_sandbox::{Fetch, Files, Host, Planner, Program, Request};

use super::{Launch, Sandbox, SandboxError, SandboxErrorKind};

/// Makes a backend for one launch.
pub(super) type NewBackend = fn() -> Box<dyn Backend>;

/// The backends of this build.
const BACKENDS: &[NewBackend] = &[
    || Box::<Unconfined>::default(),
    || Box::<Native>::default(),
    #[cfg(feature = "docker")]
    || Box::<mecha_docker::Docker>::default(),
];

#[derive(Clone, Copy)]
pub(super) struct Options<'a> {
    pub(super) fetch: Fetch,
    /// The arguments may be a model's or a stranger's.
    pub(super) untrusted_args: bool,
    pub(super) sharing: Sharing<'a>,
}

impl Options<'_> {
    pub(super) fn of_server(fetch: Fetch) -> Self {
        Self { fetch, untrusted_args: false, sharing: Sharing::Server }
    }
}

impl Sandbox {
    pub(super) async fn launch(
        &self,
        server: &McpServerConfig,
        given: &Path,
        options: Options<'_>,
    ) -> Result<Launch, SandboxError> {
        let launch = self.with_program(server, given, options, |planner, program, package_lock| {
            let files = Files::find(planner, program, options.sharing)?;
            let mut launch = planner.launch(program, files)?;
            // A package line keeps the name that it was given by.
            launch.plan.server = server.label().to_owned();
            launch.hold.extend(package_lock.map(|lock| Box::new(lock) as _));
            Ok(Launch(launch))
        });
        Box::pin(launch).await.map_err(|error| error.of_server(server.label()))
    }

    /// Takes every step up to the plan, which `plan` then makes.
    pub(super) async fn with_program<T>(
        &self,
        server: &McpServerConfig,
        given: &Path,
        Options { fetch, untrusted_args, .. }: Options<'_>,
        plan: impl FnOnce(&Planner<'_>, &Program, Option<File>) -> Result<T, SandboxError>,
    ) -> Result<T, SandboxError> {
        if server.remote.is_some() {
            return Err(SandboxError::policy("it is remote, so there is no process to confine")
                .with_help(
                    "connect to it with `McpClient::connect`, which needs the `http` feature",
                ));
        }
        let (policy, events) = (&self.config, &self.events);
        let mut host = Host::find(policy, server, given, self.host_env())?;
        let request = Request { policy, server, host: &host, events, fetch };
        let backend = match self.backend {
            Some(new) => probe(new(), request).await?,
            None => choose(request).await?,
        };
        let prepared = match backend.platform.confines() {
            // A download has the host's network, and its address can carry data out.
            true if untrusted_args && mecha_packages::names_package(server) => {
                return Err(SandboxError::policy("its arguments would fetch a package")
                    .with_help("if the user wrote them, call `trust_args` on the command"));
            }
            true if !untrusted_args => mecha_packages::prepare(request, &backend).await?,
            _ => None,
        };
        let (mut package, mut package_lock, mut rewritten) = (None, None, None);
        if let Some(prepared) = prepared {
            if prepared.fetched {
                // That took long enough for the workspace to have changed.
                host = Host::find(policy, server, given, host.env)?;
            }
            // Install scripts have written there.
            host.paths.tainted.0.extend(prepared.package.dir.clone());
            (package, package_lock, rewritten) =
                (Some(prepared.package), prepared.hold, Some(prepared.server));
        }
        host.roots.clone_from(&self.roots);
        let written =
            (package.is_some() && !mecha_packages::names_package(server)).then_some(server);
        let server = rewritten.as_ref().unwrap_or(server);
        let planner =
            Planner::new(Request { policy, server, host: &host, events, fetch }, &backend)?;
        let mut program = Program::find(&planner, package, untrusted_args)?;
        program.written = written.cloned();
        plan(&planner, &program, package_lock)
    }
}

/// The backend that the policy names. `auto` is native, else Docker, and never `none`.
async fn choose(request: Request<'_>) -> Result<Probed, SandboxError> {
    let of_kind = async |kind: Kind| {
        let backend = BACKENDS.iter().map(|new| new()).find(|backend| backend.kind() == kind);
        let cause = format!("this program was built without mecha's `{kind}` feature");
        probe(
            backend.ok_or_else(|| SandboxError::new(SandboxErrorKind::Unavailable, cause))?,
            request,
        )
        .await
    };
    let policy = request.policy;
    if policy.kind != Kind::Auto {
        return of_kind(policy.kind).await;
    } else if !policy.image.is_empty() || policy.user.is_some() {
        return of_kind(Kind::Docker).await;
    }
    let native = match of_kind(Kind::Native).await {
        Err(error) if error.kind() == SandboxErrorKind::Unavailable => error,
        result => return result,
    };
    let why = format!("on Docker, since the native backend is unavailable ({})", native.cause());
    match of_kind(Kind::Docker).await {
        Ok(mut docker) => {
            docker.platform.notes.insert(0, format!("it runs {why}"));
            Ok(docker)
        }
        Err(error) if error.kind() == SandboxErrorKind::Unavailable => {
            Err(neither(&native, &error))
        }
        Err(error) => Err(error.after(&why)),
    }
}

/// What a backend cannot enforce is refused before it is asked anything.
async fn probe(backend: Box<dyn Backend>, request: Request<'_>) -> Result<Probed, SandboxError> {
    let others: Vec<_> = BACKENDS.iter().map(|new| new()).collect();
    backend::check(&*backend, &others, request.policy, request.server)?;
    Probed::new(backend, request).await
}

/// Says why the native backend cannot be used, and why Docker cannot either.
fn neither(native: &SandboxError, docker: &SandboxError) -> SandboxError {
    let cause = format!("{}; and Docker cannot stand in: {}", native.cause(), docker.cause());
    let helps: Vec<_> = native.help().into_iter().chain(docker.help()).collect();
    let error = SandboxError::new(native.kind(), cause);
    if helps.is_empty() { error } else { error.with_help(helps.join("\n help: or ")) }
}
