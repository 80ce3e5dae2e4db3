//! What a config file says, once it is read.

use std::path::PathBuf;
use std::time::Duration;

use super::Result;
use crate::{Callers, Group, Interlock, McpServerConfig, OnDrift, Pin, SandboxConfig};

/// The servers of one config file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConfigFile {
    /// Its entries, in the file's order. No two have the same name.
    pub entries: Vec<Entry>,
    /// Its groups, whose members are among its entries.
    pub groups: Vec<Group>,
    /// The interlock, which spans all of its servers.
    pub interlock: Interlock,
    /// Whether the file sets `interlock`, or leaves it at the default.
    pub sets_interlock: bool,
    /// Who may call a gateway that serves it over HTTP.
    pub callers: Callers,
    /// Settings for the whole file that have no effect in this version, each with its file and line.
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

impl Entry {
    /// An enabled entry under the server's own name.
    pub fn new(definition: Definition) -> Self {
        Self { name: definition.server.name.clone(), enabled: true, definition: Ok(definition) }
    }
}

/// A server and its policy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Definition {
    /// What to start, or to connect to.
    pub server: McpServerConfig,
    /// What it is granted. Its paths are absolute. A remote server has no use for it.
    pub sandbox: SandboxConfig,
    /// Whether it may be given host variables and the user's stored login.
    pub credentials: Credentials,
    /// It has drifted if it lists any other tool than these, by the server's own names.
    pub expected_tools: Option<Vec<String>>,
    /// What happens when it has drifted.
    pub on_drift: OnDrift,
    /// How long it is kept running without a request.
    pub idle_timeout: Option<Duration>,
    /// Whether sessions share one instance of it, as they do by default.
    pub share: bool,
    /// Whether the sessions of different HTTP credentials do too, and so share its private home.
    /// By default they do not; `share = true` in a config file sets this. It needs `share`.
    pub share_across_credentials: bool,
    /// What was approved of it. [`set_pin`](Self::set_pin) also makes launches use that code.
    pub pin: Option<Pin>,
    /// The files of secrets in its grants. A launch hides those that are known by then, whatever
    /// this says; `serve` lists them here so that a running server is replaced when there is a new one.
    pub secret_files: Vec<PathBuf>,
    /// Its settings that have no effect in this version, each with its file and line.
    pub notes: Vec<String>,
}

impl Definition {
    /// A server under a policy, with every other setting at its default.
    pub fn new(server: McpServerConfig, sandbox: SandboxConfig) -> Self {
        Self { server, sandbox, ..Self::default() }
    }

    /// Holds the server to `pin`, and its launches to that pin's package and image.
    pub fn set_pin(&mut self, pin: Option<Pin>) {
        self.server.pinned = pin.as_ref().map(|pin| pin.code.clone()).unwrap_or_default();
        self.pin = pin;
    }

    /// Whether this takes away a path, a host or another part of what `old`'s sandbox grants.
    pub fn narrows(&self, old: &Self) -> bool {
        fn exceeds<T: PartialEq>(these: &[T], those: &[T]) -> bool {
            these.iter().any(|it| !those.contains(it))
        }
        let (now, before) = (&self.sandbox, &old.sandbox);
        exceeds(&before.ro, &now.ro)
            || exceeds(&before.rw, &now.rw)
            || exceeds(&before.allow_hosts, &now.allow_hosts)
            || exceeds(&before.secrets, &now.secrets)
            || exceeds(&now.hide, &before.hide)
            || exceeds(&self.secret_files, &old.secret_files)
            || (before.git_write && !now.git_write)
            || (before.network && !now.network)
            || (before.browser && !now.browser)
            || (now.read_only && !before.read_only)
            || now.workspace != before.workspace
            || now.kind != before.kind
    }

    /// Why `old` may go on in place of this: it has its `{ file }` values, and this differs only in
    /// its values and lacks one. That file may be half written, or not mounted yet.
    pub fn awaited_value(&self, old: &Self) -> Option<&str> {
        let why = self.server.host_files.iter().find_map(|file| file.error.as_deref())?;
        let mut same = self.clone();
        same.server.host_files.clone_from(&old.server.host_files);
        if old.server.env.keys().all(|name| self.server.env.contains_key(name)) {
            same.server.env.clone_from(&old.server.env);
        }
        if let (Some(new), Some(old)) = (&mut same.server.remote, &old.server.remote) {
            new.headers.clone_from(&old.headers);
            if let (Some(new), Some(old)) = (&mut new.oauth, &old.oauth) {
                new.client_secret.clone_from(&old.client_secret);
            }
        }
        let has_values = old.server.host_files.iter().all(|file| file.error.is_none());
        (has_values && same == *old).then_some(why)
    }
}

impl Default for Definition {
    fn default() -> Self {
        Self {
            server: McpServerConfig::default(),
            sandbox: SandboxConfig::default(),
            credentials: Credentials::default(),
            expected_tools: None,
            on_drift: OnDrift::default(),
            idle_timeout: None,
            share: true,
            share_across_credentials: false,
            pin: None,
            secret_files: Vec::new(),
            notes: Vec::new(),
        }
    }
}

/// Leaves out the notes, which change when an entry only moves to another line.
impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            server,
            sandbox,
            credentials,
            expected_tools,
            on_drift,
            idle_timeout,
            share,
            share_across_credentials,
            pin,
            secret_files,
            notes: _,
        } = self;
        (server, sandbox, credentials) == (&other.server, &other.sandbox, &other.credentials)
            && (expected_tools, on_drift, pin)
                == (&other.expected_tools, &other.on_drift, &other.pin)
            && (idle_timeout, share, secret_files)
                == (&other.idle_timeout, &other.share, &other.secret_files)
            && *share_across_credentials == other.share_across_credentials
    }
}

/// Where a server's credentials come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Credentials {
    /// Its entry may name host variables.
    #[default]
    Host,
    /// Its entry's values are literal, and no host variable or stored login is granted to it.
    Supplied,
}
