//! Where mecha keeps things. The sandbox hides the same directories that the rest of mecha writes.

use std::io;
use std::path::{Path, PathBuf};

/// mecha's directories, by the XDG Base Directory rules. None of them need exist.
#[derive(Clone, Debug, Default)]
pub struct Dirs {
    /// `XDG_CONFIG_HOME` itself, where other programs keep their config too.
    pub config_home: Option<PathBuf>,
    /// The user's own `mecha.toml`.
    pub config: Option<PathBuf>,
    /// Private homes.
    pub data: Option<PathBuf>,
    /// Trust, pins, logins, backups and the history.
    pub state: Option<PathBuf>,
    /// Packages and tool lists.
    pub cache: Option<PathBuf>,
}

impl Dirs {
    /// From the host's variables. A relative one counts as unset: it would let the working
    /// directory supply the user's config.
    pub fn find<V: Into<PathBuf>>(variable: impl Fn(&str) -> Option<V>) -> Self {
        let absolute = |name| variable(name).map(Into::into).filter(|path| path.is_absolute());
        let base = |name, default| absolute(name).or_else(|| Some(absolute("HOME")?.join(default)));
        let own = |name, default| base(name, default).map(|dir| dir.join("mecha"));
        Self {
            config_home: base("XDG_CONFIG_HOME", ".config"),
            config: own("XDG_CONFIG_HOME", ".config"),
            data: own("XDG_DATA_HOME", ".local/share"),
            state: own("XDG_STATE_HOME", ".local/state"),
            cache: own("XDG_CACHE_HOME", ".cache"),
        }
    }
}

/// The message for a failure to write `path`, which is in the state directory.
pub fn write_error(path: &Path, error: &io::Error) -> String {
    let help = match error.kind() {
        io::ErrorKind::TimedOut => "",
        _ => "\n help: make room there, or set XDG_STATE_HOME to a directory that you can write",
    };
    format!("cannot write {}: {error}{help}", path.display())
}
