//! The formats, by name.

use std::fmt;
use std::str::FromStr;

use crate::ValueError;

/// Defines the enum from each dialect's id and its program's name.
macro_rules! dialects {
    ($($variant:ident = $id:literal, $program:literal;)+) => {
        /// Whose format a config file is in. `Display` gives the program's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Dialect {
            $(#[doc = concat!($program, ".")] $variant,)+
        }

        impl Dialect {
            /// Every dialect of this release.
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }

        /// The id and the program's name of each, in the enum's order.
        const NAMES: &[[&str; 2]] = &[$([$id, $program]),+];
        const EXPECTED: &str = concat!("one of", $(" ", $id, ","),+);
    };
}

dialects! {
    Mecha = "mecha", "mecha";
    Plain = "plain", "plain mcpServers";
    ClaudeDesktop = "claude-desktop", "Claude Desktop";
    ClaudeCode = "claude-code", "Claude Code";
    Cursor = "cursor", "Cursor";
    VsCode = "vscode", "VS Code";
    Codex = "codex", "Codex";
    Gemini = "gemini", "Gemini CLI";
    Windsurf = "windsurf", "Windsurf";
    Zed = "zed", "Zed";
    Cline = "cline", "Cline";
    Opencode = "opencode", "opencode";
    Copilot = "copilot", "Copilot CLI";
}

impl Dialect {
    /// Its name on a command line, such as `claude-code`, which `FromStr` reads.
    pub fn id(self) -> &'static str {
        NAMES[self as usize][0]
    }

    /// Whether its files are TOML, and not JSON.
    pub(super) fn is_toml(self) -> bool {
        matches!(self, Self::Mecha | Self::Codex)
    }

    /// Whether it reads a project's file in every parent of the working directory.
    pub fn reads_parents(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Opencode)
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
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize][1])
    }
}

/// Reads an [`id`](Dialect::id) or a program's name. Case, spaces and hyphens do not count.
impl FromStr for Dialect {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let normalize = |text: &str| text.replace([' ', '-', '_'], "").to_ascii_lowercase();
        let index = NAMES.iter().position(|names| names.map(normalize).contains(&normalize(text)));
        index.map(|index| Self::ALL[index]).ok_or(ValueError(EXPECTED.trim_end_matches(',')))
    }
}
