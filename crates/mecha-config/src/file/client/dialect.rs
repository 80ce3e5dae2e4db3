//! The formats, by name.

use std::fmt;
use std::str::FromStr;

use crate::ValueError;

/// Whose format a config file is in. `Display` gives the program's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// `mecha.toml`.
    Mecha,
    /// `mcpServers` JSON of no known client.
    Plain,
    /// Claude Desktop.
    ClaudeDesktop,
    /// Claude Code.
    ClaudeCode,
    /// Cursor.
    Cursor,
    /// Visual Studio Code.
    VsCode,
    /// Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// Windsurf.
    Windsurf,
    /// Zed.
    Zed,
    /// Cline.
    Cline,
    /// opencode.
    Opencode,
}

impl Dialect {
    /// Every dialect.
    #[doc(hidden)]
    pub const ALL: &[Self] = &[
        Self::Mecha,
        Self::Plain,
        Self::ClaudeDesktop,
        Self::ClaudeCode,
        Self::Cursor,
        Self::VsCode,
        Self::Codex,
        Self::Gemini,
        Self::Windsurf,
        Self::Zed,
        Self::Cline,
        Self::Opencode,
    ];

    /// Its name on a command line, which `FromStr` reads.
    #[doc(hidden)]
    pub fn id(self) -> &'static str {
        self.names().0
    }

    /// Whether its files are TOML, and not JSON.
    #[doc(hidden)]
    pub fn is_toml(self) -> bool {
        matches!(self, Self::Mecha | Self::Codex)
    }

    /// The top-level key that holds its servers.
    pub(super) fn container(self) -> &'static str {
        match self {
            Self::Mecha | Self::VsCode => "servers",
            Self::Codex => "mcp_servers",
            Self::Zed => "context_servers",
            Self::Opencode => "mcp",
            _ => "mcpServers",
        }
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Mecha => ("mecha", "mecha"),
            Self::Plain => ("plain", "plain mcpServers"),
            Self::ClaudeDesktop => ("claude-desktop", "Claude Desktop"),
            Self::ClaudeCode => ("claude-code", "Claude Code"),
            Self::Cursor => ("cursor", "Cursor"),
            Self::VsCode => ("vscode", "VS Code"),
            Self::Codex => ("codex", "Codex"),
            Self::Gemini => ("gemini", "Gemini CLI"),
            Self::Windsurf => ("windsurf", "Windsurf"),
            Self::Zed => ("zed", "Zed"),
            Self::Cline => ("cline", "Cline"),
            Self::Opencode => ("opencode", "opencode"),
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.names().1)
    }
}

/// Reads an [`id`](Dialect::id) or a program's name. Case, spaces and hyphens do not count.
impl FromStr for Dialect {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let squeezed = |text: &str| text.replace([' ', '-', '_'], "").to_ascii_lowercase();
        let is_named = |dialect: &Self| {
            <[_; 2]>::from(dialect.names()).map(squeezed).contains(&squeezed(text))
        };
        Self::ALL.iter().copied().find(is_named).ok_or(ValueError(
            "one of mecha, plain, claude-desktop, claude-code, cursor, vscode, codex, gemini, \
             windsurf, zed, cline, opencode",
        ))
    }
}
