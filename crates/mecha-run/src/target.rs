//! TARGET: the servers that the command line names, with its flags laid over each.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mecha::config::{
    Backend, ConfigError, ConfigErrorKind, ConfigFile, Credentials, Definition, Limits, Loader,
    PolicyLayer, parse_size,
};

use crate::args::{ServerFlags, TargetFlags};
use crate::failure::Failure;

/// The servers to work on.
pub(crate) struct Target {
    /// The working directory, which is the workspace unless a policy says otherwise.
    pub(crate) here: PathBuf,
    /// The enabled servers, in the file's order.
    pub(crate) servers: Vec<Server>,
    /// The names of those that are switched off.
    pub(crate) disabled: Vec<String>,
    /// The file of `--events`.
    pub(crate) events: Option<PathBuf>,
}

pub(crate) struct Server {
    /// Empty for a command without `--name`.
    pub(crate) name: String,
    pub(crate) definition: Result<Definition, Failure>,
}

impl Target {
    /// Narrows the target to the server that a subcommand's NAME picks.
    pub(crate) fn keep_only(&mut self, name: &str) -> Result<(), Failure> {
        fn label(server: &Server) -> &str {
            server.definition.as_ref().map_or(&server.name, |definition| definition.server.label())
        }
        let names =
            || self.servers.iter().map(label).chain(self.disabled.iter().map(String::as_str));
        if !names().any(|known| known == name) {
            let failure = Failure::usage(format!("there is no server {name:?}"));
            return Err(failure.with_nearest(name, names()));
        }
        self.servers.retain(|server| label(server) == name);
        self.disabled.retain(|disabled| disabled == name);
        Ok(())
    }

    pub(crate) fn resolve(flags: &TargetFlags) -> Result<Self, Failure> {
        let here = working_directory()?;
        let overrides = Overrides::new(&flags.server, &flags.limits, &here)?;
        let mut target = Self {
            here,
            servers: Vec::new(),
            disabled: Vec::new(),
            events: flags.server.events.clone(),
        };
        if flags.is_one_command() {
            let definition = overrides.apply(command(&flags.server))?;
            let name = definition.server.name.clone();
            target.servers.push(Server { name, definition: Ok(definition) });
            return Ok(target);
        }
        if flags.server.name.is_some() {
            return Err(Failure::usage("`--name` names a command, and none was given after `--`"));
        }
        let loader = overrides.loader()?;
        let file = match &flags.config {
            Some(path) => loader.load(path)?,
            None => users_file(&loader, &target.here)?,
        };
        file.notes.iter().for_each(|note| tracing::warn!("{note}"));
        for entry in file.entries {
            if !entry.enabled {
                target.disabled.push(entry.name);
                continue;
            }
            let definition = match entry.definition {
                Ok(definition) => Ok(overrides.apply(definition)?),
                Err(error) => Err(error.into()),
            };
            target.servers.push(Server { name: entry.name, definition });
        }
        if target.servers.is_empty() {
            tracing::warn!("the config file has no enabled server");
        }
        Ok(target)
    }
}

/// The one command of the pass-through form, and the working directory.
pub(crate) fn single(flags: &ServerFlags) -> Result<(Definition, PathBuf), Failure> {
    let here = working_directory()?;
    Ok((Overrides::new(flags, &[], &here)?.apply(command(flags))?, here))
}

fn working_directory() -> Result<PathBuf, Failure> {
    std::env::current_dir()
        .map_err(|error| Failure::usage(format!("cannot tell the working directory: {error}")))
}

fn command(flags: &ServerFlags) -> Definition {
    let mut words = flags.command.iter().cloned();
    let mut definition = Definition::default();
    definition.server.name = flags.name.clone().unwrap_or_default();
    definition.server.name_is_prefix_only = true;
    definition.server.command = words.next().unwrap_or_default();
    definition.server.args = words.collect();
    definition.sandbox.kind = Backend::Auto;
    definition
}

