//! Preparing packages while a container image is built, where user namespaces are usually refused.
//!
//! This is the only way to an installation whose steps are not confined, and the user must ask for it.

use mecha_env::HostEnv;
use mecha_sandbox::backend::Probed;
use mecha_sandbox::backend::native::Native;
use mecha_sandbox::backend::none::Unconfined;
use mecha_sandbox::{Package, Request};
use mecha_state::SandboxErrorKind;

use crate::Result;
use crate::context::failure;

const VARIABLE: &str = "MECHA_PREPARE_UNCONFINED";

/// Which steps of an installation may run unconfined where the native backend cannot run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnconfinedSteps {
    /// Those that run npm, uv or Python alone, and no package's code.
    Downloads,
    /// Install scripts and source builds too.
    Scripts,
}

impl UnconfinedSteps {
    /// What `MECHA_PREPARE_UNCONFINED` allows, if it is set.
    pub fn from_env(env: &HostEnv) -> Result<Option<Self>> {
        match env.get(VARIABLE).map(|value| value.to_str()) {
            None | Some(Some("")) => Ok(None),
            Some(Some("downloads")) => Ok(Some(Self::Downloads)),
            Some(Some("scripts")) => Ok(Some(Self::Scripts)),
            Some(_) => Err(failure(format!("{VARIABLE} must be `downloads` or `scripts`"))),
        }
    }

    /// Refuses `action`, which runs a package's code unconfined, unless the user allowed that.
    pub(crate) fn check_scripts(env: &HostEnv, action: &str) -> Result<()> {
        if Self::from_env(env)? == Some(Self::Scripts) {
            return Ok(());
        }
        Err(failure(format!("{action} would run code that cannot be confined here")).with_help(
            format!(
                "{VARIABLE}=scripts allows it; that code then has the network, and can change \
                 the other packages"
            ),
        ))
    }

    /// Installs the request's package for the native backend. It plans no launch, so it needs none
    /// of the server's secrets.
    pub async fn prepare(self, request: Request<'_>) -> Result<Option<Package>> {
        let backend = match Probed::new(Box::<Native>::default(), request).await {
            Err(error) if error.kind() == SandboxErrorKind::Unavailable => {
                Probed::new(Box::<Unconfined>::default(), request).await?
            }
            probed => probed?,
        };
        let prepared = crate::prepare(request, &backend).await?;
        if !backend.platform.confines() && prepared.as_ref().is_some_and(|it| it.fetched) {
            let server = request.server.label();
            tracing::warn!("server {server:?} was installed unconfined, as {VARIABLE} allows");
        }
        Ok(prepared.map(|prepared| prepared.package))
    }
}
