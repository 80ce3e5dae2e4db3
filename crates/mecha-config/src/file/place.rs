//! Where a file lies, and so what its paths mean.

use std::path::{Path, PathBuf};

use super::tree::Node;
use super::{Definition, Entry, Result, Snapshot};
use crate::{Backend, ConfigError, McpServerConfig, SandboxConfig};

pub(super) struct Place<'a> {
    /// The file as it was named, for messages.
    named: &'a Path,
    origin: &'a Path,
    directory: &'a Path,
    home: Option<&'a Path>,
}

impl<'a> Place<'a> {
    pub(super) fn new(file: &'a Snapshot, home: Option<&'a Path>) -> Self {
        let Snapshot { named, origin, .. } = file;
        Self { named, origin, directory: origin.parent().unwrap_or(origin), home }
    }

    /// What a server of this file is before its entry is read.
    pub(super) fn defaults(&self) -> Definition {
        let origin = Some(self.origin.to_owned());
        Definition {
            server: McpServerConfig { origin, ..Default::default() },
            sandbox: SandboxConfig { kind: Backend::Auto, ..Default::default() },
            ..Default::default()
        }
    }

    pub(super) fn entry(&self, name: &str, enabled: bool, read: Result<Definition>) -> Entry {
        let definition = read.map_err(|error| error.in_file(self.named).of_server(name));
        Entry { name: name.to_owned(), enabled, definition }
    }

    /// Says that a setting is understood and does nothing.
    pub(super) fn no_effect(&self, node: &Node, reason: &str) -> String {
        let (file, line, key) = (self.named.display(), node.line, node.name());
        format!("{file}:{line}: {key} has no effect: {reason}")
    }

    pub(super) fn path(&self, node: &Node) -> Result<PathBuf> {
        self.resolve(node, node.text()?, None)
    }

    /// Makes `text`, the value of `node`, absolute: from `base`, else from the file.
    pub(super) fn resolve(&self, node: &Node, text: &str, base: Option<&Path>) -> Result<PathBuf> {
        let path = match text.strip_prefix('~') {
            None if text.is_empty() => return Err(node.invalid("is empty")),
            None => base.unwrap_or(self.directory).join(text),
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                let unknown = || node.invalid("starts with `~`, and HOME is not an absolute path");
                self.home.ok_or_else(unknown)?.join(rest.trim_start_matches('/'))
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
pub(super) fn origin(named: &Path) -> std::io::Result<PathBuf> {
    let parent = named.parent().filter(|parent| !parent.as_os_str().is_empty());
    let directory = parent.unwrap_or(Path::new(".")).canonicalize()?;
    Ok(directory.join(named.file_name().unwrap_or_default()))
}

/// An empty name would put a server's tools among the others' without a prefix.
pub(super) fn server_name(node: &Node) -> Result<String> {
    if node.key.trim().is_empty() {
        return Err(ConfigError::invalid(node.line, "a server's name is empty"));
    }
    Ok(node.key.clone())
}
