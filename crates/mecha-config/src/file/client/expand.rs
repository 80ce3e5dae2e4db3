//! Filling in an entry's references, and remembering all that they took from the host.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Context;
use super::host_file;
use super::reference::Token;
use crate::file::tree::{Node, Value};
use crate::file::{Definition, Result, syntax};
use crate::{ConfigError, HostFile};

/// Bounds one value, which a file could otherwise multiply by naming a long variable many times.
/// No system passes a longer argument or variable to a program.
pub(super) const MAX_VALUE_BYTES: usize = 2 << 20;

/// Bounds all the values of one entry, for the same reason.
const MAX_ENTRY_BYTES: usize = 8 * MAX_VALUE_BYTES;

/// The only way by which an entry reaches the host's variables and files.
pub(super) struct Expander<'a> {
    pub(super) context: &'a Context,
    /// With supplied credentials, values are taken as they are.
    literal: bool,
    variables: BTreeSet<String>,
    files: Vec<HostFile>,
    notes: Vec<String>,
    bytes: usize,
}

impl<'a> Expander<'a> {
    pub(super) fn new(context: &'a Context, literal: bool) -> Self {
        let (variables, files, notes) = Default::default();
        Self { context, literal, variables, files, notes, bytes: 0 }
    }

    pub(super) fn finish(self, definition: &mut Definition) {
        definition.server.env_expanded = self.variables.into_iter().collect();
        definition.server.host_files = self.files;
        definition.notes = self.notes;
    }

    /// Says that a setting is understood and does nothing.
    pub(super) fn no_effect(&mut self, node: &Node, reason: &str) {
        self.notes.push(self.context.location.note(node, format_args!("has no effect: {reason}")));
    }

    /// Fails if credentials are supplied. `does` says how `node` uses the host.
    pub(super) fn require_host_access(&self, node: &Node, does: &str) -> Result<()> {
        match self.literal {
            true => Err(node.invalid(format_args!("{does}, which `credentialSource` forbids"))),
            false => Ok(()),
        }
    }

