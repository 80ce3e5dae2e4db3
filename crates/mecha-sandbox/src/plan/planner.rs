//! Policy to plan: a function of the policy and of what was read of the host.

use std::path::Path;

use mecha_config::Grants;
use mecha_env::{Allowlist, ChildEnv};
use mecha_rules::rules::system::HOME;

use super::{AllowedHosts, Arguments, Network, Plan, Protection, Resources, gaps, mounts, network};
use crate::backend::{self, Identity, Platform, Probed};
use crate::sparse::Variables;
use crate::{Files, Launch, Program, Request, SandboxError, fallback, sparse};

/// A request that its backend can enforce. [`Planner::new`] is the only way to a plan.
pub struct Planner<'a> {
    pub(crate) request: Request<'a>,
    pub(crate) probed: &'a Probed,
    pub(crate) identity: Option<Identity>,
}

impl<'a> Planner<'a> {
    /// Refuses what the backend cannot enforce.
    pub fn new(request: Request<'a>, probed: &'a Probed) -> Result<Self, SandboxError> {
        backend::check(&*probed.backend, &[], request.policy, request.server)?;
        Ok(Self { request, probed, identity: probed.backend.identity(request)? })
    }

    pub(crate) fn platform(&self) -> &'a Platform {
        &self.probed.platform
    }

    /// The part of the plan that says what would run. It has no mounts, and so searches no directory.
    pub fn outline(&self, program: &Program) -> Result<Plan, SandboxError> {
        let mut plan = self.without_mounts(program, &[])?;
        self.probed.backend.adapt(&mut plan, self.request);
        Ok(plan)
    }

    /// The whole plan, ready to start.
    pub fn launch(&self, program: &Program, mut files: Files) -> Result<Launch, SandboxError> {
        let mut plan = self.plan(program, &files)?;
        if let Protection::Watcher { .. } = plan.protection {
            plan = fallback::cover(plan, &self.request.host.paths, |covers| {
                files.protected.extend(covers);
                self.plan(program, &files)
            })?;
        }
        sparse::plan(&mut plan, &files);
        self.probed.backend.adapt(&mut plan, self.request);
        Ok(Launch::new(plan, self, &files))
    }

    pub(super) fn plan(&self, program: &Program, files: &Files) -> Result<Plan, SandboxError> {
        let mut plan = self.without_mounts(program, sparse::variables(files))?;
        plan.notes.extend_from_slice(&files.notes);
        if self.platform().confines() {
            mounts::add(&mut plan, self, program, files)?;
        }
        plan.gaps = gaps::of(&plan, self);
        Ok(plan)
    }

    fn without_mounts(&self, program: &Program, more: Variables) -> Result<Plan, SandboxError> {
        let (Request { policy, server, host, .. }, platform) = (self.request, self.platform());
        let installation = &program.installation;
        let notes = [&host.paths.notes[..], &platform.notes, &program.notes, &installation.notes];
        let mut plan = Plan {
            server: server.label().to_owned(),
            backend: self.probed.backend.kind(),
            program: installation.program.clone(),
            workspace: host.paths.workspace.as_ref().map(|workspace| workspace.path.clone()),
            user: self.identity.map(|identity| identity.inside),
            resources: Resources { memory: policy.memory, cpus: policy.cpus, pids: policy.pids },
            notes: notes.concat(),
            ..Plan::default()
        };
        let details = &mut plan.details;
        details.args = Arguments(installation.start.args.clone());
        details.browser = program.browser.program.clone();
        details.package = program.package.clone();
        let pinned = program.package.as_ref().filter(|package| package.environment.is_none());
        details.code.package = pinned.and_then(|package| package.pin.clone());
        details.host_user = self.identity.and_then(|identity| identity.outside);
        details.landlock_abi = platform.landlock_abi;
        details.allowed_hosts = AllowedHosts::of(policy)?;
        if platform.confines() {
            details.env =
                self.environment(program, more, &details.allowed_hosts, &mut plan.notes)?;
        } else {
            details.env = Allowlist::new(server).resolve(&host.env)?;
            plan.cwd = program.cwd.clone().unwrap_or_else(|| host.paths.given.clone());
        }
        super::secrets::plan(details, self.request)?;
        details.grants = Grants {
            private_data: host.paths.granted().next().is_some() || details.env.takes_from_host(),
            network: policy.network || !policy.hosts().is_empty(),
        };
        plan.network = match details.allowed_hosts.proxy_port {
            Some(_) => Network::Proxy,
            None if policy.network || !platform.confines() => Network::Host,
            None => Network::None,
        };
        if let Some(other) = details.host_user.filter(|_| policy.user.is_none()) {
            plan.notes.push(format!("it runs as {other}, and not as root"));
        }
        if policy.network && !policy.allow_hosts.is_empty() {
            plan.notes.push("--network grants more than --allow-host, which has no effect".into());
        }
        Ok(plan)
    }

    /// What a confined server was granted, and what the sandbox adds.
    fn environment(
        &self,
        program: &Program,
        more: Variables,
        allowed_hosts: &AllowedHosts,
        notes: &mut Vec<String>,
    ) -> Result<ChildEnv, SandboxError> {
        let (installation, image) = (&program.installation, self.platform().image());
        let Request { policy, server, host, .. } = self.request;
        let mut allowlist = program.allowlist(server);
        allowed_hosts.provide(&mut allowlist);
        more.iter().for_each(|(name, value, reason)| allowlist.provide(name, value, reason));
        if policy.network && program.is_server {
            notes.extend(network::provide_users_proxy(&host.env, &mut allowlist));
        }
        if !program.provided.iter().any(|(name, ..)| name == "HOME") {
            allowlist.provide("HOME", HOME, "the server's private home");
        }
        if let Some(file) = program.data_file() {
            let path = Path::new(HOME).join(file.name);
            allowlist.provide(file.variable, path, "keeps its data in its private home");
        }
        for (name, value, reason) in installation.variables() {
            allowlist.provide(name, value, reason);
        }
        if image.is_some() {
            allowlist.leave_out("PATH");
        }
        for (name, value, reason) in
            self.platform().variables.iter().chain(&installation.start.variables)
        {
            allowlist.provide(name, value, reason);
        }
        for (name, dir, reason) in &installation.start.search_first {
            // A variable that is set replaces the image's, so it must hold that too.
            let in_image = image.map(|it| if *name == "PATH" { &it.path } else { &it.python_path });
            if let Some(Some(path)) = in_image {
                allowlist.provide(name, path, reason);
            }
            allowlist.prepend(name, dir, reason);
        }
        Ok(allowlist.resolve(&host.env)?)
    }
}
