//! The flags that would be put before one entry's command, each with its reason.

use std::path::{Path, PathBuf};

use mecha_config::{Dialect, McpServerConfig, RawCommand, RawEntry};
use mecha_env::{HostEnv, inert_line};

use crate::config::{host_inputs, label};
use crate::grants::{EntryValues, Grant, PathContext, ProposedGrants, Word};
use crate::text::Line;
use crate::{Config, Server, Trial, portable, status, withheld};

/// All that a desktop client is sure to have on its `PATH`.
pub(crate) const BARE_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What rewritten entries start through. Build it with `..Default::default()`.
#[derive(Clone, Default)]
pub struct Launcher {
    /// The absolute path of `mecha-run`.
    pub program: PathBuf,
    /// Each server is pinned on first use.
    pub pin: bool,
    /// The user's variables.
    pub host: HostEnv,
}

/// A rewrite of one entry.
pub struct Proposal {
    name: String,
    /// The project that it is for, unless it is for all of the user's.
    project: Option<PathBuf>,
    pub(crate) keys: Vec<String>,
    pub(crate) launcher: String,
    /// The entry when this was made.
    command: RawCommand,
    own_words: Vec<String>,
    identity: Vec<Vec<String>>,
    pin: bool,
    /// Names to add to Codex's `env_vars`.
    pub(crate) env_vars: Vec<&'static str>,
    pub(crate) grants: ProposedGrants,
    workspace: Option<String>,
    /// The variables and the files of the user's that the client puts into it.
    host_inputs: Option<String>,
    diff: String,
    trial: Trial,
    restricted_trial: Option<Trial>,
}

impl Proposal {
    pub(crate) fn new(
        config: &Config,
        entry: &RawEntry,
        command: &RawCommand,
        line: &Line<'_>,
        launcher: &Launcher,
    ) -> Result<Self, String> {
        let definition = config.definition(entry).map(|definition| definition.server);
        let mut values = values(entry, command, definition.as_ref(), &launcher.host)?;
        values.passed.retain(|(name, _)| !withheld::is_for_launcher(config.dialect(), name));
        if config.is_plugin() && config.dialect() == Dialect::ClaudeCode {
            values.passed.extend(plugin_variables(entry));
        }
        let context = context(config, entry, command, launcher)?;
        let mut grants = ProposedGrants::of(&values, &context, &launcher.host)?;
        let is_desktop = config.dialect() == Dialect::ClaudeDesktop;
        if is_desktop && !grants.is_translated && !values.env.iter().any(|(name, _)| name == "PATH")
        {
            desktop_path(&mut grants, &values, &launcher.host);
        }
        if is_desktop {
            let note = withheld::second_store(config.dialect(), command, &launcher.host);
            grants.notes.extend(note.map(|note| note.replace("\n help:", ";")));
        }
        if command.has_ignored_cwd && config.is_project() {
            name_workspace(&mut grants, &context);
        }
        if entry.has_ignored_switch {
            let client = config.dialect();
            grants
                .notes
                .push(format!("it is marked as disabled, in a way that {client} may ignore"));
        }
        if let Some(server) = &definition {
            timeouts(&mut grants, server);
        }

        let text = |path: &Path| {
            path.to_str().map(str::to_owned).ok_or(format!("{} is not UTF-8", path.display()))
        };
        let (program, origin) = (text(&launcher.program)?, text(origin(config))?);
        if !status::is_launcher(&program) || !program.starts_with('/') {
            return Err(format!(
                "{program} must be an absolute path to a file named {}",
                status::LAUNCHER
            ));
        }
        let words = grants.list.iter().flat_map(|grant| &grant.word);
        let literals = words
            .filter(|word| word.value.as_ref() == Some(&word.written))
            .map(|word| &word.written);
        let is_expanded = |word: &&String| entry.expand(word).ok().as_ref() != Some(*word);
        if let Some(word) =
            [&program, &origin, &entry.name].into_iter().chain(literals).find(is_expanded)
        {
            return Err(format!("the client would take {word:?} for a variable"));
        }

        let identity = [flag("--entry", &entry.name), flag("--origin", &origin)];
        let mut trial = Trial::new(&identity, &values, &grants, &context);
        if is_desktop {
            trial.env.insert(0, ("PATH".to_owned(), BARE_PATH.to_owned()));
        }
        let restricted_trial = config
            .is_project()
            .then(|| Trial::restricted(config, entry, &identity, &values, &grants, &context));
        trial.note_unpassed(&grants, &launcher.host);
        trial.redact_host_values(entry, definition.as_ref(), &launcher.host);
        // After the trials, which run before the file has the entry.
        let (program, identity) = match portable::identity(config, entry, command) {
            Some(relative) => {
                (portable::rewrite(&mut grants, &context, command, launcher), relative)
            }
            None => (program, identity.into()),
        };
        let mut proposal = Self {
            name: entry.name.clone(),
            project: entry.project.clone().or(config.project.clone()),
            keys: entry.key_path.clone(),
            launcher: program,
            command: command.clone(),
            own_words: line.words().into_iter().map(str::to_owned).collect(),
            identity,
            pin: launcher.pin,
            env_vars: withheld::env_vars(config.dialect(), command, &launcher.host),
            workspace: workspace(&grants, &context),
            grants,
            host_inputs: host_inputs(entry),
            diff: String::new(),
            trial,
            restricted_trial,
        };
        let (old, new) = (line.words(), proposal.words());
        let new: Vec<&str> = new.iter().map(String::as_str).collect();
        proposal.diff = line.diff(&label(entry), (&old, 1), (&new, new.len() - old.len() + 1));
        Ok(proposal)
    }

