//! TARGET: the servers that the command line names, with its flags laid over each.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mecha::config::{
    Backend, ConfigError, ConfigErrorKind, ConfigFile, Credentials, Definition, Entry, Group,
    Limits, Loader, Protocol,
};
use mecha_config::{PolicyLayer, Snapshot, parse_size};

use crate::args::{ServerFlags, TargetFlags};
use crate::failure::{Code, Failure};
use crate::{discover, pin};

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
    /// The config files that the servers come from. A bare command has none.
    pub(crate) sources: Vec<Source>,
    pub(crate) loader: Loader,
    /// All of those files as one, before the flags. The pins are in `servers`.
    file: ConfigFile,
}

/// One config file.
pub(crate) struct Source {
    pub(crate) snapshot: Snapshot,
    /// All of its entries, used or not.
    pub(crate) names: Vec<String>,
}

pub(crate) struct Server {
    /// Empty for a command without `--name`.
    pub(crate) name: String,
    pub(crate) definition: Result<Definition, Failure>,
}

impl Target {
    /// The target as a registry takes it: the servers that are left, with the flags applied.
    pub(crate) fn into_config(self) -> ConfigFile {
        let Self { mut file, servers, disabled, .. } = self;
        let mut servers: HashMap<_, _> =
            servers.into_iter().map(|server| (server.name, server.definition)).collect();
        file.entries.retain_mut(|entry| {
            let Some(server) = servers.remove(&entry.name) else {
                return disabled.contains(&entry.name);
            };
            if let Ok(definition) = server {
                entry.definition = Ok(definition);
            }
            true
        });
        let is_left = |name: &String| file.entries.iter().any(|entry| entry.name == *name);
        file.groups.retain(|group| group.members.iter().all(is_left));
        file
    }

    pub(crate) fn groups(&self) -> &[Group] {
        &self.file.groups
    }

    /// Narrows the target to the server, or the group and its members, that a subcommand's NAME picks.
    pub(crate) fn keep_only(&mut self, name: &str) -> Result<(), Failure> {
        fn label(server: &Server) -> &str {
            server.definition.as_ref().map_or(&server.name, |definition| definition.server.label())
        }
        let groups = || self.file.groups.iter();
        let names = || {
            let others = self.disabled.iter().chain(groups().map(|group| &group.name));
            self.servers.iter().map(label).chain(others.map(String::as_str))
        };
        if !names().any(|known| known == name) {
            let failure = Failure::usage(format!("there is no server {name:?}"));
            return Err(failure.with_nearest(name, names()));
        }
        self.file.groups.retain(|group| group.name == name);
        let members = self.file.groups.first().map_or(&[][..], |group| &group.members);
        let is_kept = |server: &str| server == name || members.iter().any(|one| one == server);
        self.servers.retain(|server| is_kept(label(server)));
        self.disabled.retain(|disabled| is_kept(disabled));
        Ok(())
    }

