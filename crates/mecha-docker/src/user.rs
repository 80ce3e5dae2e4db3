//! The user that a server runs as, in the container and on the host.

use mecha_config::User;
use mecha_sandbox::backend::Identity;
use mecha_state::SandboxError;

use crate::Result;
use crate::facts::EngineKind;

const ROOT: User = User { uid: 0, gid: 0 };
const NOBODY: User = User { uid: 65534, gid: 65534 };

/// `named` is the policy's user, or the owner of a workspace that is not root's.
pub(crate) fn choose(
    named: Option<User>,
    caller: User,
    has_writable_grant: bool,
    engine: &EngineKind,
) -> Result<Identity> {
    // A rootless Docker maps the caller to 0, and every other uid to one that is not theirs.
    let as_caller = if engine.rootless && !engine.podman { ROOT } else { caller };
    let inside = match named {
        Some(user) => user,
        None if caller.uid != 0 => as_caller,
        None if has_writable_grant => {
            return Err(SandboxError::confinement(
                "it would have to run as the host's root to write what it was granted",
            )
            .with_help(
                "name a user with --user UID:GID (0:0 if you mean root), or use --read-only",
            ));
        }
        None => NOBODY,
    };
    Ok(Identity { inside, outside: Some(inside).filter(|user| user.uid != as_caller.uid) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(uid: u32) -> User {
        User { uid, gid: uid }
    }

    fn on_docker(
        caller: u32,
        owner: u32,
        writable: bool,
        rootless: bool,
        podman: bool,
    ) -> Option<(u32, Option<u32>)> {
        let engine = EngineKind { rootless, podman, ..EngineKind::default() };
        let named = (caller == 0 && owner != 0).then(|| user(owner));
        let identity = choose(named, user(caller), writable, &engine).ok()?;
        Some((identity.inside.uid, identity.outside.map(|user| user.uid)))
    }

    #[test]
    fn a_container_is_never_the_hosts_root_by_default() {
        assert_eq!(on_docker(500, 7, true, false, false), Some((500, None)));
        assert_eq!(on_docker(500, 500, true, true, false), Some((0, None)));
        assert_eq!(on_docker(500, 500, true, true, true), Some((500, None)));
        assert_eq!(on_docker(0, 7, true, false, false), Some((7, Some(7))));
        assert_eq!(on_docker(0, 0, false, false, false), Some((65534, Some(65534))));
        assert_eq!(on_docker(0, 0, true, false, false), None);
    }
}
