//! The directories of one installation, and what each kind of step is given.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use mecha_state::{SandboxError, SandboxErrorKind};

use super::files::word;
use super::settings::{Settings, absolute};
use crate::context::{InstallContext, Outcome, Step};

/// How patient uv is, and the default where uv's own would wait long for a network that is gone.
const TIMEOUT: [(&str, &str); 3] =
    [("UV_HTTP_RETRIES", "1"), ("UV_HTTP_CONNECT_TIMEOUT", "10"), ("UV_HTTP_TIMEOUT", "60")];

/// A command, and what a step must see in order to run it.
#[derive(Clone)]
pub(super) struct Program {
    pub(super) path: String,
    pub(super) needs: Vec<PathBuf>,
}

impl Program {
    /// One that a step finds by itself.
    pub(super) fn named(path: impl Into<String>) -> Self {
        Self { path: path.into(), needs: Vec::new() }
    }

    pub(super) fn step(&self, what: &'static str, args: &[&str]) -> Step {
        let command = [self.path.as_str()].into_iter().chain(args.iter().copied());
        Step {
            what,
            command: command.map(str::to_owned).collect(),
            readable: self.needs.clone(),
            ..Step::default()
        }
    }
}

pub(super) struct Toolchain<'a> {
    pub(super) context: &'a InstallContext<'a>,
    pub(super) settings: Settings,
    /// The downloads' home and working directory. It holds credentials, so no build sees it.
    pub(super) home: PathBuf,
    /// The downloads' cache. It holds URLs, so no build sees it.
    pub(super) cache: PathBuf,
    made: AtomicUsize,
}

impl<'a> Toolchain<'a> {
    pub(super) fn new(
        context: &'a InstallContext<'a>,
        settings: Settings,
    ) -> Result<Self, SandboxError> {
        let home = context.make_dir(&context.scratch.join("settings"))?;
        let cache = context.make_dir(&context.scratch.join("cache"))?;
        settings.write_credentials(&home)?;
        Ok(Self { context, settings, home, cache, made: AtomicUsize::new(0) })
    }

    /// A directory that no step has seen yet.
    pub(super) fn fresh(&self, purpose: &str) -> Result<PathBuf, SandboxError> {
        let number = self.made.fetch_add(1, Ordering::Relaxed);
        self.context.make_dir(&self.context.scratch.join(format!("{purpose}-{number}")))
    }

    /// Whether `path` exists, and leads nowhere that the server could have written.
    pub(super) fn is_trusted(&self, path: &Path) -> bool {
        self.context.is_trusted(path)
    }

    /// Runs uv or pip with the network and the user's settings.
    pub(super) async fn download(&self, mut step: Step) -> Result<Outcome, SandboxError> {
        let env = self.context.env;
        let mut set = |name: &str, value: &str| _ = step.env.insert(name.into(), value.into());
        for name in ["HOME", "UV_CREDENTIALS_DIR"] {
            set(name, &word(&self.home));
        }
        set("UV_CACHE_DIR", &word(&self.cache));
        set("UV_CONFIG_FILE", &word(&self.home.join("uv.toml")));
        set("PIP_CONFIG_FILE", &word(&self.home.join("pip.conf")));
        // Whatever an image says: compiling runs `.pth` files, and sources are caught in the cache.
        set("UV_COMPILE_BYTECODE", "0");
        set("UV_NO_CACHE", "0");
        set("GIT_TERMINAL_PROMPT", "0");
        for (name, default) in TIMEOUT {
            set(name, env.text(name).unwrap_or(default));
        }
        let roots = self.settings.roots().filter(|_| env.get("SSL_CERT_FILE").is_none());
        let files = [
            ("SSL_CERT_FILE", roots.map(PathBuf::from)),
            ("SSL_CLIENT_CERT", absolute(env, "SSL_CLIENT_CERT")),
        ];
        for (name, path) in files.into_iter().filter_map(|(name, path)| Some((name, path?))) {
            if self.is_trusted(&path) {
                set(name, &word(&path));
                step.readable.push(path);
            }
        }
        step.readable.extend(self.settings.paths().filter(|path| self.is_trusted(path)));
        step.writable.extend([self.home.clone(), self.cache.clone()]);
        step.cwd = Some(self.home.clone());
        step.secrets.clone_from(&self.settings.secrets);
        self.context.download(step).await
    }

    /// What a command prints, or nothing if it is missing or fails. It gets no credentials.
    pub(super) async fn ask(&self, step: Step) -> Result<Option<String>, SandboxError> {
        use SandboxErrorKind::{NotExecutable, NotFound};
        match self.context.build(step).await {
            Ok(outcome) => Ok(outcome.succeeded.then(|| outcome.stdout.trim().to_owned())),
            Err(error) if matches!(error.kind(), NotFound | NotExecutable) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