/// A project's file runs programs and grants them access, so it is pointed out and never read.
fn users_file(loader: &Loader, here: &Path) -> Result<ConfigFile, Failure> {
    let users = loader.user_file();
    let project = here.ancestors().map(|dir| dir.join("mecha.toml")).find(|file| file.is_file());
    let unread = project
        .filter(|file| Some(file) != users.as_ref())
        .map(|file| format!("{} is read only when `--config` names it", file.display()));
    let missing = match users.map(|path| loader.load(path)) {
        Some(Ok(file)) => {
            unread.iter().for_each(|unread| tracing::warn!("{unread}"));
            return Ok(file);
        }
        Some(Err(error)) if error.kind() == ConfigErrorKind::NotFound => {
            format!("there is no {}", error.path().display())
        }
        Some(Err(error)) => return Err(error.into()),
        None => "neither XDG_CONFIG_HOME nor HOME is set".to_owned(),
    };
    let help = unread.unwrap_or_else(|| "give a command after `--`, or `--config FILE`".to_owned());
    Err(Failure::usage(format!("no server was named, and {missing}")).with_help(help))
}

/// What the flags say about every server.
struct Overrides<'a> {
    policy: PolicyLayer,
    /// Each `--env`: a name, and a value unless it is the host's.
    env: Vec<(&'a str, Option<&'a str>)>,
    limits: Vec<(&'a str, &'a str)>,
    startup_timeout: Option<Duration>,
    call_timeout: Option<Duration>,
}

impl<'a> Overrides<'a> {
    fn new(flags: &'a ServerFlags, limits: &'a [String], here: &Path) -> Result<Self, Failure> {
        let split = |text: &'a String| match text.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (text.as_str(), None),
        };
        let env: Vec<_> = flags.policy.env.iter().map(split).collect();
        if env.iter().any(|(name, _)| name.is_empty()) {
            return Err(Failure::usage("`--env` takes NAME or NAME=VALUE, and a NAME is empty"));
        }
        let limits = limits.iter().map(split).map(|(name, value)| (name, value.unwrap_or("")));
        let overrides = Self {
            policy: flags.policy.layer(here),
            env,
            limits: limits.collect(),
            startup_timeout: flags.startup_timeout,
            call_timeout: flags.call_timeout,
        };
        // A wrong flag is a mistake even where no server is there to take it.
        overrides.set_limits(&mut Limits::default())?;
        Ok(overrides)
    }

    /// Sets the limits on a server's traffic, and returns the one on a config file.
    fn set_limits(&self, limits: &mut Limits) -> Result<Option<u64>, Failure> {
        let mut config_bytes = None;
        for &(name, value) in &self.limits {
            let set = match name {
                "config_bytes" => parse_size(value).map(|size| config_bytes = Some(size)),
                _ => limits.set(name, value),
            };
            set.map_err(|error| {
                Failure::usage(format!("`--limit {name}`: {error}"))
                    .with_help(format!("the limits are {}, config_bytes", Limits::NAMES.join(", ")))
            })?;
        }
        Ok(config_bytes)
    }

    fn loader(&self) -> Result<Loader, Failure> {
        let mut limits = Limits::default();
        let config_bytes = self.set_limits(&mut limits)?;
        let loader = Loader::from_env().max_depth(limits.json_depth);
        Ok(config_bytes.into_iter().fold(loader, Loader::max_bytes))
    }

    fn apply(&self, mut definition: Definition) -> Result<Definition, Failure> {
        let Definition { server, sandbox, credentials, notes, .. } = &mut definition;
        self.policy.apply(sandbox).map_err(|error| {
            Failure::usage(format!("`--image` conflicts with `--backend`: {error}"))
        })?;
        self.set_limits(&mut server.limits)?;
        server.startup_timeout = self.startup_timeout.unwrap_or(server.startup_timeout);
        server.call_timeout = self.call_timeout.unwrap_or(server.call_timeout);
        for &(name, value) in &self.env {
            if let Some(value) = value {
                server.env.insert(name.to_owned(), value.to_owned());
                server.env_from.remove(name);
            } else if *credentials == Credentials::Supplied {
                let label = server.label();
                notes.push(format!(
                    "server {label:?} has supplied credentials, so `--env {name}` skips it"
                ));
            } else if std::env::var_os(name).is_some() {
                server.env.remove(name);
                server.env_from.remove(name);
                server.env_passthrough.push(name.to_owned());
            }
        }
        Ok(definition)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::usage(error.to_string())
    }
}
