//! A client's entries as they are written, for a program that edits the file.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use super::entries::EntryNode;
use super::expand::Expander;
use super::reference::Token;
use super::shape::{self, CommandShape, Local, Shape};
use super::{Context, Dialect, host_file, server};
use crate::ConfigError;
use crate::file::tree::{Node, Value};
use crate::file::{Credentials, Result};

/// The keys whose strings a client expands.
const EXPANDED_KEYS: &[&str] =
    &["command", "args", "cwd", "env", "environment", "headers", "oauth", "auth", "transport"];

/// The keys that say how a command is started.
const LAUNCH_KEYS: &[&str] = &["args", "cwd", "env", "environment", "env_vars"];

/// A file's entries with nothing expanded, from [`Outline::of`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outline {
    /// Whose file it is.
    pub dialect: Dialect,
    /// The directory of the plugin or extension that it belongs to.
    pub plugin: Option<PathBuf>,
    /// In the file's order, those of every project, and the disabled and broken ones too.
    pub entries: Vec<RawEntry>,
    /// The places that hold servers and are not read.
    pub misplaced: Vec<ConfigError>,
}

/// One entry as it is written.
#[derive(Clone)]
#[non_exhaustive]
pub struct RawEntry {
    /// The server's name.
    pub name: String,
    /// The line of that name.
    pub line: usize,
    /// The keys that lead from the top of the file to the table that holds its command.
    pub key_path: Vec<String>,
    /// The project that it is for, in Claude Code's user file.
    pub project: Option<PathBuf>,
    /// Whether its client starts it, as it does despite a key that only other clients know.
    pub enabled: bool,
    /// Whether it has such a key.
    pub has_ignored_switch: bool,
    /// What it starts, or why that cannot be told.
    pub server: Result<RawServer>,
    /// The host variables that it names anywhere, whether or not they are set.
    pub host_variables: Vec<String>,
    /// The files that it takes values from; as written, where the path cannot be told.
    pub env_files: Vec<PathBuf>,
    context: Context,
    literal: bool,
}

/// What an entry starts.
#[derive(Clone, Debug)]
pub enum RawServer {
    /// A command.
    Local(RawCommand),
    /// Nothing: it has a URL.
    Remote,
    /// Whatever an extension of the editor chooses.
    Extension,
    /// What the entry of this name in another of the client's files starts.
    Override {
        /// It replaces that entry's arguments.
        has_args: bool,
        /// It changes that entry's arguments, directory or variables.
        changes_launch: bool,
        /// It enables that entry.
        enables: bool,
    },
}

/// A command as it is written.
#[derive(Clone)]
#[non_exhaustive]
pub struct RawCommand {
    /// Where the entry keeps the program, its arguments and its variables.
    pub shape: CommandShape,
    /// The program.
    pub command: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// Where it starts.
    pub cwd: Option<String>,
    /// It has a `cwd` that its client ignores, and another that reads the file may not.
    pub has_ignored_cwd: bool,
    /// Its variables, but for the nulls. `{"env": "NAME"}` is shown as `${NAME}`.
    pub env: Vec<(String, String)>,
    /// The names that the client hands over besides: those of `env_vars` and of the `envFile`.
    pub passed: Result<Vec<String>>,
}

impl RawEntry {
    pub(super) fn new(found: EntryNode<'_>, context: &Context) -> Self {
        let context = context.of_entry(&found);
        let EntryNode { node, mut table, project, enabled, is_started } = found;
        table.push(&node.key);
        table.extend(shape::transport_table(node, context.dialect).map(|it| it.key.as_str()));
        let mut entry = Self {
            name: node.key.clone(),
            line: node.line,
            key_path: table.into_iter().map(str::to_owned).collect(),
            project: project.map(PathBuf::from),
            enabled: is_started,
            has_ignored_switch: is_started && enabled == Ok(false),
            server: Ok(RawServer::Extension),
            host_variables: Vec::new(),
            env_files: Vec::new(),
            // A client that does not know the key expands the entry all the same.
            literal: context.dialect == Dialect::Plain
                && server::credentials(node) == Ok(Credentials::Supplied),
            context,
        };
        entry.server = entry.located(enabled.and_then(|_| entry.server_of(node)));
        if !entry.literal {
            (entry.host_variables, entry.env_files) = entry.host_inputs(node);
        }
        entry
    }

    /// What the client would make of `word` among this entry's arguments.
    pub fn expand(&self, word: &str) -> Result<String> {
        self.located(self.expander().text(&Node::text_at("args", self.line, word)))
    }

    /// The variables that its client sets for its command, a later one over an earlier.
    pub fn variables(&self) -> Result<Vec<(String, String)>> {
        let mut variables = Vec::new();
        // opencode's files are those of `{file:PATH}`.
        for file in self.env_files.iter().filter(|_| self.context.dialect != Dialect::Opencode) {
            let node = Node::text_at("envFile", self.line, "");
            variables.extend(self.located(host_file::variables(&node, file))?);
        }
        if let Ok(RawServer::Local(command)) = &self.server {
            for (name, value) in &command.env {
                variables.push((name.clone(), self.expand(value)?));
            }
        }
        Ok(variables)
    }

