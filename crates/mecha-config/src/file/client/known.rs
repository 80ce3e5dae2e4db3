//! Where each client keeps its config, on Linux and macOS.

use std::path::{Path, PathBuf};

use super::plugin::Plugin;
use super::{Dialect, pattern};
use crate::Loader;

/// A client's config file that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientFile {
    /// Where the client looks for it.
    pub path: PathBuf,
    /// The client.
    pub dialect: Dialect,
    /// Whether it belongs to a project, and not to the user.
    pub is_project: bool,
}

/// The directory that a user's file is under.
#[derive(Clone, Copy)]
enum BaseDir {
    Home,
    /// `XDG_CONFIG_HOME` or `~/.config`, on either system.
    Config,
    /// That, and macOS's `~/Library/Application Support`.
    AppData,
    /// The path in this variable.
    Variable(&'static str),
}

const USER_FILES: &[(Dialect, BaseDir, &str)] = &[
    (Dialect::ClaudeDesktop, BaseDir::AppData, "Claude/claude_desktop_config.json"),
    (Dialect::ClaudeCode, BaseDir::Home, ".claude.json"),
    (Dialect::ClaudeCode, BaseDir::Variable("CLAUDE_CONFIG_DIR"), ".claude.json"),
    (Dialect::Cursor, BaseDir::Home, ".cursor/mcp.json"),
    (Dialect::VsCode, BaseDir::AppData, "Code/User/mcp.json"),
    (Dialect::VsCode, BaseDir::AppData, "Code/User/settings.json"),
    (Dialect::VsCode, BaseDir::AppData, "Code/User/profiles/*/mcp.json"),
    (Dialect::VsCode, BaseDir::AppData, "Code - Insiders/User/mcp.json"),
    (Dialect::VsCode, BaseDir::AppData, "Code - Insiders/User/profiles/*/mcp.json"),
    (Dialect::VsCode, BaseDir::Home, ".vscode-server/data/User/mcp.json"),
    (Dialect::Codex, BaseDir::Home, ".codex/config.toml"),
    (Dialect::Codex, BaseDir::Variable("CODEX_HOME"), "config.toml"),
    (Dialect::Codex, BaseDir::Home, ".codex/*.config.toml"),
    (Dialect::Codex, BaseDir::Variable("CODEX_HOME"), "*.config.toml"),
    (Dialect::Gemini, BaseDir::Home, ".gemini/settings.json"),
    (Dialect::Gemini, BaseDir::Variable("GEMINI_CLI_HOME"), ".gemini/settings.json"),
    (Dialect::Windsurf, BaseDir::Home, ".codeium/windsurf/mcp_config.json"),
    (Dialect::Windsurf, BaseDir::Home, ".codeium/mcp_config.json"),
    (Dialect::Zed, BaseDir::Config, "zed/settings.json"),
    (
        Dialect::Cline,
        BaseDir::AppData,
        "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
    ),
    (Dialect::Cline, BaseDir::Home, ".cline/data/settings/cline_mcp_settings.json"),
    (Dialect::Cline, BaseDir::Variable("CLINE_DIR"), "data/settings/cline_mcp_settings.json"),
    (Dialect::Cline, BaseDir::Variable("CLINE_DATA_DIR"), "settings/cline_mcp_settings.json"),
    (Dialect::Cline, BaseDir::Variable("CLINE_MCP_SETTINGS_PATH"), ""),
    (Dialect::Opencode, BaseDir::Config, "opencode/opencode.json"),
    (Dialect::Opencode, BaseDir::Config, "opencode/opencode.jsonc"),
    (Dialect::Opencode, BaseDir::Config, "opencode/config.json"),
    (Dialect::Opencode, BaseDir::Home, ".opencode/opencode.json"),
    (Dialect::Opencode, BaseDir::Home, ".opencode/opencode.jsonc"),
    (Dialect::Copilot, BaseDir::Home, ".copilot/mcp-config.json"),
    (Dialect::Copilot, BaseDir::Variable("COPILOT_HOME"), "mcp-config.json"),
];

/// From a project's root.
const PROJECT_FILES: &[(Dialect, &str)] = &[
    (Dialect::ClaudeCode, ".mcp.json"),
    (Dialect::Cursor, ".cursor/mcp.json"),
    (Dialect::VsCode, ".vscode/mcp.json"),
    (Dialect::Codex, ".codex/config.toml"),
    (Dialect::Gemini, ".gemini/settings.json"),
    (Dialect::Zed, ".zed/settings.json"),
    (Dialect::Opencode, ".opencode/opencode.json"),
    (Dialect::Opencode, ".opencode/opencode.jsonc"),
    (Dialect::Opencode, "opencode.json"),
    (Dialect::Opencode, "opencode.jsonc"),
    (Dialect::Copilot, ".github/mcp.json"),
];

/// Names that tell the format in any directory.
const NAMES: &[(Dialect, &str)] = &[
    (Dialect::Mecha, "mecha.toml"),
    (Dialect::ClaudeDesktop, "claude_desktop_config.json"),
    (Dialect::Cline, "cline_mcp_settings.json"),
];

/// Whom a file belongs to, as its path tells.
pub(super) enum Owner {
    User,
    /// The project with this root.
    Project(PathBuf),
    Plugin(Plugin),
    Unknown,
}

impl ClientFile {
    /// The clients' config files that exist: the user's, those of their plugins, then those of the
    /// project in `here`.
    ///
    /// The project is `here` and, inside a git repository, the directories up to its root. Claude
    /// Code and opencode go on to look in every directory above.
    pub fn find(loader: &Loader, here: &Path) -> Vec<Self> {
        let plugins = Plugin::all(loader).into_iter().filter(|plugin| !plugin.is_replaced());
        let plugins = plugins.flat_map(|it| it.files().into_iter().map(move |p| (it.dialect, p)));
        let records = Plugin::records(loader).map(|path| (Dialect::ClaudeCode, path));
        let user = loader.user_files().chain(plugins).chain(records);
        let user = user.map(|(dialect, path)| Self { path, dialect, is_project: false });
        let below_home = here.ancestors().take_while(|it| Some(*it) != loader.directory("HOME"));
        let levels = below_home.map(|it| it.join(".git")).position(|git| git.exists());
        let project = here.ancestors().enumerate().flat_map(|(level, root)| {
            let is_read = move |(dialect, _): &&(Dialect, &str)| {
                level <= levels.unwrap_or(0) || dialect.reads_parents()
            };
            let file = |&(dialect, path)| Self { path: root.join(path), dialect, is_project: true };
            PROJECT_FILES.iter().filter(is_read).map(file)
        });
        let mut seen = std::collections::BTreeSet::new();
        let is_new = |file: &Self| file.path.canonicalize().is_ok_and(|it| seen.insert(it));
        user.chain(project).filter(|file| file.path.is_file()).filter(is_new).collect()
    }

