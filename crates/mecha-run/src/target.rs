//! TARGET: the servers that the command line names, with its flags applied to each.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use mecha::config::{
    Backend, ConfigFile, Credentials, Definition, Dialect, Entry, Limits, Loader, Snapshot,
};
use mecha::discover;
use mecha::sandbox::Events;
use mecha::trust::{self, TrustError};
use mecha_adopt::translate;
use mecha_config::{LIMIT_NAMES, PolicyLayer, parse_size, set_limit};

use crate::args::{ServerFlags, TargetFlags};
use crate::failure::Failure;

/// The servers to work on.
pub(crate) struct Target {
    /// The working directory, which is the workspace unless a policy says otherwise.
    pub(crate) here: PathBuf,
    /// Where the relative paths of the flags start.
    pub(crate) base: PathBuf,
    /// All the config files merged, with the flags applied. A bare command is its only entry.
    pub(crate) file: ConfigFile,
    /// The config files that the servers come from. A bare command has none.
    pub(crate) sources: Vec<Source>,
    pub(crate) loader: Loader,
    /// The file of `--events`.
    events: Option<PathBuf>,
}

/// One config file.
pub(crate) struct Source {
    pub(crate) snapshot: Snapshot,
    /// All of its entries, used or not.
    pub(crate) names: HashSet<String>,
}

impl Target {
    /// `only` is a subcommand's NAME: one server, or a group with its members.
    pub(crate) fn resolve(flags: &TargetFlags, only: Option<&str>) -> Result<Self, Failure> {
        Self::resolve_in(flags, only, working_directory()?)
    }

    /// The same for a `mecha-run` that is started in `here`.
    pub(crate) fn resolve_in(
        flags: &TargetFlags,
        only: Option<&str>,
        here: PathBuf,
    ) -> Result<Self, Failure> {
        let base = flags.entry.base(&here)?;
        Self::assemble(flags, only, &base, None, here)
    }

    /// The servers of these `files`, which are not read again, for a start in `here`.
    pub(crate) fn of_files(
        flags: &TargetFlags,
        only: Option<&str>,
        files: Vec<Snapshot>,
        dialect: Dialect,
        here: PathBuf,
    ) -> Result<Self, Failure> {
        let base = working_directory().unwrap_or_else(|_| here.clone());
        Self::assemble(flags, only, &base, Some((files, dialect)), here)
    }

    /// The same servers, with more flags applied. Their relative paths start at `base`.
    pub(crate) fn overridden(mut self, flags: &TargetFlags, base: &Path) -> Result<Self, Failure> {
        let overrides = Overrides::new(&flags.server, &flags.limits, base)?;
        for definition in self.file.entries.iter_mut().flat_map(|entry| &mut entry.definition) {
            overrides.apply(definition)?;
            definition.server.protocol = flags.protocol.unwrap_or(definition.server.protocol);
        }
        Ok(Self { events: flags.server.events.clone(), ..self })
    }

