//! Who is starting the server, and where their things are.

use std::path::{Path, PathBuf};

use mecha_config::{SandboxConfig, User};
use mecha_env::HostEnv;
use mecha_rules::rules::secrets::{KEY_DIRECTORIES, LOGIN_DIRECTORIES};
use mecha_state::Dirs;
use mecha_state::walk::Walk;
use rustix::process::{getegid, geteuid};

/// The user who starts a server.
#[derive(Clone, Debug)]
pub struct Caller {
    /// Their effective ids.
    pub user: User,
    /// The real path of their home.
    pub home: Option<PathBuf>,
    /// mecha's directories.
    pub dirs: Dirs,
}

impl Default for Caller {
    fn default() -> Self {
        let user = User { uid: geteuid().as_raw(), gid: getegid().as_raw() };
        Self { user, home: None, dirs: Dirs::default() }
    }
}

impl Caller {
    /// This process's user, with the directories that `env` and `policy` name.
    pub fn find(env: &HostEnv, policy: &SandboxConfig) -> Self {
        let variable = |name: &str| env.get(name).map(PathBuf::from);
        let home = variable("HOME").filter(|home| home.is_absolute()).or_else(std::env::home_dir);
        let home = home.filter(|home| home.is_absolute());
        let home = home.map(|home| Walk::of(&home).map_or(home, |walk| walk.real));
        let mut dirs =
            Dirs::find(|name| if name == "HOME" { home.clone() } else { variable(name) });
        let named = policy.data_dir.as_ref().and_then(|dir| std::path::absolute(dir).ok());
        dirs.data = named.or(dirs.data);
        Self { home, dirs, ..Self::default() }
    }

    /// Whether this real path is the root, the home or a parent of the home.
    pub fn holds_home(&self, path: &Path) -> bool {
        path.parent().is_none() || self.home.as_ref().is_some_and(|home| home.starts_with(path))
    }

    /// Why this real path cannot be the workspace unless the user names it.
    pub fn unfit_as_workspace(&self, path: &Path) -> Option<&'static str> {
        if self.holds_home(path) {
            return Some("it holds your whole home");
        }
        let in_home = |name| {
            let dir = self.home.as_ref()?.join(name);
            Some(if dir.is_symlink() { Walk::of(&dir).ok()?.real } else { dir })
        };
        let named = KEY_DIRECTORIES.iter().chain(LOGIN_DIRECTORIES).filter_map(in_home);
        let named: Vec<_> = named.chain(self.dirs.config_home.clone()).collect();
        let holds_keys = |dir: &&Path| {
            named.iter().any(|named| named == dir)
                || KEY_DIRECTORIES.iter().any(|name| dir.ends_with(name))
                || dir.parent() == self.home.as_deref() && mecha_rules::is_listed(dir)
        };
        let keys = path.ancestors().find(holds_keys)?;
        let mut below = path.ancestors().take_while(|dir| *dir != keys);
        (!below.any(|dir| dir.join(".git").exists()))
            .then_some("programs keep keys and logins there")
    }

    /// `path` with a leading `~` as the home, and otherwise taken from `base`.
    pub fn expand(&self, path: &Path, base: &Path) -> PathBuf {
        match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => base.join(path),
        }
    }
}
