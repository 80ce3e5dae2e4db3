//! What the rules on names are told of a plan.

use std::collections::BTreeMap;

use mecha_rules::rules::protected::ENVIRONMENT_PARTS;
use mecha_rules::{Policy, Scope};

use super::{Mount, MountKind};
use crate::host::Opens;
use crate::{Files, Request};

pub(super) fn policy(
    mounts: &[Mount],
    Request { policy, host, .. }: Request<'_>,
    files: &Files,
) -> Policy {
    let mut scopes = BTreeMap::new();
    for Mount { path, kind, .. } in mounts {
        let writable = !matches!(kind, MountKind::Bind { writable: false, .. });
        let is_repository = || files.protected.iter().any(|mount| mount.path == *path);
        let scope = match kind {
            MountKind::Protected | MountKind::Forbidden => Scope::Protected,
            MountKind::Hidden => Scope::Hidden,
            MountKind::Bind { .. } | MountKind::Overlay { .. } if is_repository() => {
                Scope::Granted { writable }
            }
            MountKind::Bind { .. }
            | MountKind::Overlay { .. }
            | MountKind::Scratch
            | MountKind::Devices => Scope::Open { writable },
            MountKind::Pinned
            | MountKind::Masked(_)
            | MountKind::Cache
            | MountKind::Link(_)
            | MountKind::Generated(_)
            | MountKind::Proc => {
                continue;
            }
        };
        scopes.insert(path.clone(), scope);
    }
    let mut granted = Vec::new();
    for grant in host.paths.granted() {
        let (path, writable) = (grant.path.clone(), grant.writable);
        if grant.opens == Opens::Environment {
            let parts = ENVIRONMENT_PARTS.iter().map(|part| path.join(part));
            granted.extend(parts.map(|part| (part, Scope::Open { writable })));
        }
        let is_open = grant.opens == Opens::All;
        granted.push((
            path,
            if is_open { Scope::Open { writable } } else { Scope::Granted { writable } },
        ));
    }
    let future = host.paths.future.iter();
    granted
        .extend(future.map(|(path, writable)| (path.clone(), Scope::Open { writable: *writable })));
    // At one path, hidden wins over read-only, which wins over writable.
    granted.sort_by_key(|(_, scope)| {
        matches!(scope, Scope::Open { writable: false } | Scope::Granted { writable: false })
    });
    granted.retain(|(path, _)| scopes.get(path) != Some(&Scope::Hidden));
    scopes.extend(granted);
    Policy {
        scopes: scopes.into_iter().map(|(path, scope)| (path.into(), scope)).collect(),
        git_write: policy.git_write,
        home: host.caller.home.clone().map(Into::into),
        git_settings: files.git.commands.clone(),
    }
}