    fn assemble(
        flags: &TargetFlags,
        only: Option<&str>,
        base: &Path,
        given: Option<(Vec<Snapshot>, Dialect)>,
        here: PathBuf,
    ) -> Result<Self, Failure> {
        let overrides = Overrides::new(&flags.server, &flags.limits, base)?;
        let remote = flags.remote.server()?;
        if remote.is_some() && overrides.has_policy() {
            return Err(Failure::usage("POLICY flags confine a process, and `--url` starts none")
                .with_help("remove them; `--header-env HEADER=VAR` sends a variable"));
        }
        let loader = flags.dialect.into_iter().fold(overrides.loader()?, Loader::dialect);
        let (snapshots, loader) = match given {
            Some((files, dialect)) => (files, loader.dialect(dialect).working_directory(&here)),
            None => (snapshots(flags, &loader, &here)?, loader),
        };
        let (mut sources, mut files) = (Vec::new(), Vec::new());
        for snapshot in snapshots {
            let file = loader.parse(&snapshot)?;
            let names = file.entries.iter().map(|entry| entry.name.clone()).collect();
            sources.push(Source { snapshot, names });
            files.push(file);
        }
        let mut file = files.into_iter().reduce(discover::merge).unwrap_or_default();
        for note in &file.notes {
            tracing::warn!("{note}");
        }
        if flags.is_one_server() {
            let mut definition = command(&flags.server);
            definition.server.remote = remote;
            flags.entry.identify(&mut definition.server, base);
            file.entries.push(Entry::new(definition));
        }
        let enabled = file.entries.iter_mut().filter(|entry| entry.enabled);
        for definition in enabled.flat_map(|entry| &mut entry.definition) {
            overrides.apply(definition)?;
            definition.server.protocol = flags.protocol.unwrap_or(definition.server.protocol);
            if flags.is_one_server() {
                flags.entry.expand_home(&mut definition.server);
            }
        }
        for entry in file.entries.iter_mut().filter(|entry| entry.enabled) {
            let Ok(definition) = &mut entry.definition else { continue };
            let translated = translate(definition, &here, true);
            if flags.is_one_server() {
                translated?;
                trust::load_command_pin(&loader, definition, &here)?;
            } else if let Err(failure) = translated {
                // It is then an ordinary command, under its policy, and the file's others still start.
                definition.notes.push(failure.message);
            }
        }
        let mut target = Self {
            here,
            base: base.to_owned(),
            file,
            sources,
            loader,
            events: flags.server.events.clone(),
        };
        if target.servers().next().is_none() {
            tracing::warn!("the config file has no enabled server");
        }
        if let Some(name) = only {
            target.keep_only(name)?;
        }
        Ok(target)
    }

    fn keep_only(&mut self, name: &str) -> Result<(), Failure> {
        fn label(entry: &Entry) -> &str {
            entry.definition.as_ref().map_or(&entry.name, |definition| definition.server.label())
        }
        let ConfigFile { entries, groups, .. } = &mut self.file;
        let names = || entries.iter().map(label).chain(groups.iter().map(|group| &*group.name));
        if !names().any(|known| known == name) {
            let failure = Failure::usage(format!("there is no server {name:?}"));
            return Err(failure.with_nearest(name, names()));
        }
        groups.retain(|group| group.name == name);
        let members: HashSet<_> = groups.iter().flat_map(|group| &group.members).collect();
        entries.retain(|entry| label(entry) == name || members.contains(&entry.name));
        Ok(())
    }

    /// The enabled servers, in the file's order.
    pub(crate) fn servers(&self) -> impl Iterator<Item = &Entry> {
        self.file.entries.iter().filter(|entry| entry.enabled)
    }

    /// Those of them that have no mistake.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.servers().flat_map(|entry| &entry.definition)
    }

    /// The enabled servers in a few words, for a line of progress.
    pub(crate) fn summary(&self) -> String {
        match Vec::from_iter(self.definitions())[..] {
            [only] => only.server.label().to_owned(),
            ref all => format!("{} servers", all.len()),
        }
    }

    /// The names of the other entries.
    pub(crate) fn disabled(&self) -> Vec<String> {
        self.file.entries.iter().filter(|it| !it.enabled).map(|it| it.name.clone()).collect()
    }

    pub(crate) fn events(&self) -> Result<Events, Failure> {
        crate::events::open(self.events.as_deref())
    }

    pub(crate) fn log_notes(&self) {
        for note in self.definitions().flat_map(|definition| &definition.notes) {
            tracing::warn!("{note}");
        }
    }
}

/// The one command of the pass-through form, and the working directory.
pub(crate) fn single(flags: &ServerFlags) -> Result<(Definition, PathBuf), Failure> {
    let here = working_directory()?;
    Ok((single_in(flags, &here)?, here))
}

