//! Where a config file is: the base of its relative paths, and the path in its errors.

use std::path::{Path, PathBuf};

use super::tree::Node;
use super::{Definition, Entry, Result, Snapshot};
use crate::{Backend, ConfigError, McpServerConfig, SandboxConfig};

#[derive(Clone)]
pub(super) struct Location {
    /// The file as it was named, for messages.
    named: PathBuf,
    origin: PathBuf,
    /// Where relative paths start, if not beside the file.
    base: Option<PathBuf>,
    home: Option<PathBuf>,
}

impl Location {
    pub(super) fn new(file: &Snapshot, home: Option<&Path>) -> Self {
        let (named, origin) = (file.named.clone(), file.origin.clone());
        Self { named, origin, base: None, home: home.map(Path::to_owned) }
    }

    pub(super) fn based_at(self, base: &Path) -> Self {
        Self { base: Some(base.to_owned()), ..self }
    }

    pub(super) fn directory(&self) -> &Path {
        self.origin.parent().unwrap_or(&self.origin)
    }

    pub(super) fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// The definition that each entry of this file starts from.
    pub(super) fn defaults(&self) -> Definition {
        let origin = Some(self.origin.clone());
        Definition {
            server: McpServerConfig { origin, ..Default::default() },
            sandbox: SandboxConfig { kind: Backend::Auto, ..Default::default() },
            ..Default::default()
        }
    }

    pub(super) fn entry(&self, name: &str, enabled: bool, read: Result<Definition>) -> Entry {
        let definition = read.map_err(|error| self.locate(name, error));
        Entry { name: name.to_owned(), enabled, definition }
    }

    pub(super) fn locate(&self, server: &str, error: ConfigError) -> ConfigError {
        error.in_file(&self.named).of_server(server)
    }

    /// A note on a setting, with its file and line.
    pub(super) fn note(&self, node: &Node, message: std::fmt::Arguments<'_>) -> String {
        format!("{}:{}: {} {message}", self.named.display(), node.line, node.name())
    }

    pub(super) fn path(&self, node: &Node) -> Result<PathBuf> {
        self.resolve(node, node.text()?, None)
    }

    /// Makes `text`, the value of `node`, absolute: from `base`, else from the file's own base.
    pub(super) fn resolve(&self, node: &Node, text: &str, base: Option<&Path>) -> Result<PathBuf> {
        let path = match text.strip_prefix('~') {
            None if text.is_empty() => return Err(node.invalid("is empty")),
            None => base.or(self.base.as_deref()).unwrap_or(self.directory()).join(text),
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                let unknown = || node.invalid("starts with `~`, and HOME is not an absolute path");
                self.home().ok_or_else(unknown)?.join(rest.trim_start_matches('/'))
            }
            Some(_) => {
                return Err(node
                    .invalid("starts with `~NAME`, and other users' homes are not looked up")
                    .with_help("write the whole path, or `./~NAME` for a file of that name"));
            }
        };
        Ok(path.components().collect())
    }

    /// A command with a slash is a path. Any other is left to be found on `PATH`.
    pub(super) fn command(&self, node: &Node, text: &str, base: Option<&Path>) -> Result<String> {
        if !text.is_empty() && !text.contains('/') {
            return Ok(text.to_owned());
        }
        let path = self.resolve(node, text, base)?.into_os_string();
        path.into_string().map_err(|_| node.invalid("lies in a directory whose name is not UTF-8"))
    }
}

/// The file in its real directory. A link at the file itself is not followed: the user thinks of
/// it as here.
pub fn origin(named: &Path) -> std::io::Result<PathBuf> {
    Ok(parent(named).canonicalize()?.join(named.file_name().unwrap_or_default()))
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An empty name would put a server's tools among the others' without a prefix.
pub(super) fn server_name(node: &Node) -> Result<String> {
    if node.key.trim().is_empty() {
        return Err(ConfigError::invalid(node.line, "a server's name is empty"));
    }
    Ok(node.key.clone())
}