    /// Where its client starts it, if that is a plugin's directory whatever the user's is.
    pub fn start_directory(&self) -> Option<&Path> {
        let plugin = self.context.plugin.as_ref().filter(|plugin| plugin.starts_in_root())?;
        let has_cwd = matches!(&self.server, Ok(RawServer::Local(it)) if it.cwd.is_some());
        (has_cwd || plugin.dialect == Dialect::Copilot).then_some(&plugin.root)
    }

    fn expander(&self) -> Expander<'_> {
        Expander::new(&self.context, self.literal)
    }

    fn located<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.context.location.locate(&self.name, error))
    }

    fn server_of(&self, entry: &Node) -> Result<RawServer> {
        if shape::is_override(entry, self.context.dialect) {
            let enables = entry.get("enabled").is_some_and(|it| it.boolean() == Ok(true));
            let has_args = entry.get("args").is_some();
            let changes_launch = entry.first_of(LAUNCH_KEYS).is_some();
            return Ok(RawServer::Override { has_args, changes_launch, enables });
        }
        let parts = match shape::of(entry, self.context.dialect)? {
            Shape::Local(parts) => parts,
            Shape::Remote(_) => return Ok(RawServer::Remote),
            Shape::Extension => return Ok(RawServer::Extension),
        };
        let variable = |field: &Node| {
            let reference = field.host_reference()?.map(|name| format!("${{{name}}}"));
            Ok((field.key_as_variable()?, reference.map_or_else(|| field.scalar(), Ok)?))
        };
        let env = parts.env.iter().filter(|field| !field.is_null());
        Ok(RawServer::Local(RawCommand {
            shape: parts.shape,
            command: parts.command.non_empty()?.to_owned(),
            args: parts.args.iter().map(Node::scalar).collect::<Result<_>>()?,
            cwd: parts.cwd.map(Node::string).transpose()?,
            has_ignored_cwd: parts.cwd.is_none() && entry.get("cwd").is_some(),
            env: env.map(variable).collect::<Result<_>>()?,
            passed: self.located(self.passed(entry, &parts)),
        }))
    }

    fn passed(&self, entry: &Node, parts: &Local<'_>) -> Result<Vec<String>> {
        let mut names = shape::passed_variables(entry, self.context.dialect)?;
        if let Some(file) = shape::env_file(entry, self.context.dialect) {
            names.extend(self.expander().env_file(file, parts.env)?.into_iter().map(|it| it.0));
        }
        Ok(names)
    }

    /// The host variables and files that it names. Nothing is expanded, so an error hides none.
    fn host_inputs(&self, entry: &Node) -> (Vec<String>, Vec<PathBuf>) {
        let Context { dialect, syntax, location, .. } = &self.context;
        let mut variables = BTreeSet::new();
        variables.extend(shape::passed_variables(entry, *dialect).unwrap_or_default());
        if *dialect == Dialect::Codex {
            let headers = entry.get("env_http_headers").into_iter().flat_map(Node::children);
            let named = headers.chain(entry.get("bearer_token_env_var"));
            variables.extend(named.filter_map(|field| field.variable().ok()));
        }
        for table in ["env", "environment", "headers", "http_headers"] {
            let fields = entry.get(table).into_iter().flat_map(Node::children);
            variables.extend(fields.filter_map(|field| field.host_reference().ok()?));
        }
        let env_file = shape::env_file(entry, *dialect);
        let path = |file: &Node| {
            let written = file.text().unwrap_or_default();
            let path = self.expander().path(file).ok();
            path.map_or_else(|| written.into(), |path| self.expander().shown(file, path))
        };
        let mut files: Vec<PathBuf> = env_file.map(path).into_iter().collect();
        let keys = EXPANDED_KEYS.iter().chain(shape::URL_KEYS);
        let mut pending: Vec<_> = keys.filter_map(|key| entry.get(key)).chain(env_file).collect();
        while let Some(node) = pending.pop() {
            pending.extend(node.children());
            let Value::Text(text) = &node.value else { continue };
            for token in syntax.tokens(text) {
                match token {
                    Token::Variable { name, .. } => drop(variables.insert(name.to_owned())),
                    Token::File(path) => {
                        let resolved = location.resolve(node, path, Some(location.directory()));
                        files.push(resolved.unwrap_or_else(|_| path.into()));
                    }
                    _ => {}
                }
            }
        }
        (variables.into_iter().collect(), files)
    }
}

/// Leaves out the host's variables.
impl fmt::Debug for RawEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawEntry")
            .field("key_path", &self.key_path)
            .field("enabled", &self.enabled)
            .field("server", &self.server)
            .field("host_variables", &self.host_variables)
            .finish_non_exhaustive()
    }
}

/// Leaves out arguments and values, which may be secrets.
impl fmt::Debug for RawCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawCommand")
            .field("shape", &self.shape)
            .field("command", &self.command)
            .field("passed", &self.passed)
            .finish_non_exhaustive()
    }
}
