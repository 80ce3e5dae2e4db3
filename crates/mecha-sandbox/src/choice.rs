//! From a request to a launch: the backend, then the package, then the facts and the plan.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::pin::Pin;

use mecha_config::{Backend, McpServerConfig, SandboxConfig};
use mecha_env::HostEnv;

use crate::host::Facts;
use crate::launch::Means;
use crate::package::{self, Platform};
use crate::{
    Events, Launch, SandboxError, SandboxErrorKind, backend, fallback, helper, plan, stale,
};

/// What a launch is wanted for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// Only for its plan, so nothing is fetched.
    Explain,
    /// The same, without its mounts.
    Outline,
    Start,
    /// To start, with the newest package and image.
    Upgrade,
    /// To run one step of installing a package.
    Install {
        /// Variables that are no secret.
        env: &'a BTreeMap<String, String>,
        /// What earlier steps could write.
        written: [&'a Path; 2],
    },
}

/// One server, to be started from the directory `given`.
pub(crate) struct Request<'a> {
    pub(crate) policy: &'a SandboxConfig,
    pub(crate) server: &'a McpServerConfig,
    pub(crate) given: &'a Path,
    pub(crate) env: &'a HostEnv,
    pub(crate) events: &'a Events,
    pub(crate) purpose: Purpose<'a>,
}

