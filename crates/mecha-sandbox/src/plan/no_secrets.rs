//! What takes the place of `secrets.rs` in a build without that feature.

use super::{Details, Mount, Plan};
use crate::{Request, SandboxError};

pub(super) fn plan(_: &mut Details, request: Request<'_>) -> Result<(), SandboxError> {
    let cause = "it has secrets, and this program was built without mecha's `secrets` feature";
    request.policy.secrets.is_empty().then_some(()).ok_or_else(|| SandboxError::policy(cause))
}

pub(super) fn mounts(_: &Plan) -> Vec<Mount> {
    Vec::new()
}

pub(crate) fn give_stand_ins(_: &mut Plan) -> Result<(), SandboxError> {
    Ok(())
}
