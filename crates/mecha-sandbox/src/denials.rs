//! What `mecha-denials` is told of a plan.

use std::path::{Path, PathBuf};

use mecha_config::Backend;
use mecha_denials::{Area, AskHosts, Confinement, Denials};
use mecha_env::{ChildEnv, Redactor, Source, inert_line};
use mecha_rules::Scope;
use mecha_rules::rules::system::IMAGE_DIRECTORIES;
use mecha_state::{EventKind, Events};

use crate::{Launch, Mount, MountKind, Network, Plan, Request};

impl Launch {
    /// Has a connection to a host that is not allowed held, while the user is asked.
    pub fn ask_for_hosts(&mut self, shared: AskHosts, origin: Option<PathBuf>) {
        let details = &mut self.plan.details;
        if let Some(denials) =
            details.denials.as_ref().filter(|_| self.plan.network != Network::Host)
        {
            denials.ask_for_hosts(shared, origin);
            details.allowed_hosts.asks = true;
        }
    }
}

/// The record for a launch of `plan`, if that confines.
pub(crate) fn of(plan: &Plan, request: Request<'_>) -> Option<Denials> {
    let Request { policy, server, host, events, .. } = request;
    if !plan.confined() {
        return None;
    }
    let (rules, env) = (&plan.details.rules, &plan.details.env);
    let is_granted = |path: &Path| {
        let mut granted = rules.scopes.iter().filter(|it| matches!(it.1, Scope::Granted { .. }));
        host.paths.grants(path) || granted.any(|(top, _)| path.starts_with(top))
    };
    let area = |Mount { path, kind, .. }: &Mount| {
        let area = match kind {
            MountKind::Link(_) => return None,
            MountKind::Hidden => Area::Hidden,
            _ if is_granted(path) => Area::Granted,
            _ if path == Path::new("/tmp") => Area::Private,
            _ => Area::System,
        };
        Some((path.clone(), area))
    };
    let is_docker = plan.backend == Backend::Docker;
    let image = IMAGE_DIRECTORIES.iter().filter(|_| is_docker);
    let image = image.map(|dir| (PathBuf::from(dir), Area::System));
    let named = env.sources().filter(|(_, it)| matches!(it, Source::Host(_) | Source::Literal));
    let values = named.filter_map(|(name, _)| Some(env.get(name)?.to_str()?.to_owned()));
    let command = server.args.iter().cloned().chain(values);
    let (caller, paths) = (host.caller.clone(), &host.paths);
    let own = Vec::from_iter(paths.private_dirs.iter().chain(&paths.data_dir).cloned());
    let is_own = move |path: &Path| own.iter().any(|dir| path.starts_with(dir));
    let confinement = Confinement {
        server: server.label().to_owned(),
        is_configured: server.origin.is_some() && !server.name.is_empty(),
        areas: image.chain(plan.mounts.iter().filter_map(area)).collect(),
        rules: rules.clone(),
        cwd: plan.cwd.clone(),
        read_only_workspace: plan.workspace.clone().filter(|_| policy.read_only),
        private_home: plan.home.clone(),
        holds_keys: Box::new(move |path| is_own(path) || caller.unfit_as_workspace(path).is_some()),
        command: command.filter(|word| word.contains(['/', ':'])).collect(),
        has_unreported_refusals: is_docker && plan.network == Network::None,
        memory: plan.resources.memory,
        pids: plan.resources.pids,
    };
    Some(Denials::new(confinement, redacted(events.clone(), env.clone(), server.args.clone())))
}

/// A server chooses the hosts and paths in its denials, and the history stores them.
fn redacted(events: Events, env: ChildEnv, args: Vec<String>) -> Events {
    Events::to(move |event| {
        let mut denial = event.kind;
        if let EventKind::Denied { what, flag, .. } = &mut denial {
            let mut redactor = Redactor::by_name(&env);
            redactor.add_arguments(&args);
            let safe = redactor.without_short().with_lowercase().quote(what.as_str(), usize::MAX);
            if safe != inert_line(what) {
                (*what, *flag) = (safe, None);
            }
        }
        events.emit(&event.server, denial);
    })
}
