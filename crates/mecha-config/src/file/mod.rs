//! Config files: bytes become text, text a tree, and the tree a list of servers.

mod decode;
mod mcp_servers;
mod mecha_toml;
mod place;
mod syntax;
mod tree;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use self::place::Place;
use crate::{ConfigError, Limits, McpServerConfig, SandboxConfig};

type Result<T, E = ConfigError> = std::result::Result<T, E>;

/// The servers of one config file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConfigFile {
    /// Its entries, in the file's order. No two have the same name.
    pub entries: Vec<Entry>,
    /// Settings for the whole file that have no effect in this version, each with its place.
    pub notes: Vec<String>,
}

/// One name in a config file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The server's name.
    pub name: String,
    /// Whether it is to be started.
    pub enabled: bool,
    /// The server, or why this entry cannot be used. Other entries still can.
    pub definition: Result<Definition>,
}

/// A server and its policy.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Definition {
    /// What to start.
    pub server: McpServerConfig,
    /// What it is granted. Its paths are absolute.
    pub sandbox: SandboxConfig,
    /// Whether it may be given host variables.
    pub credentials: Credentials,
    /// Its settings that have no effect in this version, each with its place.
    pub notes: Vec<String>,
}

/// Where a server's credentials come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Credentials {
    /// Its entry may name host variables.
    #[default]
    Host,
    /// Its entry's values are literal, and no host variable is granted to it.
    Supplied,
}

/// Reads `mecha.toml` and `mcpServers` JSON.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("mecha.toml");
/// std::fs::write(&path, "[servers.time]\ncommand = 'mcp-server-time'")?;
///
/// let file = mecha_config::Loader::from_env().load(&path)?;
/// for entry in file.entries.into_iter().filter(|entry| entry.enabled) {
///     let definition = entry.definition?;
///     assert_eq!(definition.server.name, "time");
///     assert_eq!(definition.sandbox.kind, mecha_config::Backend::Auto);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Loader {
    variables: BTreeMap<String, String>,
    max_bytes: u64,
    max_depth: usize,
}

impl Loader {
    /// A loader for which these are the host's variables, `HOME` among them.
    pub fn new<K: Into<String>, V: Into<String>>(
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        Self {
            variables: variables.into_iter().map(|(k, v)| (k.into(), v.into())).collect(),
            max_bytes: 64 << 20,
            max_depth: Limits::default().json_depth,
        }
    }

    /// A loader with those of this process's variables that are text.
    pub fn from_env() -> Self {
        let variables = std::env::vars_os();
        Self::new(
            variables.filter_map(|(k, v)| Some((k.into_string().ok()?, v.into_string().ok()?))),
        )
    }

    /// Sets the size of the largest file that is read: the `config_bytes` limit, 64 MiB by default.
    #[must_use]
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    /// Sets how deeply a JSON file may nest: the `json_depth` limit, 128 by default.
    #[must_use]
    pub fn max_depth(self, max_depth: usize) -> Self {
        Self { max_depth, ..self }
    }

    /// Where the user's own file belongs: `mecha/mecha.toml` under `XDG_CONFIG_HOME` or `~/.config`.
    pub fn user_file(&self) -> Option<PathBuf> {
        let default = || Some(self.directory("HOME")?.join(".config"));
        let base = self.directory("XDG_CONFIG_HOME").map(Path::to_owned).or_else(default)?;
        Some(base.join("mecha/mecha.toml"))
    }

    /// Reads one file. Its extension tells the format, and failing that its content.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<ConfigFile> {
        let path = path.as_ref();
        self.read(path).map_err(|error| error.in_file(path))
    }

    fn read(&self, path: &Path) -> Result<ConfigFile> {
        let text = decode::read(path, self.max_bytes)?;
        let place = Place::new(path, self.directory("HOME"))?;
        if syntax::is_json(path, &text) {
            mcp_servers::read(&syntax::json(&text, self.max_depth)?, &place, &self.variables)
        } else {
            mecha_toml::read(&syntax::toml(&text)?, &place)
        }
    }

    /// A relative one counts as unset: it would let the working directory supply the user's config.
    fn directory(&self, variable: &str) -> Option<&Path> {
        self.variables.get(variable).map(Path::new).filter(|path| path.is_absolute())
    }
}

/// Leaves out the variables, which may be secrets.
impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("max_bytes", &self.max_bytes)
            .field("max_depth", &self.max_depth)
            .finish_non_exhaustive()
    }
}