/// That command, for a `mecha-run` that is started in `here`.
pub(crate) fn single_in(flags: &ServerFlags, here: &Path) -> Result<Definition, Failure> {
    let mut definition = command(flags);
    Overrides::new(flags, &[], here)?.apply(&mut definition)?;
    translate(&mut definition, here, false)?;
    trust::load_command_pin(&Loader::from_env(), &mut definition, here)?;
    Ok(definition)
}

/// Has mecha do the job of a `docker run` line, and of an `mcp-remote` line where it `speaks_mcp`.
fn translate(definition: &mut Definition, here: &Path, speaks_mcp: bool) -> Result<(), Failure> {
    let label = definition.server.label().to_owned();
    translate::docker_run(definition, here)
        .and_then(|()| if speaks_mcp { translate::mcp_remote(definition) } else { Ok(()) })
        .map_err(|why| Failure::usage(format!("server {label:?}: {why}")))
}

pub(crate) fn working_directory() -> Result<PathBuf, Failure> {
    std::env::current_dir()
        .map_err(|error| Failure::usage(format!("cannot tell the working directory: {error}")))
}

pub(crate) fn state_dir(loader: &Loader) -> Result<PathBuf, TrustError> {
    mecha_config::dirs(loader).state.ok_or(TrustError::NoStateDir)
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
        None => match discover::files(loader, here)? {
            files if files.is_empty() => Err(no_config(loader)),
            files => Ok(files),
        },
    }
}

fn no_config(loader: &Loader) -> Failure {
    let missing = match loader.user_file() {
        Some(path) => format!("there is no {}", path.display()),
        None => "neither XDG_CONFIG_HOME nor HOME is set".into(),
    };
    Failure::usage(format!("no server was named, and {missing}"))
        .with_help("give a command after `--`, or `--config FILE`")
}

/// What the flags say about every server.
struct Overrides<'a> {
    policy: PolicyLayer,
    /// Each `--env`: a name, and a value unless it is the host's.
    env: Vec<(&'a str, Option<&'a str>)>,
    limits: Vec<(&'a str, &'a str)>,
    flags: &'a ServerFlags,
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
        let overrides =
            Self { policy: flags.policy.layer(here), env, limits: limits.collect(), flags };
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
                _ => set_limit(limits, name, value),
            };
            set.map_err(|error| {
                Failure::usage(format!("`--limit {name}`: {error}"))
                    .with_help(format!("the limits are {}, config_bytes", LIMIT_NAMES.join(", ")))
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

    fn apply(&self, definition: &mut Definition) -> Result<(), Failure> {
        let Definition { server, sandbox, credentials, notes, .. } = definition;
        self.set_limits(&mut server.limits)?;
        server.startup_timeout = self.flags.startup_timeout.unwrap_or(server.startup_timeout);
        server.call_timeout = self.flags.call_timeout.unwrap_or(server.call_timeout);
        if server.remote.is_some() {
            return Ok(());
        }
        self.policy.apply(sandbox).map_err(|error| {
            Failure::usage(format!("`--image` conflicts with `--backend`: {error}"))
        })?;
        for &(name, value) in &self.env {
            // Under this name a value is off the command line, and does not act on mecha-run.
            let alias = format!("MECHA_ENV_{name}");
            if let Some(value) = value {
                server.env.insert(name.to_owned(), value.to_owned());
                server.env_from.remove(name);
            } else if *credentials == Credentials::Supplied {
                let label = server.label();
                notes.push(format!(
                    "server {label:?} has supplied credentials, so `--env {name}` skips it"
                ));
            } else if std::env::var_os(&alias).is_some() {
                server.env.remove(name);
                server.env_from.insert(name.to_owned(), alias);
            } else if std::env::var_os(name).is_some() {
                server.env.remove(name);
                server.env_from.remove(name);
                server.env_passthrough.push(name.to_owned());
            }
        }
        Ok(())
    }
}
