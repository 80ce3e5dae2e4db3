//! What a server may not change, at any depth of a granted directory.
//!
//! Each name is in lower case, and matches under any spelling. A `*` stands for any part of one
//! component.

/// What a server may not create or change, with all that lies below it, and why.
#[rustfmt::skip]
pub const PROTECTED: &[(&str, &[&str])] = &[
    (REPOSITORY, &[".git"]),
    (DEPENDENCIES, &["node_modules", ".venv", "pyvenv.cfg", "conda-meta", "__pypackages__"]),
    (MECHA, &["mecha.toml", "mecha.lock"]),
    (AGENT, &[
        ".mcp.json", ".lsp.json", ".agents", ".ai/mcp", ".aider.conf.yml", ".amazonq", ".amp",
        ".antigravity", ".augment", ".claude", ".claude.json", ".cline", ".clinerules", ".codex",
        ".continue", ".copilot", ".crush", ".crush.json", "crush.json", ".crushrc", "crushrc", ".cursor",
        ".deepagents", ".devin", ".factory", ".gemini", ".github/agents", ".github/copilot",
        ".github/extensions", ".github/hooks", ".github/lsp.json", ".github/mcp.json", ".goose", ".grok",
        ".junie", ".kilo", ".kilocode", "kilo.json", "kilo.jsonc", ".kimi-code", ".kiro", ".opencode",
        "opencode.json", "opencode.jsonc", ".pi", ".qwen", ".roo", ".roomodes", ".rovodev", ".trae",
        ".vibe", ".warp", ".windsurf",
    ]),
    ("a plugin's manifest", &[".claude-plugin", ".codex-plugin", ".github/plugin", "gemini-extension.json"]),
    ("an editor's config", &[
        ".vscode", "*.code-workspace", ".devcontainer", ".devcontainer.json", ".idea", ".zed", ".helix",
        ".exrc", ".vimrc", ".nvimrc", ".nvim.lua", ".lazy.lua", ".dir-locals.el", ".dir-locals-2.el",
        "*.sublime-project",
    ]),
    ("version control or its hooks act on it", &[
        ".gitconfig", ".config/git", ".gitmodules", ".githooks", ".husky", ".pre-commit-config.yaml",
        ".pre-commit-config.yml", "prek.toml", "hk.pkl", "hk.local.pkl", ".config/hk.*", ".lefthook*",
        "lefthook-local.*", ".config/lefthook*", "lefthook.yml", "lefthook.yaml", "lefthook.toml",
        "lefthook.json", "lefthook.jsonc", ".hg", ".jj",
    ]),
    ("a shell runs it", &[
        ".envrc", ".direnv", ".bashrc", ".bash_aliases", ".bash_profile", ".bash_login", ".bash_logout",
        ".profile", ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout",
    ]),
    ("mise runs it on entering the directory", &[
        "mise.toml", "mise.*.toml", ".mise", ".mise.toml", ".mise.*.toml", ".miserc.toml",
        "mise/config.toml", "mise/config.*.toml", "mise/conf.d", ".config/mise*", ".rtx.toml",
        ".rtx.*.toml", ".tool-versions",
    ]),
    ("a package manager runs it, or what it names", &[
        ".npmrc", ".pnpmfile.cjs", ".pnpmfile.mjs", ".yarnrc", ".yarnrc.yml", ".yarn/plugins",
        ".yarn/releases", ".pnp.cjs", ".pnp.loader.mjs", "bunfig.toml", ".bunfig.toml",
    ]),
];

/// The reason for `.git`.
pub const REPOSITORY: &str = "a git repository";
/// The reason for installed packages. pnpm, uv and conda hard-link them to a store that all
/// projects share.
pub const DEPENDENCIES: &str = "installed dependencies";
/// The reason for agents' files.
pub const AGENT: &str = "an agent's config";
/// The reason for mecha's own files.
pub const MECHA: &str = "it says what mecha grants";

/// A directory that holds one of these is a Python environment, whatever its own name.
pub const ENVIRONMENT_MARKERS: &[&str] = &["pyvenv.cfg", "conda-meta"];
/// All that is protected of an environment that is itself the granted directory.
pub const ENVIRONMENT_PARTS: &[&str] = &["bin", "include", "lib", "lib64", "pyvenv.cfg"];
/// Where test runners write in `node_modules`. Each server gets its own, in memory.
pub const CACHES: &[&str] = &[".cache", ".vite", ".vite-temp"];

/// What makes a directory a repository.
pub const LAYOUT: &[&str] = &["head", "objects", "refs", "commondir"];
/// What says, in a repository, which hooks run and which config applies.
pub const REDIRECTIONS: &[&str] = &["hooks", "commondir", "gitdir", "modules", "worktrees"];
/// Its config files, and their next versions while git writes them.
pub const CONFIGS: &[&str] = &["config", "config.lock", "config.worktree", "config.worktree.lock"];
/// The reason for those.
pub const REDIRECTS: &str = "it can redirect git's hooks or config";

/// The user's settings for npm, uv and pip, which downloads obey: in the home, and in
/// `XDG_CONFIG_HOME`.
pub const REGISTRY_SETTINGS: [&[&str]; 2] = [&[".npmrc", ".netrc", ".pip"], &["uv", "pip"]];

/// What editors and libraries put around a file's name while they save it, or for its backup.
/// Digits after a dot count too.
#[rustfmt::skip]
pub const TEMPORARY_NAMES: &[&str] = &[
    "*~", "#*#", ".#*", "*.swp", ".*.swp", "*.tmp", "*___jb_tmp___", "*___jb_old___", "*.vsctmp",
    "*.lock",
];

/// What programs try to write in passing and do without, so a refusal gets no note.
pub const OPTIONAL_WRITES: &[&str] = &["__pycache__", "index.lock", ".lock"];
