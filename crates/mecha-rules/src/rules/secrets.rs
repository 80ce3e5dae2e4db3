//! What a server may not read.
//!
//! In a granted directory, names match as [protected](super::protected) ones do.

/// Files that a server may neither read nor write.
#[rustfmt::skip]
pub const SECRETS: &[&str] = &[
    ".env", ".env.*", ".envrc", ".envrc.*", ".direnv/*.rc", ".dev.vars", ".dev.vars.*",
    "mise.local.toml", ".mise.local.toml", ".streamlit/secrets.toml",
    ".npmrc", ".yarnrc.yml", "bunfig.toml", ".bunfig.toml", ".pypirc", ".cargo/credentials.toml",
    ".netrc", ".pgpass", ".git-credentials", ".aws/credentials", ".docker/config.json", ".kube/config",
    // Private keys. Those in PEM form are also known by their content, under any name.
    "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk", "*.p12", "*.pfx",
    "*.ppk", "*.jks", "master.key", "private-keys-v1.d/*",
    // Other servers' tokens, beside those in agents' configs.
    "mecha.toml", ".vscode/mcp.json", ".zed/settings.json", ".crushrc", "crushrc",
];
/// A file that ends in one of these is a secret if it is an agent's config, or lies at most two
/// levels below one. Instructions and skills there stay visible.
pub const AGENT_SETTINGS: &[&str] = &[".json", ".jsonc", ".toml", ".yaml", ".yml"];
/// A file that ends in one of these is no secret by its name.
pub const EXAMPLES: &[&str] = &[".example", ".sample", ".template"];
/// In a file that ends in one of these, a private key counts anywhere, and not only at the start.
pub const KEY_BUNDLES: &[&str] = &[".pem", ".key", ".crt", ".json"];

/// Directories of keys. None is ever the default workspace, and a grant of one shows all of it.
pub const KEY_DIRECTORIES: &[&str] =
    &[".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", ".pki"];
/// Directories of the home in which programs keep logins, spelled as they are there. Below these,
/// and below an agent's own, only a repository can be the default workspace.
pub const LOGIN_DIRECTORIES: &[&str] =
    &[".config", ".local", ".cargo", ".m2", ".gradle", ".mozilla", ".terraform.d", "Library"];

/// Where people open their own browser for remote control. Whoever reaches it can read any file.
pub const BROWSER_DEBUGGING_PORT: u16 = 9222;

/// Credentials that package managers keep inside the system directories.
#[rustfmt::skip]
pub const IN_SYSTEM: &[&str] = &[
    "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/usr/local/etc/gitconfig", "/usr/local/pip.conf",
    "/usr/pip.conf",
];

/// Credentials at the top of a directory that is mounted because the command needs it.
#[rustfmt::skip]
pub const IN_RUNTIME: &[&str] = &[
    ".aws", ".condarc", ".docker", ".git", ".git-credentials", ".gnupg", ".hg", ".kube", ".mcp.json",
    ".netrc", ".npmrc", ".pypirc", ".ssh", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "condarc", "npmrc",
    "pip.conf", "token.json", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519",
    // These two record the index URL that a tool was installed from, with its password.
    "pipx_metadata.json", "uv-receipt.toml",
];
/// So is a name there that starts with one of these, unless it has one of the [`CODE_EXTENSIONS`].
pub const PREFIXES_IN_RUNTIME: &[&str] =
    &[".env", ".secret", "client_secret", "credentials", "secrets"];
/// A module called `credentials.py` is code that the server needs.
pub const CODE_EXTENSIONS: &[&str] =
    &["cjs", "js", "map", "mjs", "mts", "py", "pyc", "pyi", "rb", "ts"];
/// Credentials further down in such a directory, each by the entry that it lies under.
#[rustfmt::skip]
pub const BELOW_IN_RUNTIME: &[(&str, &str)] = &[
    ("conda-meta", "state"), ("etc", "conda"), ("etc", "npmrc"), ("etc", "pip.conf"),
    ("lib", "node_modules/npm/.npmrc"), ("lib", "node_modules/npm/npmrc"),
    ("node_modules", "npm/.npmrc"), ("node_modules", "npm/npmrc"),
];
