//! Which private home a server has.

mod code;
mod runners;

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mecha_config::{McpServerConfig, User};
use serde_json::json;
use sha2::{Digest, Sha256};

use self::code::{Directories, Identity};
use crate::Ecosystem;
use crate::host::Facts;

/// Where in the data directory homes are kept.
pub(crate) const HOMES: &str = "homes/v1";

/// A confined server's `HOME`.
pub(crate) const HOME: &str = "/mecha/home";
/// A confined server's host name.
pub(crate) const HOSTNAME: &str = "mecha";

/// How many arguments may have been added to a line since 0.1.0 made its home.
const MAX_ADDED: usize = 8;

/// A home that lasts: `DATA/homes/v1/NAME-HASH/home`, with `about.json` beside it.
#[derive(Clone)]
pub(crate) struct PrivateHome {
    pub(crate) data_dir: PathBuf,
    /// `NAME-HASH`. It is [its own](Self::id_at), until one that 0.1.0 made is found.
    pub(crate) id: String,
    /// The config file or workspace that it belongs to.
    pub(crate) owner: Option<PathBuf>,
    /// The server's name, or its package's or program's.
    pub(crate) label: String,
    /// Files to put there where they are missing.
    pub(crate) seeds: Vec<(&'static str, Seed)>,
    /// The same server has a home in a project that is gone.
    pub(crate) has_moved: bool,
    key: Key,
    scope: Option<String>,
    host_user: Option<User>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Seed {
    Text(String),
    CopyOf(PathBuf),
}

/// What tells one owner's homes apart. Users' data is found by it, so a change needs a migration.
#[derive(Clone)]
enum Key {
    /// An entry of a config file, which its name identifies whatever it runs.
    Entry,
    Line {
        name: String,
        code: Vec<String>,
        /// A change of mere arguments may change `code`, as in the text of `sh -c`.
        is_uncertain: bool,
        /// 0.1.0 named a home after the line's first word, though that be `env`.
        old_label: String,
        /// The keys of 0.1.0, which took the whole line: this one's, and then those of the same
        /// code with fewer arguments. Each is a kind and its words.
        old: Vec<(&'static str, Vec<String>)>,
    },
}

impl PrivateHome {
    pub(super) fn of(
        server: &McpServerConfig,
        image: &str,
        facts: &Facts,
        host_user: Option<User>,
        data_dir: &Path,
    ) -> Self {
        let (owner, (label, key)) = match &server.origin {
            Some(file) => (Some(file), (server.name.clone(), Key::Entry)),
            None => (
                facts.paths.workspace.as_ref().map(|dir| &dir.path),
                Key::of_line(server, image, facts),
            ),
        };
        let mut home = Self {
            data_dir: data_dir.to_owned(),
            id: String::new(),
            owner: owner.cloned(),
            label,
            seeds: Vec::new(),
            has_moved: false,
            key,
            scope: server.home_scope.clone(),
            host_user,
        };
        home.id = home.id_at(home.owner.as_deref());
        home
    }

    /// The id that this server's home has under `owner`.
    pub(crate) fn id_at(&self, owner: Option<&Path>) -> String {
        let hash = match &self.key {
            Key::Entry => self.hash("config", owner, &self.label, &[]),
            Key::Line { name, code, .. } => self.hash("code-v1", owner, name, code),
        };
        format!("{}-{hash}", file_name(&self.label))
    }

    /// For an HTTP credential's home, the one that the server has on stdio.
    pub(crate) fn unscoped(&self) -> Option<Self> {
        self.scope.as_ref().map(|_| Self { scope: None, ..self.clone() })
    }

    /// Whether a change of mere arguments may have given this server a new id.
    pub(crate) fn is_uncertain(&self) -> bool {
        matches!(self.key, Key::Line { is_uncertain: true, .. })
    }

    /// Whether `id` starts as this server's do.
    pub(crate) fn resembles(&self, id: &str) -> bool {
        let starts = |label: &str| id.starts_with(&format!("{}-", file_name(label)));
        starts(&self.label) || matches!(&self.key, Key::Line { old_label, .. } if starts(old_label))
    }

    /// The ids that 0.1.0 gave it there: this line's first, and then those of shorter lines.
    pub(crate) fn old_ids_at(&self, owner: Option<&Path>) -> Vec<String> {
        let (Key::Line { name, old_label, old, .. }, None) = (&self.key, &self.scope) else {
            return Vec::new();
        };
        let moved = |word: &String| match self.owner.as_deref().zip(owner) {
            Some((here, there)) => word.replace(&*here.to_string_lossy(), &there.to_string_lossy()),
            None => word.clone(),
        };
        let id = |(kind, words): &(&str, Vec<String>)| {
            let words: Vec<_> = words.iter().map(moved).collect();
            format!("{}-{}", file_name(old_label), self.hash(kind, owner, name, &words))
        };
        old.iter().map(id).collect()
    }

    fn hash(&self, kind: &str, owner: Option<&Path>, name: &str, words: &[String]) -> String {
        let scope = self.scope.iter().flat_map(|scope| [b"scope", scope.as_bytes()]);
        let owner = owner.map(|path| path.as_os_str().as_bytes()).unwrap_or_default();
        let key = scope.chain([kind.as_bytes(), owner, name.as_bytes()]);
        let key: Vec<_> = key.chain(words.iter().map(String::as_bytes)).collect();
        // What one user left in a home would not be another's to write.
        let user = self.host_user.map(|user| format!("-{}", user.uid)).unwrap_or_default();
        digest(&key) + &user
    }

    /// Whose it is, for a person who wants to find or remove it. It holds no arguments.
    pub(crate) fn about(&self) -> serde_json::Value {
        let owner = self.owner.as_deref().map(Path::to_string_lossy);
        let mut about = match self.key {
            Key::Entry => json!({ "version": 1, "server": self.label, "config": owner }),
            Key::Line { .. } => json!({ "version": 2, "server": self.label, "workspace": owner }),
        };
        if self.is_uncertain() {
            about["uncertain"] = true.into();
        }
        if let Some(scope) = &self.scope {
            about["credential"] = scope.as_str().into();
        }
        about
    }

    /// The `.gitconfig` that every home starts with.
    pub(crate) fn git_config() -> String {
        super::files::git_include()
    }

    /// The directory that holds `home` and `about.json`.
    pub(crate) fn dir(&self) -> PathBuf {
        self.data_dir.join(HOMES).join(&self.id)
    }

    /// The directory that the server sees.
    pub(crate) fn path(&self) -> PathBuf {
        self.dir().join("home")
    }
}

/// Leaves out the key, whose arguments may be secrets.
impl fmt::Debug for PrivateHome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PrivateHome").field("id", &self.id).finish_non_exhaustive()
    }
}

impl Key {
    /// A bare command's label and key.
    fn of_line(server: &McpServerConfig, image: &str, facts: &Facts) -> (String, Self) {
        let last = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        let name = if server.name_is_prefix_only { String::new() } else { server.name.clone() };
        let workspace = facts.paths.workspace.as_ref().map(|dir| dir.path.as_path());
        // On the host, a command is found from where it was given. In an image, it is the image's.
        let given = Some(facts.paths.given.as_path()).filter(|_| facts.container.is_none());
        // As it was asked for: `uv run --directory` may move it, and that is in the words.
        let cwd = if server.cwd.is_some() { facts.paths.cwd.as_deref() } else { workspace };
        let directories = Directories { cwd: cwd.or(given), workspace };
        let env = facts.allowlist(server).resolve(&facts.env);
        let variables = env.map(|env| code::of_variables(&env, workspace)).unwrap_or_default();
        if let Some(package) = &facts.package {
            let kind = if package.ecosystem == Ecosystem::Npm { "npm" } else { "python" };
            let program = package.command.clone().unwrap_or_else(|| last(&package.name));
            let mut code = vec![kind.to_owned(), package.name.clone()];
            let whole = code::of(&program, &server.args, directories, &facts.executables);
            let is_uncertain = whole.is_uncertain || !variables.is_empty();
            code.extend(variables.into_iter().chain(whole.words));
            let (label, old) = (package.name.clone(), vec![(kind, vec![package.name.clone()])]);
            return (label.clone(), Self::Line { name, code, is_uncertain, old_label: label, old });
        }
        let code_of = |count| {
            code::of(&server.command, &server.args[..count], directories, &facts.executables)
        };
        let Identity { program, words: whole, is_uncertain } = code_of(server.args.len());
        let is_uncertain = is_uncertain || !variables.is_empty();
        let counts = (0..=server.args.len()).rev().take(1 + MAX_ADDED);
        let old = counts.filter(|&count| code_of(count).words == whole).map(|count| {
            (
                "command",
                [&server.command].into_iter().chain(&server.args[..count]).cloned().collect(),
            )
        });
        let old = old.collect();
        // A module, or a task of `npm run`, is found from the working directory.
        let cwd = cwd.map(|cwd| directories.normalize(cwd));
        let image = code::of_image(image);
        let label = last(if program.is_empty() { &image } else { &program });
        let start = ["command".to_owned(), image, cwd.unwrap_or_default()];
        let code = start.into_iter().chain(variables).chain(whole).collect();
        (label, Self::Line { name, code, is_uncertain, old_label: last(&server.command), old })
    }
}

/// A short, plain name by which a person can tell directories apart.
pub(crate) fn file_name(label: &str) -> String {
    let last = label.rsplit('/').next().filter(|_| label.starts_with('@')).unwrap_or(label);
    last.chars().take(32).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
}

/// 128 bits of a hash in which no two lists of parts meet.
pub(crate) fn digest(parts: &[&[u8]]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..16])
}