    /// An error's text for each plugin's file that [`find`](Self::find) leaves out.
    pub fn unread(loader: &Loader) -> Vec<String> {
        let plugins = Plugin::all(loader).into_iter().filter(|plugin| !plugin.is_replaced());
        let files =
            std::collections::BTreeSet::from_iter(plugins.flat_map(|it| it.outside_files()));
        let message = |file: PathBuf| {
            format!(
                "{} leads out of its plugin and is not read, so its servers may run unconfined\n \
                 help: put a copy of the file in the plugin, in place of the link or the path",
                file.display()
            )
        };
        files.into_iter().map(message).collect()
    }
}

impl Loader {
    fn user_files(&self) -> impl Iterator<Item = (Dialect, PathBuf)> {
        let config_home = crate::dirs(self).config_home;
        USER_FILES.iter().flat_map(move |&(dialect, base, path)| {
            let home = self.directory("HOME");
            let directories = match base {
                BaseDir::Home => [home.map(Path::to_owned), None],
                BaseDir::Config => [config_home.clone(), None],
                BaseDir::AppData => {
                    [config_home.clone(), home.map(|home| home.join("Library/Application Support"))]
                }
                BaseDir::Variable(name) => [self.directory(name).map(Path::to_owned), None],
            };
            let paths = directories.into_iter().flatten().flat_map(|it| pattern::paths(&it, path));
            paths.map(move |path| (dialect, path))
        })
    }

    /// What an absolute `path` tells of the file.
    pub(super) fn by_path(&self, path: &Path) -> Option<(Dialect, Owner)> {
        let is_it = |known: &Path| {
            known.file_name() == path.file_name()
                && (known == path
                    || crate::file::location::origin(known).is_ok_and(|it| it == path))
        };
        if let Some((dialect, _)) = self.user_files().find(|(_, known)| is_it(known)) {
            return Some((dialect, Owner::User));
        }
        let is_json = path.extension().is_some_and(|kind| kind == "json");
        let mut plugins = if is_json { Plugin::all(self) } else { Vec::new() }.into_iter();
        if let Some(plugin) = plugins.find(|it| it.files().iter().any(|file| is_it(file))) {
            return Some((plugin.dialect, Owner::Plugin(plugin)));
        }
        if let Some((dialect, tail)) = PROJECT_FILES.iter().find(|(_, tail)| path.ends_with(tail)) {
            let root = path.ancestors().nth(tail.split('/').count())?;
            return Some((*dialect, Owner::Project(root.canonicalize().ok()?)));
        }
        // Another user's home, or a copy of one.
        let elsewhere =
            USER_FILES.iter().filter(|(_, base, _)| !matches!(base, BaseDir::Variable(_)));
        let mut tails = elsewhere.map(|&(dialect, _, tail)| (dialect, tail)).chain(NAMES.to_vec());
        tails
            .find(|(_, tail)| pattern::is_end_of(path, tail))
            .map(|(dialect, _)| (dialect, Owner::Unknown))
    }
}
