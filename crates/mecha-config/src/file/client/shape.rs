//! Where an entry keeps its command or its URL.

use super::Dialect;
use crate::ConfigError;
use crate::file::Result;
use crate::file::tree::{Node, Value};

/// The keys that may hold a URL, in order of precedence.
pub(super) const URL_KEYS: &[&str] = &["httpUrl", "serverUrl", "url"];

/// How an entry writes its command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandShape {
    /// `"command": "x", "args": [...]`.
    Flat,
    /// `"command": {"path": "x", "args": [...], "env": {...}}`, in Zed's older files.
    Nested,
    /// `"command": ["x", ...]`, with `environment` for `env`, in opencode.
    Array,
}

pub(super) enum Shape<'a> {
    Local(Local<'a>),
    Remote(&'a Node),
    /// An extension of the editor knows the command.
    Extension,
}

/// The parts of a local entry, none of them expanded.
pub(super) struct Local<'a> {
    pub(super) shape: CommandShape,
    pub(super) command: Node,
    pub(super) args: Vec<Node>,
    pub(super) cwd: Option<&'a Node>,
    /// Nulls among them.
    pub(super) env: &'a [Node],
}

/// The Cline CLI keeps the command or the URL in a table, which wins over the entry's own keys.
pub(super) fn transport_table(entry: &Node, dialect: Dialect) -> Option<&Node> {
    let table = entry.get("transport").filter(|it| matches!(it.value, Value::Table(_)));
    table.filter(|_| dialect == Dialect::Cline)
}

/// Whether it only changes an entry of another file. These clients merge their files key by key.
pub(super) fn is_override(entry: &Node, dialect: Dialect) -> bool {
    matches!(dialect, Dialect::Codex | Dialect::Opencode)
        && entry.get("command").or(entry.first_of(URL_KEYS)).is_none()
}

pub(super) fn of(entry: &Node, dialect: Dialect) -> Result<Shape<'_>> {
    let entry = transport_table(entry, dialect).unwrap_or(entry);
    entry.fields()?;
    let mut urls = URL_KEYS.iter().filter_map(|key| entry.get(key));
    match (entry.get("command"), urls.next(), urls.next()) {
        (Some(_), Some(url), _) => Err(url.invalid("and `command` exclude each other")),
        (Some(command), None, _) => local(entry, command, dialect).map(Shape::Local),
        (None, Some(url), Some(other))
            if dialect != Dialect::Gemini && url.text() != other.text() =>
        {
            Err(other.invalid(format_args!("and {} exclude each other", url.name())))
        }
        (None, Some(url), _) => Ok(Shape::Remote(url)),
        (None, None, _) if dialect == Dialect::Zed => Ok(Shape::Extension),
        (None, None, _) => Err(ConfigError::invalid(entry.line, "it needs a `command` or a `url`")),
    }
}

fn local<'a>(entry: &'a Node, command: &'a Node, dialect: Dialect) -> Result<Local<'a>> {
    let items = |list: &Node| list.list(|item| Ok(item.clone()));
    let args = |table: &Node| table.get("args").map_or(Ok(Vec::new()), items);
    let (shape, command, args, env) = match (&command.value, dialect) {
        (_, Dialect::Opencode) => {
            let mut words = items(command)?.into_iter();
            let program = words.next().ok_or_else(|| command.invalid("is empty"))?;
            (CommandShape::Array, program, words.collect(), entry.fields_of("environment")?)
        }
        (Value::Table(_), Dialect::Zed) => {
            command.fields()?;
            let path = command.get("path").ok_or_else(|| command.invalid("needs a `path`"))?;
            (CommandShape::Nested, path.clone(), args(command)?, command.fields_of("env")?)
        }
        _ => (CommandShape::Flat, command.clone(), args(entry)?, entry.fields_of("env")?),
    };
    // In the other shapes these would be silently ignored.
    match entry.first_of(&["args", "env"]).filter(|it| !it.children().is_empty()) {
        Some(misplaced) if shape != CommandShape::Flat => {
            let key = match (shape, misplaced.key.as_str()) {
                (CommandShape::Array, "env") => "environment",
                _ => "command",
            };
            Err(misplaced.invalid(format_args!("is not read here: {dialect} has it in `{key}`")))
        }
        _ => {
            let cwd = entry.get("cwd").filter(|_| dialect != Dialect::ClaudeCode);
            Ok(Local { shape, command, args, cwd, env })
        }
    }
}

/// The entry's `envFile`, if its client reads one.
pub(super) fn env_file(entry: &Node, dialect: Dialect) -> Option<&Node> {
    let reads = matches!(dialect, Dialect::Plain | Dialect::Cursor | Dialect::VsCode);
    entry.get("envFile").filter(|_| reads)
}

/// Codex's `env_vars`: the host variables that are passed under their own names.
pub(super) fn passed_variables(entry: &Node, dialect: Dialect) -> Result<Vec<String>> {
    let name = |item: &Node| match (&item.value, item.get("name")) {
        (Value::Table(_), Some(name)) => {
            item.get("source").map(|source| source.one_of(&["local"])).transpose()?;
            name.variable()
        }
        _ => item.variable(),
    };
    let list = entry.get("env_vars").filter(|_| dialect == Dialect::Codex);
    list.map_or(Ok(Vec::new()), |list| list.list(name))
}
