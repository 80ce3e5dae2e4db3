//! Grants from the catalogue: for the server itself, and for the services that its variables name.

use std::path::Path;

use mecha_env::HostEnv;

use super::{Candidate, PathContext, ProposedGrants, Word, hosts};
use crate::catalogue::KnownServer;
use crate::proposal::directory_on_path;

pub(super) fn propose(
    grants: &mut ProposedGrants,
    candidates: &[Candidate],
    context: &PathContext,
    host: &HostEnv,
) {
    let own = grants.known.map(|known| (known, known.source()));
    let services = candidates.iter().filter(|it| !it.is_argument).flat_map(|variable| {
        let reason = format!("the service that {} is for", variable.name);
        KnownServer::services_of(&variable.name).map(move |service| (service, reason.clone()))
    });
    for (known, reason) in own.into_iter().chain(services) {
        for (flag, is_needed) in [("--git-write", known.git_write), ("--browser", known.browser)] {
            if is_needed {
                grants.add(flag, None, &reason);
            }
        }
        for name in &known.hosts {
            grants.add("--allow-host", Some(Word::literal(name)), &reason);
        }
        for (variable, name) in &known.programs {
            let found = directory_on_path(name, host).map(|it| Path::new(it).join(name));
            let Some(program) = found.and_then(|it| it.canonicalize().ok()) else { continue };
            let program = program.to_string_lossy();
            grants.add("--ro", Some(Word::literal(&*program)), &reason);
            grants.add("--env", Some(Word::literal(format!("{variable}={program}"))), &reason);
        }
        grants.notes.extend(known.note.clone());

        let Some((login, home)) = known.login.as_ref().zip(context.home.as_ref()) else { continue };
        if candidates.iter().any(|it| login.unless.contains(&it.name)) {
            continue;
        }
        for path in login.paths.iter().map(|path| home.join(path)).filter(|path| path.exists()) {
            grants.require("--ro", &path.to_string_lossy(), "it holds keys");
            hosts::of_clusters(grants, &path, context);
        }
    }
}
