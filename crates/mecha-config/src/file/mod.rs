//! Config files: bytes become text, text a tree, and the tree a list of servers.

mod client;
mod decode;
mod definition;
mod location;
mod lock;
mod mecha_toml;
mod remote;
mod snapshot;
pub(crate) mod syntax;
mod tree;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mecha_state::Dirs;

use self::client::Document;
pub use self::client::{
    ClientFile, CommandShape, Dialect, Outline, RawCommand, RawEntry, RawServer,
};
pub use self::decode::Encoding;
pub use self::definition::{ConfigFile, Credentials, Definition, Entry};
pub use self::location::origin;
pub use self::lock::{Lock, LockUpdate, update_lock_with_hook};
pub use self::mecha_toml::{MECHA_TOML_SCHEMA, SANDBOX_KEYS};
pub use self::snapshot::Snapshot;
pub use self::tree::{Node, Value};
use crate::{ConfigError, Limits};

type Result<T, E = ConfigError> = std::result::Result<T, E>;

/// Reads `mecha.toml` and the config files of clients.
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
    variables: Arc<BTreeMap<String, String>>,
    dialect: Option<Dialect>,
    working_directory: Option<PathBuf>,
    max_bytes: u64,
    max_depth: usize,
}

impl Loader {
    /// A loader for which these are the host's variables, `HOME` among them.
    pub fn new<K: Into<String>, V: Into<String>>(
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        Self {
            variables: Arc::new(variables.into_iter().map(|(k, v)| (k.into(), v.into())).collect()),
            dialect: None,
            working_directory: None,
            max_bytes: 64 << 20,
            max_depth: Limits::default().json_depth,
        }
    }

    /// A loader with this process's working directory, and those of its variables that are text.
    pub fn from_env() -> Self {
        let text = |(k, v): (OsString, OsString)| k.into_string().ok().zip(v.into_string().ok());
        let loader = Self::new(std::env::vars_os().filter_map(text));
        Self { working_directory: std::env::current_dir().ok(), ..loader }
    }

    /// Reads every file in this format, whatever its path and content suggest.
    #[must_use]
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect: Some(dialect), ..self }
    }

    /// Sets the absolute directory that a client would be working in. It picks the project of Claude
    /// Code's user file, and is `${workspaceFolder}` in a file that belongs to no project.
    #[must_use]
    pub fn working_directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { working_directory: Some(directory.into()), ..self }
    }

    /// Sets the size of the largest file that is read: the `config_bytes` limit, 64 MiB by default.
    /// Parsing a file of very many tiny values takes over 50 times its size in memory.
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
        Some(dirs(self).config?.join("mecha.toml"))
    }

    /// The user's home, which `~` stands for.
    pub fn home(&self) -> Option<&Path> {
        self.directory("HOME")
    }

    /// Reads one file, and the `mecha.lock` beside it. Its format is the one that was
    /// [set](Self::dialect), else that of a client's well-known path, else that of its content.
    /// A lock that cannot be used fails the file.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<ConfigFile> {
        self.parse(&self.read(path)?)
    }

    /// The first half of [`load`](Self::load): the bytes of the file and of its lock, to be checked
    /// or hashed before they are parsed.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Snapshot> {
        let path = path.as_ref();
        let unreadable = |error| decode::unreadable(error).in_file(path);
        let config = decode::bytes(path, self.max_bytes).map_err(unreadable)?;
        decode::check_size(&config, self.max_bytes).map_err(|error| error.in_file(path))?;
        let origin = location::origin(path).map_err(unreadable)?;
        let lock = self.lock_bytes(&origin.with_file_name(Lock::FILE_NAME))?;
        Ok(Snapshot { named: path.to_owned(), origin, config, lock })
    }

    /// The second half of [`load`](Self::load). It reads only files that an entry takes values
    /// from: a `{ file = "PATH" }`, or a client's `envFile`.
    pub fn parse(&self, snapshot: &Snapshot) -> Result<ConfigFile> {
        let file = Document::parse(self, snapshot).and_then(|document| document.servers());
        let mut file = file.map_err(|error| error.in_file(&snapshot.named))?;
        let mut lock = Lock::parse(&snapshot.lock_path(), snapshot.lock())?;
        let mut pins = lock.configs.remove(&snapshot.name()).unwrap_or_default();
        for Entry { name, definition, .. } in &mut file.entries {
            if let Ok(definition) = definition {
                definition.set_pin(pins.remove(name));
            }
        }
        Ok(file)
    }

    /// A relative one counts as unset: it would let the working directory supply the user's config.
    fn directory(&self, variable: &str) -> Option<&Path> {
        self.variables.get(variable).map(Path::new).filter(|path| path.is_absolute())
    }
}

/// mecha's directories, by the loader's variables.
pub fn dirs(loader: &Loader) -> Dirs {
    Dirs::find(|name| loader.variables.get(name))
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