    pub(crate) fn resolve(flags: &TargetFlags) -> Result<Self, Failure> {
        let here = working_directory()?;
        let mut overrides = Overrides::new(&flags.server, &flags.limits, &here)?;
        overrides.protocol = flags.protocol;
        let remote = flags.remote.server()?;
        if remote.is_some() && overrides.has_policy() {
            return Err(Failure::usage("POLICY flags confine a process, and `--url` starts none")
                .with_help("remove them; `--header-env HEADER=VAR` sends a variable"));
        }
        let loader = flags.dialect.into_iter().fold(overrides.loader()?, Loader::dialect);
        let (mut sources, mut files) = (Vec::new(), Vec::new());
        for snapshot in snapshots(flags, &loader, &here)? {
            let file = loader.parse(&snapshot)?;
            let names = file.entries.iter().map(|entry| entry.name.clone()).collect();
            sources.push(Source { snapshot, names });
            files.push(file);
        }
        let mut file = files.into_iter().reduce(discover::merge).unwrap_or_default();
        file.notes.iter().for_each(|note| tracing::warn!("{note}"));
        if flags.is_one_server() {
            let mut definition = command(&flags.server);
            definition.server.remote = remote;
            flags.entry.identify(&mut definition.server, &here);
            file.entries.push(Entry::new(definition));
        }
        let entries: Vec<_> = file.entries.iter_mut().map(with_its_pin).collect();
        let events = flags.server.events.clone();
        let mut target =
            Self { here, servers: Vec::new(), disabled: Vec::new(), events, sources, loader, file };
        for entry in entries {
            if !entry.enabled {
                target.disabled.push(entry.name);
                continue;
            }
            let mut definition = match entry.definition {
                Ok(definition) => Ok(overrides.apply(definition)?),
                Err(error) => Err(error.into()),
            };
            if let (Ok(definition), true) = (&mut definition, flags.is_one_server()) {
                flags.entry.expand_home(&mut definition.server);
                pin::load(&target.loader, definition, &target.here)?;
            }
            target.servers.push(Server { name: entry.name, definition });
        }
        if target.servers.is_empty() {
            tracing::warn!("the config file has no enabled server");
        }
        Ok(target)
    }
}

/// A copy of `entry`, to which its pin moves: that holds every tool's definition.
fn with_its_pin(entry: &mut Entry) -> Entry {
    let pin = entry.definition.as_mut().ok().and_then(|definition| definition.pin.take());
    let mut copy = entry.clone();
    if let Ok(definition) = &mut copy.definition {
        definition.pin = pin;
    }
    copy
}

/// The one command of the pass-through form, and the working directory.
pub(crate) fn single(flags: &ServerFlags) -> Result<(Definition, PathBuf), Failure> {
    let here = working_directory()?;
    let mut definition = Overrides::new(flags, &[], &here)?.apply(command(flags))?;
    pin::load(&Loader::from_env(), &mut definition, &here)?;
    Ok((definition, here))
}

pub(crate) fn working_directory() -> Result<PathBuf, Failure> {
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

fn snapshots(flags: &TargetFlags, loader: &Loader, here: &Path) -> Result<Vec<Snapshot>, Failure> {
    match &flags.config {
        Some(path) => Ok(vec![loader.read(path)?]),
        None if flags.is_one_server() => Ok(Vec::new()),
        None if flags.server.name.is_some() => Err(Failure::usage(
            "`--name` names a command after `--`, or a `--url`, and none was given",
        )),
        None => discover::files(loader, here),
    }
}

/// What the flags say about every server.
struct Overrides<'a> {
    policy: PolicyLayer,
    /// Each `--env`: a name, and a value unless it is the host's.
    env: Vec<(&'a str, Option<&'a str>)>,
    limits: Vec<(&'a str, &'a str)>,
    startup_timeout: Option<Duration>,
    call_timeout: Option<Duration>,
    protocol: Option<Protocol>,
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
            protocol: None,
        };
        // A wrong flag is a mistake even where no server is there to take it.
        overrides.set_limits(&mut Limits::default())?;
        Ok(overrides)
    }

    fn has_policy(&self) -> bool {
        self.policy != PolicyLayer::default() || !self.env.is_empty()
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
        self.set_limits(&mut server.limits)?;
        server.startup_timeout = self.startup_timeout.unwrap_or(server.startup_timeout);
        server.call_timeout = self.call_timeout.unwrap_or(server.call_timeout);
        server.protocol = self.protocol.unwrap_or(server.protocol);
        if server.remote.is_some() {
            return Ok(definition);
        }
        self.policy.apply(sandbox).map_err(|error| {
            Failure::usage(format!("`--image` conflicts with `--backend`: {error}"))
        })?;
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
        let unwritable = error.kind() == ConfigErrorKind::Unwritable;
        Self::new(if unwritable { Code::Failed } else { Code::Usage }, error.to_string())
    }
}