impl Request<'_> {
    /// A launch may install a package, which takes launches.
    pub(crate) fn launch_boxed(
        &self,
    ) -> Pin<Box<dyn Future<Output = Result<Launch, SandboxError>> + Send + '_>> {
        Box::pin(self.launch())
    }

    async fn launch(&self) -> Result<Launch, SandboxError> {
        if self.server.remote.is_some() {
            return Err(SandboxError::policy("it is remote, so there is no process to confine")
                .with_help(
                    "connect to it with `McpClient::connect`, which needs the `http` feature",
                ));
        }
        let mut facts = self.facts()?;
        let (backend, means) = self.choose(&mut facts).await?;
        let prepared = match (backend, self.purpose) {
            (Backend::None, _) | (_, Purpose::Install { .. }) => None,
            _ => {
                let image = facts.container.as_ref().map_or("", |host| &host.image);
                let key = facts
                    .container
                    .as_ref()
                    .map_or(package::NATIVE, |host| host.image_id.as_deref().unwrap_or_default());
                package::prepare(self, &facts, Platform { backend, image, key }).await?
            }
        };
        if prepared.as_ref().is_some_and(|prepared| prepared.fetched) {
            // That took long enough for the workspace to have changed.
            facts.paths = self.facts()?.paths;
        }
        let pin = prepared.as_ref().and_then(|prepared| prepared.pin.clone());
        let (server, hold) = match prepared {
            Some(prepared) => {
                facts.add_package(prepared.package, self.server);
                (Some(prepared.server), prepared.hold)
            }
            None => (None, None),
        };
        let server = server.as_ref().unwrap_or(self.server);
        facts.gather(backend, self.policy, server)?;
        let mut plan = fallback::plan(backend, self.policy, server, &mut facts)?;
        crate::home::locate(&mut plan);
        plan.code.package = pin;
        plan.server = self.server.label().to_owned();
        let hold = hold.into_iter().map(|lock| Box::new(lock) as _).collect();
        let bound = stale::paths(&plan, &facts.paths);
        Ok(Launch { bound, caller_restarts: false, plan, means, hold, events: self.events.clone() })
    }

    fn facts(&self) -> Result<Facts, SandboxError> {
        let mut facts = Facts::of_policy(self.policy, self.server, self.given, self.env.clone())?;
        facts.is_outline = matches!(self.purpose, Purpose::Outline);
        if let Purpose::Install { env, written } = self.purpose {
            facts.is_install = true;
            facts.paths.tainted.0.extend(written.map(Path::to_owned));
            facts.provided.extend(
                env.iter()
                    .map(|(name, value)| (name.clone(), value.into(), "for the package manager")),
            );
        }
        Ok(facts)
    }

    async fn choose(&self, facts: &mut Facts) -> Result<(Backend, Means), SandboxError> {
        let needs_docker = !self.policy.image.is_empty() || self.policy.user.is_some();
        match self.policy.kind {
            Backend::None => {
                self.check(Backend::None)?;
                Ok((Backend::None, Means::None { helper: self.helper(facts).ok() }))
            }
            Backend::Native => self.native(self.helper(facts), facts),
            Backend::Auto if !needs_docker => self.auto(facts).await,
            _ => self.docker(facts).await,
        }
    }

    fn check(&self, backend: Backend) -> Result<(), SandboxError> {
        plan::check(backend, self.policy, self.server)
    }

    async fn auto(&self, facts: &mut Facts) -> Result<(Backend, Means), SandboxError> {
        let mut helper = self.helper(facts);
        if let Ok(path) = &helper
            && backend::native::may_be_refused()
        {
            helper = backend::native::trial(path).await.and(helper);
        }
        let unavailable = match helper {
            Err(error) if error.kind() == SandboxErrorKind::Unavailable => error,
            helper => return self.native(helper, facts),
        };
        let why =
            format!("on Docker, since the native backend is unavailable ({})", unavailable.cause());
        facts.notes.push(format!("it runs {why}"));
        self.docker(facts).await.map_err(|error| match error.kind() {
            SandboxErrorKind::Unavailable => neither(&unavailable, &error),
            _ => error.after(&why),
        })
    }

    fn helper(&self, facts: &Facts) -> Result<PathBuf, SandboxError> {
        if !cfg!(target_os = "linux") {
            return Err(SandboxError::new(
                SandboxErrorKind::Unavailable,
                "the native backend needs Linux",
            ));
        }
        helper::find(self.policy, facts)
    }

    fn native(
        &self,
        helper: Result<PathBuf, SandboxError>,
        facts: &Facts,
    ) -> Result<(Backend, Means), SandboxError> {
        self.check(Backend::Native)?;
        let means = match (helper, self.purpose) {
            (Ok(helper), _) => Means::Native(backend::native::Means {
                helper,
                env: facts.env.clone(),
                tainted: facts.paths.tainted.clone(),
            }),
            (Err(error), Purpose::Explain | Purpose::Outline) => Means::Missing(error),
            (Err(error), _) => return Err(error),
        };
        Ok((Backend::Native, means))
    }

    #[cfg(feature = "docker")]
    async fn docker(&self, facts: &mut Facts) -> Result<(Backend, Means), SandboxError> {
        use backend::docker::{self, Endpoint, Engine};

        self.check(Backend::Docker)?;
        let explain = matches!(self.purpose, Purpose::Explain | Purpose::Outline);
        let mut host = crate::host::ContainerHost::new(self.policy, self.server, &facts.paths);
        let endpoint = Endpoint::find(self.env)?;
        host.remote = endpoint.is_remote();
        plan::check_engine(self.policy, facts, &host)?;
        let found = async {
            let engine = Engine::connect(endpoint).await?;
            host.engine = engine.kind.clone();
            // Whatever is refused is refused before an image is pulled for it.
            plan::check_engine(self.policy, facts, &host)?;
            plan::user_in_container(self.policy, facts, &host)?;
            let upgrade = matches!(self.purpose, Purpose::Upgrade);
            let pin = self.server.pinned.image.as_ref();
            if let Some(pin) = pin.filter(|pin| pin.name == host.image && !upgrade) {
                engine.follow_pin(&mut host, pin, !explain).await?;
            }
            if host.image_id.is_some() {
                return Ok(engine);
            }
            if explain {
                engine.inspect(&mut host).await?;
            } else {
                engine.obtain(&mut host, upgrade).await?;
            }
            Ok::<_, SandboxError>(engine)
        };
        let means = match (found.await, host.image_id.clone()) {
            (Ok(engine), Some(image)) => {
                let (helper, data_dir) =
                    (helper::find(self.policy, facts).ok(), facts.paths.data_dir.clone());
                Means::Docker(Box::new(docker::Means { engine, image, helper, data_dir }))
            }
            (Ok(_), None) => Means::Missing(SandboxError::new(
                SandboxErrorKind::Prepare,
                format!("the image {} will be pulled", host.image),
            )),
            (Err(error), _)
                if explain
                    && error.kind() == SandboxErrorKind::Unavailable
                    && self.policy.kind != Backend::Auto =>
            {
                Means::Missing(error)
            }
            (Err(error), _) => return Err(error),
        };
        if let Means::Missing(error) = &means {
            facts.notes.push(error.cause().to_owned());
        }
        facts.container = Some(host);
        Ok((Backend::Docker, means))
    }

    #[cfg(not(feature = "docker"))]
    async fn docker(&self, _: &mut Facts) -> Result<(Backend, Means), SandboxError> {
        Err(SandboxError::new(
            SandboxErrorKind::Unavailable,
            "this program was built without mecha's `docker` feature",
        ))
    }
}

/// Says why the native backend cannot be used, and why Docker cannot either.
fn neither(native: &SandboxError, docker: &SandboxError) -> SandboxError {
    let cause = format!("{}; and Docker cannot stand in: {}", native.cause(), docker.cause());
    let error = SandboxError::new(native.kind(), cause);
    match native.help().into_iter().chain(docker.help()).collect::<Vec<_>>()[..] {
        [] => error,
        ref helps => error.with_help(helps.join("\n help: or ")),
    }
}
