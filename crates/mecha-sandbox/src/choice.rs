//! Choosing the backend, and gathering what it needs.

use std::path::Path;

use mecha_config::{Backend, McpServerConfig, SandboxConfig};
use mecha_env::HostEnv;

use crate::host::Facts;
use crate::launch::Means;
use crate::{SandboxError, SandboxErrorKind, backend, helper, plan};

/// Whether a launch follows, or only its plan is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Explain,
    Start,
}

/// One server, to be started from the directory `given`.
pub(crate) struct Request<'a> {
    pub(crate) policy: &'a SandboxConfig,
    pub(crate) server: &'a McpServerConfig,
    pub(crate) given: &'a Path,
    pub(crate) env: &'a HostEnv,
    pub(crate) purpose: Purpose,
}

/// A backend and its facts. The means are there unless only the plan is wanted.
pub(crate) struct Choice {
    pub(crate) backend: Backend,
    pub(crate) facts: Facts,
    pub(crate) means: Option<Means>,
}

impl Request<'_> {
    pub(crate) async fn choose(&self) -> Result<Choice, SandboxError> {
        let needs_docker = !self.policy.image.is_empty() || self.policy.user.is_some();
        match self.policy.kind {
            Backend::None => Ok(Choice {
                backend: Backend::None,
                facts: self.facts(Backend::None)?,
                means: Some(Means::None),
            }),
            Backend::Native => self.native(),
            Backend::Auto if !needs_docker => self.auto().await,
            _ => self.docker().await,
        }
    }

    async fn auto(&self) -> Result<Choice, SandboxError> {
        let unavailable = match self.native_if_able().await {
            Err(error) if error.kind() == SandboxErrorKind::Unavailable => error,
            chosen => return chosen,
        };
        match self.docker().await {
            Ok(mut choice) => {
                choice.facts.notes.push(format!(
                    "it runs on Docker, since the native backend is unavailable: {}",
                    unavailable.cause()
                ));
                Ok(choice)
            }
            Err(error) if error.kind() == SandboxErrorKind::Unavailable => {
                Err(unavailable.and_instead("Docker", &error))
            }
            Err(error) => Err(error.after(&format!(
                "on Docker, since the native backend is unavailable ({})",
                unavailable.cause()
            ))),
        }
    }

    /// The host is asked before the command is looked for, which on Docker need not be here at all.
    async fn native_if_able(&self) -> Result<Choice, SandboxError> {
        let chosen = self.native();
        if backend::native::may_be_refused() {
            let facts = Facts::of_policy(self.policy, self.server, self.given, self.env.clone())?;
            backend::native::trial(&helper::find(self.policy, &facts)?).await?;
        }
        chosen
    }

    fn native(&self) -> Result<Choice, SandboxError> {
        if !cfg!(target_os = "linux") {
            return Err(SandboxError::new(
                SandboxErrorKind::Unavailable,
                "the native backend needs Linux",
            ));
        }
        let mut facts = Facts::of_policy(self.policy, self.server, self.given, self.env.clone())?;
        let helper = helper::find(self.policy, &facts);
        let needs_helper = self.purpose == Purpose::Start || self.policy.kind == Backend::Auto;
        let means = if needs_helper { Some(Means::Native { helper: helper? }) } else { None };
        plan::check(Backend::Native, self.policy, self.server)?;
        facts.gather(Backend::Native, self.policy, self.server)?;
        Ok(Choice { backend: Backend::Native, facts, means })
    }

    fn facts(&self, backend: Backend) -> Result<Facts, SandboxError> {
        plan::check(backend, self.policy, self.server)?;
        let mut facts = Facts::of_policy(self.policy, self.server, self.given, self.env.clone())?;
        facts.gather(backend, self.policy, self.server).map(|()| facts)
    }

    #[cfg(feature = "docker")]
    async fn docker(&self) -> Result<Choice, SandboxError> {
        use backend::docker::{self, Endpoint, Engine};

        let mut facts = self.facts(Backend::Docker)?;
        let mut host = facts.container.take().unwrap_or_default();
        let endpoint = Endpoint::find(self.env)?;
        host.remote = endpoint.is_remote();
        plan::check_engine(self.policy, &facts, &host)?;
        let engine = match Engine::connect(endpoint).await {
            Err(error) if self.purpose == Purpose::Explain && self.policy.kind != Backend::Auto => {
                facts.notes.push(format!("it cannot start yet: {}", error.cause()));
                return Ok(Choice {
                    backend: Backend::Docker,
                    facts: Facts { container: Some(host), ..facts },
                    means: None,
                });
            }
            engine => engine?,
        };
        host.engine = engine.kind.clone();
        // Whatever is refused is refused before an image is pulled for it.
        facts.container = Some(host.clone());
        plan::build(Backend::Docker, self.policy, self.server, &facts)?;
        let image = match engine.inspect(&mut host).await? {
            None if self.purpose == Purpose::Explain => {
                facts.notes.push(format!("the image {} will be pulled", host.image));
                None
            }
            None => {
                let image = engine.obtain(&mut host).await?;
                // A pull takes long enough for the workspace to have changed.
                facts = self.facts(Backend::Docker)?;
                Some(image)
            }
            image => image,
        };
        facts.container = Some(host);
        let (helper, data_dir) =
            (helper::find(self.policy, &facts).ok(), facts.paths.data_dir.clone());
        let means = image.map(|image| {
            Means::Docker(Box::new(docker::Means { engine, image, helper, data_dir }))
        });
        Ok(Choice { backend: Backend::Docker, facts, means })
    }

    #[cfg(not(feature = "docker"))]
    async fn docker(&self) -> Result<Choice, SandboxError> {
        Err(SandboxError::new(
            SandboxErrorKind::Unavailable,
            "this program was built without mecha's `docker` feature",
        ))
    }
}
