//! Which private home a server has.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mecha_config::{McpServerConfig, User};
use sha2::{Digest, Sha256};

/// A confined server's `HOME`.
pub(crate) const HOME: &str = "/mecha/home";
/// A confined server's host name.
pub(crate) const HOSTNAME: &str = "mecha";

/// A home that lasts: `DATA/homes/v1/NAME-HASH/home`, with `about.json` beside it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PrivateHome {
    /// The directory that holds `home` and `about.json`.
    pub(crate) dir: PathBuf,
    /// Whose it is, for a person who wants to find or remove it. It holds no arguments.
    pub(crate) about: serde_json::Value,
    /// Files to put there where they are missing.
    pub(crate) seeds: Vec<(&'static str, Seed)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Seed {
    Text(String),
    CopyOf(PathBuf),
}

impl PrivateHome {
    /// Users' data is found by this key, so a change to it needs a migration.
    pub(super) fn of(
        server: &McpServerConfig,
        workspace: Option<&Path>,
        host_user: Option<User>,
        data_dir: &Path,
    ) -> Self {
        let program = server.command.rsplit('/').next().unwrap_or_default();
        let (label, key, about): (_, Vec<&[u8]>, _) = match &server.origin {
            Some(file) => (
                server.name.as_str(),
                vec![b"config", file.as_os_str().as_bytes(), server.name.as_bytes()],
                serde_json::json!({ "version": 1, "server": server.name, "config": file.to_string_lossy() }),
            ),
            None => {
                let place = workspace.map(|dir| dir.as_os_str().as_bytes()).unwrap_or_default();
                let name = if server.name_is_prefix_only { "" } else { &server.name };
                let words = [name, &server.command]
                    .into_iter()
                    .chain(server.args.iter().map(String::as_str));
                let workspace = workspace.map(Path::to_string_lossy);
                (
                    program,
                    [b"command", place].into_iter().chain(words.map(str::as_bytes)).collect(),
                    serde_json::json!({ "version": 1, "server": program, "workspace": workspace }),
                )
            }
        };
        let legal = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
        let label: String = label.chars().take(32).map(legal).collect();
        // What one user left in a home would not be another's to write.
        let user = host_user.map(|user| format!("-{}", user.uid)).unwrap_or_default();
        let dir = data_dir.join("homes/v1").join(format!("{label}-{}{user}", digest(&key)));
        Self { dir, about, seeds: Vec::new() }
    }

    /// The directory that the server sees.
    pub(crate) fn path(&self) -> PathBuf {
        self.dir.join("home")
    }
}

/// 128 bits of a hash in which no two lists of parts meet.
pub(crate) fn digest(parts: &[&[u8]]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