    /// The entry's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The project that it is for, unless it is for all of the user's.
    pub fn project(&self) -> Option<&Path> {
        self.project.as_deref()
    }

    /// Whether it is for this server of its file.
    pub fn is_of(&self, server: &Server) -> bool {
        (&self.name, &self.project) == (&server.name, &server.project)
    }

    /// The change to the entry as a hunk of a diff, without the server's own arguments.
    pub fn diff(&self) -> &str {
        &self.diff
    }

    /// How to try it. Unless the user has `approved` it, a project's entry is tried with no
    /// network and none of the user's variables.
    pub fn trial(&self, approved: bool) -> &Trial {
        self.restricted_trial.as_ref().filter(|_| !approved).unwrap_or(&self.trial)
    }

    /// Whether it holds no path of this machine.
    pub fn is_portable(&self) -> bool {
        !self.words().iter().any(|word| word.starts_with('/') || word.contains("=/"))
    }

    /// Whether this is the entry that it was made for, and still says the same.
    pub(crate) fn is_for(&self, entry: &RawEntry) -> bool {
        let RawCommand { command, args, env, cwd, .. } = &self.command;
        let is_same = |now: &RawCommand| {
            (&now.command, &now.args, &now.env, &now.cwd) == (command, args, env, cwd)
        };
        entry.key_path == self.keys && status::unconfined(entry).is_ok_and(is_same)
    }

    /// The arguments between the launcher and the server's command, flag by flag.
    pub(crate) fn flags(&self) -> Vec<Vec<String>> {
        let alone = |word: &str| vec![word.to_owned()];
        let mut flags = vec![alone("serve")];
        flags.extend(self.identity.clone());
        flags.extend(self.pin.then(|| alone("--pin")));
        flags.extend(self.grants.list.iter().map(written));
        flags.push(alone("--"));
        flags
    }

    /// The whole rewritten command line.
    pub(crate) fn words(&self) -> Vec<String> {
        [vec![self.launcher.clone()], self.flags().concat(), self.own_words.clone()].concat()
    }

    /// Its grants, one on each line, with no secret.
    pub fn describe(&self, with_reasons: bool) -> String {
        let mut lines = Vec::from_iter(self.workspace.clone());
        for grant in &self.grants.list {
            let word =
                grant.word.as_ref().filter(|word| word.value.as_ref() != Some(&word.written));
            let now = word.and_then(|word| word.value.as_ref()).map(|it| format!(", now {it}"));
            let reason = if with_reasons { grant.reason.as_str() } else { "" };
            let remark = format!("{reason}{}{}", grant.warning, now.unwrap_or_default());
            lines.push(match remark.trim_start_matches(", ") {
                "" => written(grant).join(" "),
                remark => format!("{} ({remark})", written(grant).join(" ")),
            });
        }
        let passed = |name| format!("{name} in `env_vars` (for mecha-run; Codex withholds it)");
        lines.extend(self.env_vars.iter().map(passed));
        lines.extend(self.host_inputs.clone());
        lines.extend(self.grants.notes.iter().map(|note| format!("note: {note}")));
        lines.iter().map(|line| inert_line(line) + "\n").collect()
    }
}

/// What keys the private home. Each version of a plugin has its own directory, and all share a home.
pub(crate) fn origin(config: &Config) -> &Path {
    let is_cached =
        |root: &&Path| root.ancestors().nth(3).is_some_and(|it| it.ends_with("plugins/cache"));
    let versions = config.outline.plugin.as_deref().filter(is_cached).and_then(Path::parent);
    versions.unwrap_or(config.path())
}

/// A value that starts with a dash would be read as the next flag.
pub(crate) fn flag(name: &str, value: &str) -> Vec<String> {
    match value.starts_with('-') {
        true => vec![format!("{name}={value}")],
        false => vec![name.to_owned(), value.to_owned()],
    }
}

fn written(grant: &Grant) -> Vec<String> {
    grant.args(|word| word.written.clone())
}

