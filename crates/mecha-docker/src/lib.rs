//! The Docker backend: a plan, carried out as a container.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

mod adapt;
mod check;
mod container;
mod create;
mod endpoint;
mod engine;
mod facts;
mod http;
mod image;
mod info;
mod layout;
mod mounts;
mod network;
mod owner_lock;
mod pin;
mod reaper;
mod seccomp;
mod sibling;
mod sources;
mod streams;
mod user;

use std::path::PathBuf;

use mecha_env::HostEnv;
use mecha_sandbox::backend::egress::Egress;
use mecha_sandbox::backend::{Backend, Identity, Kind, Platform, Restriction, async_trait};
use mecha_sandbox::{Fetch, Network, Plan, Process, Request, Streams, helper};
use mecha_state::{Events, SandboxError, SandboxErrorKind};

use self::container::Tracker;
use self::endpoint::Endpoint;
use self::engine::Engine;
use self::facts::Facts;

type Result<T, E = SandboxError> = std::result::Result<T, E>;

/// The helper's roles for this backend, for [`helper::init`].
pub const HELPER_ROLES: &[(&str, fn() -> !)] =
    &[(reaper::ROLE, reaper::run), (network::ROLE, network::run)];

/// The engine that these variables, and the contexts that they name, lead to, in the form of
/// `DOCKER_HOST`.
pub fn engine_address(env: &HostEnv) -> Option<String> {
    Endpoint::find(env).ok().map(|endpoint| endpoint.to_string())
}

/// A container on a Docker-compatible engine.
#[derive(Default)]
pub struct Docker {
    facts: Facts,
    /// There is none only where the plan alone is wanted.
    engine: Option<Engine>,
    helper: Option<PathBuf>,
    data_dir: Option<PathBuf>,
    /// For the user's own proxy.
    env: HostEnv,
    events: Events,
}

#[async_trait]
impl Backend for Docker {
    fn kind(&self) -> Kind {
        Kind::Docker
    }

    fn enforces(&self) -> &'static [Restriction] {
        use Restriction::*;
        &[
            Confinement,
            ReadOnly,
            Ro,
            Hide,
            Ephemeral,
            DiscardWrites,
            Image,
            User,
            AllowHosts,
            Memory,
            Cpus,
            Pids,
        ]
    }

    async fn probe(&mut self, request: Request<'_>) -> Result<Platform> {
        let Request { policy, host, fetch, .. } = request;
        let endpoint = Endpoint::find(&host.env)?;
        self.facts = Facts::new(request, endpoint.is_remote());
        self.helper = helper::find(policy, host).ok();
        self.data_dir = host.paths.data_dir.clone();
        (self.env, self.events) = (host.env.clone(), request.events.clone());
        check::engine(policy, &host.paths, &self.facts)?;
        let is_optional = fetch == Fetch::Never && policy.kind != Kind::Auto;
        let note = match self.connect(endpoint, request).await {
            Ok(()) if self.facts.image.id.is_some() => None,
            Ok(()) => Some(format!("the image {} will be pulled", self.facts.reference)),
            Err(error) if is_optional && error.kind() == SandboxErrorKind::Unavailable => {
                Some(error.cause().to_owned())
            }
            Err(error) => return Err(error),
        };
        Ok(Platform { notes: note.into_iter().collect(), ..self.facts.platform(&host.env) })
    }

    fn identity(&self, request: Request<'_>) -> Result<Option<Identity>> {
        let Request { policy, host, .. } = request;
        check::engine(policy, &host.paths, &self.facts)?;
        let is_writable = host.paths.granted().any(|granted| granted.writable);
        let named = policy.user.or(host.other_owner());
        user::choose(named, host.caller.user, is_writable, &self.facts.engine).map(Some)
    }

    fn adapt(&self, plan: &mut Plan, request: Request<'_>) {
        adapt::adapt(plan, request, &self.facts);
    }

    async fn start(&self, plan: Plan, streams: Streams) -> Result<Process> {
        let Some((engine, image)) = self.engine.clone().zip(self.facts.image.id.clone()) else {
            return Err(SandboxError::new(SandboxErrorKind::Prepare, "its image was not fetched"));
        };
        let state =
            self.data_dir.as_ref().map(|dir| dir.join("containers/v1")).ok_or_else(|| {
                SandboxError::confinement("there is no directory to keep track of its container in")
                    .with_help("set HOME or XDG_DATA_HOME to a directory of yours")
            })?;
        let tracker = Tracker { engine, state, helper: self.helper.clone() };
        let egress =
            (plan.network == Network::Proxy).then(|| Egress::new(&plan, &self.env, &self.events));
        container::start(
            tracker,
            image,
            self.facts.volumes.clone(),
            plan,
            egress.transpose()?,
            streams,
        )
        .await
    }
}

impl Docker {
    /// Connects to the engine, and finds or fetches the image.
    async fn connect(&mut self, endpoint: Endpoint, request: Request<'_>) -> Result<()> {
        let engine = Engine::connect(endpoint).await?;
        self.facts.engine = engine.kind.clone();
        // Whatever is refused is refused before an image is pulled for it.
        self.identity(request)?;
        let (facts, fetch) = (&mut self.facts, request.fetch);
        let name = facts.reference.clone();
        if let Some(pin) = request.server.pinned.image.as_ref().filter(|_| !fetch.is_of_newest()) {
            engine.follow_pin(facts, pin, fetch != Fetch::Never).await?;
        }
        match fetch {
            Fetch::MakeCurrent => engine.make_current(facts, &name).await?,
            _ if facts.image.id.is_some() => {}
            Fetch::Candidate => engine.pull_beside(facts).await?,
            Fetch::Never => engine.inspect(facts).await?,
            _ => engine.find_or_pull(facts, fetch == Fetch::Upgrade).await?,
        }
        self.engine = Some(engine);
        Ok(())
    }
}