    /// The value of a host variable that `node` names, which counts as used only once it is expanded.
    pub(super) fn peek(&self, node: &Node, name: &str) -> Result<Option<&'a str>> {
        self.require_host_access(node, "names a host variable")?;
        Ok(self.context.variables.get(name).map(String::as_str))
    }

    /// The value of a host variable, which must be set.
    pub(super) fn variable(&mut self, node: &Node, name: &str) -> Result<&'a str> {
        let value = self.peek(node, name)?.ok_or_else(|| unset(node, name))?;
        self.variables.insert(name.to_owned());
        Ok(value)
    }

    /// The `NAME` of `{"env": "NAME"}`, which must be set, or `None` if this is no object.
    pub(super) fn host_reference(&self, node: &Node) -> Result<Option<String>> {
        match node.host_reference()? {
            Some(name) if self.peek(node, &name)?.is_none() => Err(unset(node, &name)),
            name => Ok(name),
        }
    }

    /// A string, expanded; or a number or boolean, as it was written.
    pub(super) fn scalar(&mut self, node: &Node) -> Result<String> {
        match node.value {
            Value::Text(_) => self.text(node),
            _ => node.scalar(),
        }
    }

    /// A string, expanded once: what a variable holds is not expanded again.
    pub(super) fn text(&mut self, node: &Node) -> Result<String> {
        if self.literal {
            return node.string();
        }
        let (mut expanded, mut foreign) = (String::new(), false);
        for token in self.context.syntax.tokens(node.text()?) {
            let value = self.fill(node, token)?;
            foreign |= matches!(token, Token::Foreign(_));
            expanded.push_str(&value);
            self.bytes += value.len();
            if expanded.len() > MAX_VALUE_BYTES || self.bytes > MAX_ENTRY_BYTES {
                return Err(node.invalid("expands to more than a program can be given"));
            }
        }
        if node.text()?.contains(syntax::is_invisible_space) {
            let message = format_args!("holds a no-break or invisible space, which is passed on");
            self.notes.push(self.context.location.note(node, message));
        }
        if foreign {
            let client = self.context.dialect;
            let message =
                format_args!("holds a `${{...}}` that {client} does not expand: it is text");
            self.notes.push(self.context.location.note(node, message));
        }
        Ok(expanded)
    }

    pub(super) fn path(&mut self, node: &Node) -> Result<PathBuf> {
        self.context.location.resolve(node, &self.text(node)?, None)
    }

    /// The variables of the file that `node` names, but for those that the entry sets itself.
    pub(super) fn env_file(&mut self, node: &Node, own: &[Node]) -> Result<Vec<(String, String)>> {
        self.require_host_access(node, "names a file of the host")?;
        let path = self.path(node)?;
        let mut found = host_file::variables(node, &path)?;
        for field in own {
            found.remove(&field.key);
        }
        let (variables, values) = found.clone().into_iter().unzip();
        let shown = self.shown(node, path.clone());
        self.files.push(HostFile {
            path: shown,
            expanded_path: path,
            variables,
            values,
            ..Default::default()
        });
        Ok(found.into_iter().collect())
    }

    /// A path that a host variable went into may hold a secret, so it is shown as it was written.
    pub(super) fn shown(&self, node: &Node, path: PathBuf) -> PathBuf {
        let written = node.text().unwrap_or_default();
        let mut tokens = self.context.syntax.tokens(written);
        if tokens.any(|it| matches!(it, Token::Variable { name, .. } if name != "HOME")) {
            return written.into();
        }
        path
    }

    fn fill(&mut self, node: &Node, token: Token<'_>) -> Result<String> {
        let Context { location, workspace, inputs, plugin, syntax, .. } = self.context;
        let text = |path: Option<&Path>, what: &str| {
            let text = path.and_then(Path::to_str).map(str::to_owned);
            text.ok_or_else(|| node.invalid(format_args!("needs {what}, which is not known")))
        };
        let for_editor = |what: String| {
            node.invalid(format_args!("holds `${{{what}}}`, which only the editor can answer"))
                .with_help("write the value itself, or name a host variable as `${env:VAR}`")
        };
        match token {
            Token::Text(text) | Token::Foreign(text) => Ok(text.to_owned()),
            Token::Variable { name, default } => match (self.peek(node, name)?, default) {
                (None, Some(default)) => Ok(default.to_owned()),
                (Some(""), Some(default)) if !syntax.keeps_empty => Ok(default.to_owned()),
                _ => self.variable(node, name).map(str::to_owned),
            },
            Token::File(path) => {
                let path = location.resolve(node, path, Some(location.directory()))?;
                let value = host_file::text(node, &path)?.trim().to_owned();
                let (expanded_path, values) = (path.clone(), vec![value.clone()]);
                self.files.push(HostFile { path, expanded_path, values, ..Default::default() });
                Ok(value)
            }
            Token::Workspace => text(workspace.as_deref(), "the workspace folder"),
            Token::WorkspaceName => {
                let name = workspace.as_deref().and_then(Path::file_name);
                text(name.map(Path::new), "the workspace folder's name")
            }
            Token::Home => text(location.home(), "the home directory"),
            Token::PluginRoot => {
                text(plugin.as_ref().map(|it| &*it.root), "its plugin's directory")
            }
            Token::PluginData => {
                text(plugin.as_ref().and_then(|it| it.data.as_deref()), "its plugin's data")
            }
            // Only an id that the file declares is sure to be no value.
            Token::Input(id) if inputs.contains(id) => {
                Err(for_editor(format!("input:{}", id.escape_debug())))
            }
            Token::Input(_) => Err(for_editor("input:...".to_owned())),
            Token::EditorOnly(name) => Err(for_editor(name.replace(':', ":..."))),
            Token::Nested => Err(node.invalid("has one `${...}` inside another")),
        }
    }
}

fn unset(node: &Node, variable: &str) -> ConfigError {
    node.invalid(format_args!("needs the variable {}, which is not set", variable.escape_debug()))
        .with_help("set it, or disable this server")
}