fn values(
    entry: &RawEntry,
    command: &RawCommand,
    server: Option<&McpServerConfig>,
    host: &HostEnv,
) -> Result<EntryValues, String> {
    let word =
        |written: &String| Word { written: written.clone(), value: entry.expand(written).ok() };
    let passed = |name: &String| {
        let from_file = server.and_then(|server| server.env.get(name)).map(String::as_str);
        let value = from_file.or(host.text(name).filter(|_| entry.env_files.is_empty()));
        (name.clone(), value.map_or(Word { written: String::new(), value: None }, Word::literal))
    };
    let is_new = |name: &&String| command.env.iter().all(|(set, _)| set != *name);
    let names = command.passed.as_ref().map_err(ToString::to_string)?;
    entry.expand(&command.command).map_err(|error| error.to_string())?;
    Ok(EntryValues {
        command: word(&command.command),
        args: command.args.iter().map(word).collect(),
        env: command.env.iter().map(|(name, text)| (name.clone(), word(text))).collect(),
        passed: names.iter().filter(is_new).map(passed).collect(),
        env_files: entry.env_files.clone(),
    })
}

/// What Claude Code sets for a plugin's server.
fn plugin_variables(entry: &RawEntry) -> impl Iterator<Item = (String, Word)> {
    ["CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"].into_iter().map(|name| {
        let written = format!("${{{name}}}");
        (name.to_owned(), Word { value: entry.expand(&written).ok(), written })
    })
}

fn context(
    config: &Config,
    entry: &RawEntry,
    command: &RawCommand,
    launcher: &Launcher,
) -> Result<PathContext, String> {
    let home = launcher.host.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
    let fixed = config.fixed_start(entry);
    let cwd = command
        .cwd
        .as_ref()
        .map(|cwd| entry.expand(cwd))
        .transpose()
        .map_err(|error| error.to_string())?;
    let is_fixed = fixed.is_some()
        || (cwd == command.cwd && cwd.as_ref().is_some_and(|cwd| cwd.starts_with(['/', '~'])));
    let cwd = PathBuf::from(cwd.unwrap_or_default());
    let start = match (cwd.strip_prefix("~"), &home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => fixed.as_ref().unwrap_or(&config.here).join(cwd),
    };
    let start = start
        .canonicalize()
        .map_err(|error| format!("it cannot start in {}: {error}", start.display()))?;
    let program = launcher.program.canonicalize().unwrap_or_else(|_| launcher.program.clone());
    let plugin = config.outline.plugin.as_ref().and_then(|root| root.canonicalize().ok());
    Ok(PathContext {
        home,
        launcher: program,
        start,
        is_fixed,
        project: config.project.clone(),
        plugin,
    })
}

/// The workspace, where no flag names it.
fn workspace(grants: &ProposedGrants, context: &PathContext) -> Option<String> {
    let start = context.start.display();
    match context.is_fixed {
        _ if grants.has("--no-workspace") || grants.has("--workspace") => None,
        true if context.contains_home(&context.start) => {
            Some(format!("no workspace (it starts in {start})"))
        }
        true => Some(format!(
            "workspace {start}, writable (it starts there{})",
            context.outside_warning(&context.start)
        )),
        false => Some(
            "workspace: the directory that the client starts it in, writable; never your home"
                .to_owned(),
        ),
    }
}

/// Copilot CLI reads Claude Code's `.mcp.json` and heeds `cwd`, which must not choose the workspace.
fn name_workspace(grants: &mut ProposedGrants, context: &PathContext) {
    let reason = "whether or not the client heeds `cwd`";
    match context.start.to_str() {
        _ if grants.has("--no-workspace") || grants.has("--workspace") => {}
        Some(start) if context.is_fixed && !context.contains_home(&context.start) => {
            grants.add("--workspace", Some(Word::literal(start)), reason);
        }
        _ => grants.add("--no-workspace", None, reason),
    }
}

/// A desktop client does not read the shell's profile, so it may not find what this shell does.
fn desktop_path(grants: &mut ProposedGrants, values: &EntryValues, host: &HostEnv) {
    let command = values.command.value.as_deref().unwrap_or_default();
    // `npx` and the commands of npm packages look for Node.js.
    let mut directories: Vec<&str> = directory_on_path(command, host)
        .filter(|_| !command.contains('/'))
        .into_iter()
        .chain(directory_on_path("node", host))
        .collect();
    directories.retain(|directory| !BARE_PATH.split(':').any(|bare| bare == *directory));
    directories.dedup();
    if !directories.is_empty() {
        let path = Word::literal(format!("PATH={}:{BARE_PATH}", directories.join(":")));
        grants.add("--env", Some(path), "a desktop client has a bare PATH");
    }
}

/// The first directory of the user's `PATH` that has this program.
pub(crate) fn directory_on_path<'a>(name: &str, host: &'a HostEnv) -> Option<&'a str> {
    let mut directories = host.text("PATH")?.split(':').filter(|it| it.starts_with('/'));
    directories.find(|directory| Path::new(directory).join(name).is_file())
}

/// The gateway must not give up before the client would.
fn timeouts(grants: &mut ProposedGrants, server: &McpServerConfig) {
    let default = McpServerConfig::default();
    for (flag, own, default) in [
        ("--startup-timeout", server.startup_timeout, default.startup_timeout),
        ("--call-timeout", server.call_timeout, default.call_timeout),
    ] {
        if own > default {
            grants.add(flag, Some(Word::literal(own.as_secs_f64().to_string())), "as in the entry");
        }
    }
}
