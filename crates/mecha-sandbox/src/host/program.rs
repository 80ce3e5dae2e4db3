//! What to execute, and the runtime that it needs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mecha_config::McpServerConfig;
use mecha_env::{Allowlist, ChildEnv, Source};
use mecha_homes::DataFile;
use mecha_runtimes::{Installation, Query};

use super::browser::{self, Browser};
use super::certificates::{self, Certificates};
use crate::backend::FileSystem;
use crate::{Ecosystem, Package, Planner, Request, SandboxError};

/// A command, looked up.
#[derive(Default)]
pub struct Program {
    pub(crate) installation: Installation,
    pub(crate) package: Option<Package>,
    /// The server as it was written, if that has a package and is not just the package's line.
    /// Its private home goes by that.
    pub written: Option<McpServerConfig>,
    /// Where it starts, if not in its home.
    pub(crate) cwd: Option<PathBuf>,
    /// Variables that it needs, each with its reason.
    pub(crate) provided: Vec<(String, OsString, &'static str)>,
    /// Those, and the variables that it was granted.
    pub(super) env: ChildEnv,
    /// The user's CA certificates, if it has a network.
    pub(crate) certificates: Certificates,
    pub(crate) browser: Browser,
    /// It is no tool that mecha runs itself.
    pub(crate) is_server: bool,
    pub(crate) notes: Vec<String>,
}

impl Program {
    /// Looks a server's command up. `package` is the one that the command belongs to. With
    /// `untrusted_args`, an argument gets nothing mounted but a runtime.
    pub fn find(
        planner: &Planner<'_>,
        package: Option<Package>,
        untrusted_args: bool,
    ) -> Result<Self, SandboxError> {
        let mut this = Self { is_server: true, ..Self::new(planner) };
        this.notes.append(&mut this.certificates.notes);
        if let Some(path) = package.as_ref().and_then(|package| package.path.clone()) {
            this.provided.push(("PATH".into(), path, "the package's commands come first"));
        }
        if let Some(cache) = package.as_ref().and_then(|package| package.compile_cache.clone()) {
            let reason = "the package's compiled code, read-only";
            this.provided.push(("NODE_COMPILE_CACHE".into(), cache.into(), reason));
        }
        this.package = package;
        if planner.request.policy.browser {
            this.browser = Browser::find(planner, &this)?;
            this.provided.extend(browser::variables(planner.request.host));
        }
        if let FileSystem::Host = planner.platform().file_system {
            this.order_path(planner.request)?;
        }
        let unprepared = this.package.as_ref().filter(|package| package.pin.is_none());
        let is_prepared = unprepared.is_none();
        this.notes.extend(unprepared.map(|Package { name, .. }| {
            format!(
                "{name} is not prepared yet, so its runtime is not shown; \
                 `mecha-run prepare` or the first start fetches it"
            )
        }));
        let is_python = this.package.as_ref().is_some_and(|it| it.ecosystem == Ecosystem::Python);
        let this = this.look_up(planner.request, untrusted_args, |query| {
            match &planner.platform().file_system {
                FileSystem::Unconfined => mecha_runtimes::locate(query),
                FileSystem::Host if is_prepared => mecha_runtimes::discover(query),
                // Another machine has no directory that a server here can write.
                FileSystem::Image(image) if is_prepared && !image.is_remote => {
                    mecha_runtimes::in_image(query, &image.command, is_python)
                }
                FileSystem::Host | FileSystem::Image(_) => Ok(mecha_runtimes::as_given(query)),
            }
        })?;
        Ok(this.without_retries(planner.request))
    }

    /// With no registry in reach, npm would try again for longer than a server may take to start.
    fn without_retries(mut self, Request { policy, .. }: Request<'_>) -> Self {
        let Some(runner) = self.installation.runner.filter(|_| !policy.network) else {
            return self;
        };
        for name in ["npm_config_fetch_retries", "UV_HTTP_RETRIES"] {
            self.installation.start.variables.push((name, "0".into(), "it may reach no registry"));
        }
        self.notes.extend(policy.allow_hosts.is_empty().then(|| {
            format!(
                "it calls `{runner}`, which can fetch nothing in the sandbox. Make that line the \
                 server's own command, which mecha fetches once; or install the package and call \
                 its command; or allow the registry with --allow-host"
            )
        }));
        self
    }

