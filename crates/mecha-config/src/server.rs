//! One server: its command, variables, tools and timeouts.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::url::Origin;
use crate::{Limits, PinnedCode, Protocol, Remote};

/// Capabilities forced on every tool of a server. `true` widens; `false` never narrows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CapabilityOverride {
    /// Its tools can see the user's private data.
    pub private_data: bool,
    /// Its results may hold text that an attacker wrote.
    pub untrusted_input: bool,
    /// Its tools can send data off the machine.
    pub external_send: bool,
    /// Its tools can destroy data. This also revokes `read_only`.
    pub destructive: bool,
}

/// How to read a hint that a tool leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Annotations {
    /// An absent hint adds nothing.
    #[default]
    Declared,
    /// An absent hint takes the protocol's cautious default.
    Strict,
}

/// A file that an entry took values from: a `{ file = "PATH" }`, or a client's `envFile`.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostFile {
    /// The file; as it was written, if its path holds a host variable other than `HOME`.
    pub path: PathBuf,
    /// The path that was read, with any such variable's value in it.
    pub expanded_path: PathBuf,
    /// The variables that it set. It has none if its whole text was taken.
    pub variables: Vec<String>,
    /// What was taken, any of which may be a secret.
    pub values: Vec<String>,
    /// The links that led to a `{ file }`. A launch fails if its server could have planted one.
    pub links: Vec<PathBuf>,
    /// Why a `{ file }` gave no value. Its server is then not started.
    pub error: Option<String>,
}

/// Leaves out the values.
impl fmt::Debug for HostFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostFile").field("path", &self.path).finish_non_exhaustive()
    }
}

/// Where things are in a container, as a `docker run` line says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Container {
    /// The paths at which it also finds granted ones.
    pub mounts: Vec<ContainerMount>,
    /// The path inside where it starts, in place of the image's.
    pub workdir: Option<PathBuf>,
}

/// A granted path, at another path in a container.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContainerMount {
    /// The host's absolute path. The launch fails unless it is granted.
    pub source: PathBuf,
    /// The path inside.
    pub target: PathBuf,
    /// The launch fails if it is writable.
    pub read_only: bool,
}

/// One MCP server. Build it with `..Default::default()`.
#[derive(Clone, PartialEq, Eq)]
pub struct McpServerConfig {
    /// The prefix of its tools, as in `name__tool`. With an empty name they keep their own names.
    pub name: String,
    /// The program: a path, or a name to find on `PATH`. No shell reads it.
    pub command: String,
    /// The program's arguments.
    pub args: Vec<String>,
    /// Where it is, if it runs elsewhere. Then nothing is started, and `command` must be empty.
    pub remote: Option<Remote>,
    /// Which era of the protocol to speak.
    pub protocol: Protocol,
    /// Variables set to a literal value.
    pub env: BTreeMap<String, String>,
    /// Variables set from a host variable, by the server's name for them. An unset one is an error.
    pub env_from: BTreeMap<String, String>,
    /// Host variables passed under their own names, where they are set.
    pub env_passthrough: Vec<String>,
    /// Host variables whose values were expanded into `command`, `args`, `env` or `remote`. They are
    /// redacted and pinned like those that are passed.
    pub env_expanded: Vec<String>,
    /// Files whose values a config file put into `command`, `args`, `env` or `remote`.
    #[doc(hidden)]
    pub host_files: Vec<HostFile>,
    /// Where it starts, in place of the workspace. This grants nothing.
    pub cwd: Option<PathBuf>,
    /// Its paths in a container. This grants nothing either.
    pub container: Option<Container>,
    /// Confinement is required: with `Backend::None`, nothing is started.
    pub sandbox: bool,
    /// The user may be asked for a host that its policy does not allow, where a registry can ask.
    pub ask_hosts: bool,
    /// Capabilities forced on all of its tools.
    pub capabilities: CapabilityOverride,
    /// How to read absent hints.
    pub annotations: Annotations,
    /// Only these tools, by the server's own names, are listed and callable.
    pub enabled_tools: Option<Vec<String>>,
    /// These tools are neither listed nor callable. Wins over `enabled_tools`.
    pub disabled_tools: Vec<String>,
    /// How long the start and the handshake may take.
    pub startup_timeout: Duration,
    /// How long a call may go without a reply or progress.
    pub call_timeout: Duration,
    /// How long progress may keep a call alive; by default ten times `call_timeout`.
    pub call_ceiling: Option<Duration>,
    /// Bounds on its traffic.
    pub limits: Limits,
    /// The config file that defines it, which with `name` keys its private home.
    pub origin: Option<PathBuf>,
    /// Without an `origin`, the private home is keyed by the workspace, the command line and
    /// `name`. This leaves `name` out, as `mecha-run --name` does.
    pub name_is_prefix_only: bool,
    /// Each scope has a private home and a kept `/tmp` of its own. `serve --http` sets one for
    /// each credential. It is hashed, and never stored.
    pub home_scope: Option<String>,
    /// The package version and the image to use, in place of those that are current here.
    #[doc(hidden)]
    pub pinned: PinnedCode,
}

impl McpServerConfig {
    /// What messages call this server: its name, else its host or its program's file name, else "server".
    pub fn label(&self) -> &str {
        let program = self.command.rsplit('/').next().unwrap_or_default();
        let origin = self.remote.as_ref().and_then(|remote| Origin::of(&remote.url));
        let host = origin.map_or("", |origin| origin.host);
        [self.name.as_str(), host, program].into_iter().find(|s| !s.is_empty()).unwrap_or("server")
    }

    /// A predicate on the server's own tool names, which applies `enabled_tools` and `disabled_tools`.
    pub fn tool_filter(&self) -> impl Fn(&str) -> bool {
        fn set(names: &[String]) -> HashSet<&str> {
            names.iter().map(String::as_str).collect()
        }
        let (enabled, disabled) =
            (self.enabled_tools.as_deref().map(set), set(&self.disabled_tools));
        move |tool| enabled.as_ref().is_none_or(|it| it.contains(tool)) && !disabled.contains(tool)
    }
}

impl Default for McpServerConfig {
    fn default() -> Self {
        Self {
            name: String::new(),
            command: String::new(),
            args: Vec::new(),
            remote: None,
            protocol: Protocol::default(),
            env: BTreeMap::new(),
            env_from: BTreeMap::new(),
            env_passthrough: Vec::new(),
            env_expanded: Vec::new(),
            host_files: Vec::new(),
            cwd: None,
            container: None,
            sandbox: false,
            ask_hosts: true,
            capabilities: CapabilityOverride::default(),
            annotations: Annotations::default(),
            enabled_tools: None,
            disabled_tools: Vec::new(),
            startup_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(120),
            call_ceiling: None,
            limits: Limits::default(),
            origin: None,
            name_is_prefix_only: false,
            home_scope: None,
            pinned: PinnedCode::default(),
        }
    }
}

/// Leaves out arguments and values, which may be secrets.
impl fmt::Debug for McpServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServerConfig")
            .field("name", &self.name)
            .field("command", &self.command)
            .field("remote", &self.remote)
            .field("env", &self.env.keys())
            .field("env_from", &self.env_from)
            .field("env_passthrough", &self.env_passthrough)
            .field("sandbox", &self.sandbox)
            .field("capabilities", &self.capabilities)
            .finish_non_exhaustive()
    }
}
