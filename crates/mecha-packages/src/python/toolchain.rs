//! The directories of one installation, and what each kind of step is given.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use mecha_state::SandboxErrorKind;

use super::settings::{Settings, absolute};
use crate::Result;
use crate::context::{InstallContext, Step, StepOutput};
use crate::files::to_arg;

/// uv's retries and timeouts, unless the user set them. Its own defaults are slow to fail offline.
const HTTP_DEFAULTS: [(&str, &str); 3] =
    [("UV_HTTP_RETRIES", "1"), ("UV_HTTP_CONNECT_TIMEOUT", "10"), ("UV_HTTP_TIMEOUT", "60")];

/// A command, and what a step must see in order to run it.
#[derive(Clone)]
pub(super) struct Tool {
    pub(super) path: String,
    pub(super) needs: Vec<PathBuf>,
}

impl Tool {
    /// A command that needs no extra mounts.
    pub(super) fn named(path: impl Into<String>) -> Self {
        Self { path: path.into(), needs: Vec::new() }
    }

    pub(super) fn step(&self, action: &'static str, args: &[&str]) -> Step {
        let command = [self.path.as_str()].into_iter().chain(args.iter().copied());
        Step {
            action,
            command: command.map(str::to_owned).collect(),
            readable: self.needs.clone(),
            ..Step::default()
        }
    }
}

pub(super) struct Toolchain<'a> {
    pub(super) context: &'a InstallContext<'a>,
    pub(super) settings: Settings,
    /// The one on `PATH`, until [`uv::select`](super::uv::select) has chosen.
    pub(super) uv: Tool,
    /// The downloads' home and working directory. It holds credentials, so no build sees it.
    pub(super) home: PathBuf,
    /// The downloads' cache. It holds URLs, so no build sees it.
    pub(super) cache: PathBuf,
    made: AtomicUsize,
}

impl<'a> Toolchain<'a> {
    pub(super) fn new(context: &'a InstallContext<'a>, settings: Settings) -> Result<Self> {
        let home = context.make_dir(&context.scratch.join("settings"))?;
        let cache = context.make_dir(&context.scratch.join("cache"))?;
        settings.write_credentials(&home)?;
        let uv = Tool::named("uv");
        Ok(Self { context, settings, uv, home, cache, made: AtomicUsize::new(0) })
    }

    /// A directory that no step has seen yet.
    pub(super) fn new_dir(&self, purpose: &str) -> Result<PathBuf> {
        let number = self.made.fetch_add(1, Ordering::Relaxed);
        self.context.make_dir(&self.context.scratch.join(format!("{purpose}-{number}")))
    }

    /// Runs uv or pip with the network and the user's settings.
    pub(super) async fn download(&self, mut step: Step) -> Result<StepOutput> {
        let env = self.context.env;
        step.env.extend(self.settings.variables.clone());
        let mut set = |name: &str, value: &str| _ = step.env.insert(name.into(), value.into());
        for name in ["HOME", "UV_CREDENTIALS_DIR"] {
            set(name, &to_arg(&self.home));
        }
        set("UV_CACHE_DIR", &to_arg(&self.cache));
        set("UV_CONFIG_FILE", &to_arg(&self.home.join("uv.toml")));
        set("PIP_CONFIG_FILE", &to_arg(&self.home.join("pip.conf")));
        // Overrides the image: compiling runs `.pth` files, and sources are captured from the
        // cache.
        set("UV_COMPILE_BYTECODE", "0");
        set("UV_NO_CACHE", "0");
        set("GIT_TERMINAL_PROMPT", "0");
        for (name, default) in HTTP_DEFAULTS {
            set(name, env.text(name).unwrap_or(default));
        }
        let ca_cert = self.settings.ca_cert().filter(|_| env.get("SSL_CERT_FILE").is_none());
        let files = [
            ("SSL_CERT_FILE", ca_cert.map(PathBuf::from)),
            ("SSL_CLIENT_CERT", absolute(env, "SSL_CLIENT_CERT")),
        ];
        for (name, path) in files.into_iter().filter_map(|(name, path)| Some((name, path?))) {
            if self.context.is_trusted(&path) {
                set(name, &to_arg(&path));
                step.readable.push(path);
            }
        }
        step.readable.extend(self.settings.paths().filter(|path| self.context.is_trusted(path)));
        step.writable.extend([self.home.clone(), self.cache.clone()]);
        step.cwd = Some(self.home.clone());
        step.secrets.clone_from(&self.settings.secrets);
        self.context.download(step).await
    }

    /// What a command prints, or nothing if it is missing or fails. It gets no credentials.
    pub(super) async fn try_run(&self, step: Step) -> Result<Option<String>> {
        use SandboxErrorKind::{NotExecutable, NotFound};
        match self.context.build(step).await {
            Ok(outcome) => Ok(outcome.succeeded.then(|| outcome.stdout.trim().to_owned())),
            Err(error) if matches!(error.kind(), NotFound | NotExecutable) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