    /// Looks up a tool that mecha itself runs, such as a package manager, with these `variables`.
    pub fn tool(
        planner: &Planner<'_>,
        variables: BTreeMap<String, String>,
    ) -> Result<Self, SandboxError> {
        let provide = |(name, value): (_, String)| (name, value.into(), "for the package manager");
        let this =
            Self { provided: variables.into_iter().map(provide).collect(), ..Self::new(planner) };
        this.look_up(planner.request, false, |query| match planner.platform().image() {
            Some(_) => Ok(mecha_runtimes::as_given(query)),
            None => mecha_runtimes::discover(query),
        })
    }

    fn new(planner: &Planner<'_>) -> Self {
        let Request { policy, host, .. } = planner.request;
        let certificates = match &planner.platform().file_system {
            _ if !policy.network && policy.hosts().is_empty() => Certificates::default(),
            FileSystem::Host => Certificates::find(&host.env, true),
            FileSystem::Image(image) if !image.is_remote => Certificates::find(&host.env, false),
            FileSystem::Image(_) | FileSystem::Unconfined => Certificates::default(),
        };
        Self { certificates, ..Self::default() }
    }

    fn look_up(
        mut self,
        Request { server, host, .. }: Request<'_>,
        untrusted_args: bool,
        how: impl FnOnce(&Query<'_>) -> Result<Installation, SandboxError>,
    ) -> Result<Self, SandboxError> {
        self.env = self.allowlist(server).resolve(&host.env)?;
        let granted = host.paths.granted().map(|granted| granted.path.as_path());
        self.installation = how(&Query {
            command: &server.command,
            args: &server.args,
            untrusted_args,
            path: self.env.get("PATH"),
            cwd: host.paths.cwd.as_deref().unwrap_or(&host.paths.given),
            home: host.caller.home.as_deref(),
            host: &host.env,
            env: &self.env,
            tainted: &host.paths.tainted,
            granted: granted.chain(self.package_dir()).collect(),
            private_homes: host.paths.data_dir.as_deref(),
            uv_environment: self.package.as_ref().and_then(|it| it.environment.as_deref()),
        })?;
        self.cwd = self.installation.start.cwd.clone().or_else(|| host.paths.cwd.clone());
        Ok(self)
    }

    /// Reorders a `PATH` that the user did not name, so that a planted command shadows none.
    fn order_path(
        &mut self,
        Request { server, host, .. }: Request<'_>,
    ) -> Result<(), SandboxError> {
        let env = self.allowlist(server).resolve(&host.env)?;
        let is_named = env.sources().any(|(name, source)| {
            name == "PATH" && matches!(source, Source::Host(_) | Source::Literal)
        });
        let (tainted, home) = (&host.paths.tainted, host.caller.home.as_deref());
        let path = env.get("PATH").filter(|_| !is_named);
        if let Some((path, note)) =
            path.and_then(|path| mecha_runtimes::without_planted_commands(path, tainted, home))
        {
            self.provided.push(("PATH".into(), path, "what a server can write comes last"));
            self.notes.extend(note);
        }
        Ok(())
    }

    /// The variables that `server` may have, with those that the program needs.
    pub(crate) fn allowlist<'a>(&self, server: &'a McpServerConfig) -> Allowlist<'a> {
        let mut allowlist = Allowlist::new(server);
        for (name, value) in &self.certificates.variables {
            allowlist.substitute(name, value, certificates::REASON);
        }
        for (name, value, reason) in &self.provided {
            allowlist.provide(name, value, reason);
        }
        allowlist
    }

    pub(crate) fn package_dir(&self) -> Option<&Path> {
        self.package.as_ref()?.dir.as_deref()
    }

    /// The data that it would keep beside its own code, if it is known to.
    pub(crate) fn data_file(&self) -> Option<&'static DataFile> {
        let Installation { package, program, .. } = &self.installation;
        DataFile::of(package.as_ref().map(|(name, _)| name.as_str()), program)
    }
}
