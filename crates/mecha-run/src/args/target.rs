//! TARGET: the flags that name servers, and those that apply to each.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use mecha::config::{Dialect, Protocol};
use mecha_config::parse_duration;

use super::PolicyFlags;
use super::protect::EntryFlags;
use super::remote::RemoteFlags;

// The servers that a subcommand works on.
#[derive(Args)]
pub(crate) struct TargetFlags {
    /// Use the servers of this mecha.toml or client's file; their tools are named SERVER__TOOL
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "name"])]
    pub(crate) config: Option<PathBuf>,
    /// The format of that file: mecha, plain, claude-desktop, claude-code, cursor, vscode,
    /// codex, gemini, windsurf, zed, cline, opencode or copilot [default: detected]
    #[arg(long, value_name = "CLIENT", requires = "config", conflicts_with_all = ["command", "name", "url"])]
    pub(crate) dialect: Option<Dialect>,
    /// Set a limit: message_bytes, json_depth, tools, pages, stderr_bytes, stderr_lines, in_flight
    /// or config_bytes (the size of a config file, by default 64m); repeatable
    #[arg(long = "limit", value_name = "NAME=VALUE")]
    pub(crate) limits: Vec<String>,
    /// Speak only legacy MCP (with `initialize`) or modern (stateless) to servers [default: auto]
    #[arg(long, value_name = "ERA")]
    pub(crate) protocol: Option<Protocol>,
    #[command(flatten)]
    pub(crate) entry: EntryFlags,
    #[command(flatten)]
    pub(crate) server: ServerFlags,
    #[command(flatten)]
    pub(crate) remote: RemoteFlags,
}

// One command, and what applies to it or to every server of a file.
#[derive(Args, Default)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) struct ServerFlags {
    /// Name the server; its tools are then named NAME__TOOL
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) name: Option<String>,
    /// How long the start and the handshake may take [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    pub(crate) startup_timeout: Option<Duration>,
    /// How long a call may go without a reply or progress [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    pub(crate) call_timeout: Option<Duration>,
    /// Append events, such as each call and connection, to this file as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub(crate) events: Option<PathBuf>,
    /// The server's program and arguments; no shell reads them
    #[arg(last = true, value_name = "CMD")]
    pub(crate) command: Vec<String>,
    #[command(flatten)]
    pub(crate) policy: PolicyFlags,
}

impl TargetFlags {
    /// Whether it is left to a NAME, or to `mecha.toml`, which servers are meant.
    pub(crate) fn names_no_servers(&self) -> bool {
        self.config.is_none() && !self.is_one_server() && self.server.name.is_none()
    }

    /// Whether the target is a command or a URL, and no config file.
    pub(crate) fn is_one_server(&self) -> bool {
        self.config.is_none() && (self.server.names_a_server() || self.remote.url.is_some())
    }
}

impl ServerFlags {
    /// An image is enough, since it has a command of its own.
    pub(super) fn names_a_server(&self) -> bool {
        !self.command.is_empty() || self.policy.image.is_some()
    }
}
