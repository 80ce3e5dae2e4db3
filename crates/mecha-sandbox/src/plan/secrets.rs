//! The part of a plan that `secrets` make. The stand-ins and the CA are random, so a plan has only
//! their places, which are filled as it starts.

use std::path::Path;
use std::sync::Arc;

use mecha_secrets::{Settings, Swapper, trust};

use super::{Details, Mount, MountKind, Plan};
use crate::{Request, SandboxError};

/// Takes the real values out of the server's variables.
pub(super) fn plan(details: &mut Details, request: Request<'_>) -> Result<(), SandboxError> {
    let Request { policy, host, .. } = request;
    if policy.secrets.is_empty() {
        return Ok(());
    } else if policy.network {
        let cause = "--secret cannot be enforced with --network, whose connections go around mecha";
        return Err(SandboxError::policy(cause)
            .with_help("use --allow-host '*' for any public host, or pass the value with --env"));
    }
    let cwd = host.paths.cwd.as_deref().unwrap_or(&host.paths.given);
    let sources = trust::Sources::find(&details.env, &host.env, cwd, &host.paths.tainted)?;
    details.secrets = Some(Settings::new(&policy.secrets, sources, &mut details.env, &host.env)?);
    Ok(())
}

pub(super) fn mounts(plan: &Plan) -> Vec<Mount> {
    let empty = |path| Mount::new(path, MountKind::Generated(Vec::new()), trust::REASON);
    plan.details.secrets.iter().flat_map(|_| trust::FILES).map(empty).collect()
}

/// Makes the stand-ins and the CA, and puts them in their places.
pub(crate) fn give_stand_ins(plan: &mut Plan) -> Result<(), SandboxError> {
    let Some(settings) = plan.details.secrets.take() else { return Ok(()) };
    let details = &mut plan.details;
    let (swapper, files) = Swapper::new(&plan.server, &settings, &details.env)?;
    details.env.give_stand_ins(|value| swapper.scrub(value));
    for argument in &mut details.args.0 {
        *argument = String::from_utf8_lossy(&swapper.scrub(argument.as_bytes())).into_owned();
    }
    for (path, content) in trust::FILES.into_iter().zip(files) {
        if let Some(mount) = plan.mounts.iter_mut().find(|mount| mount.path == Path::new(path)) {
            mount.kind = MountKind::Generated(content);
        }
    }
    details.allowed_hosts.interceptor = Some(Arc::new(swapper));
    Ok(())
}
