//! Which private home a server has.

use std::collections::BTreeSet;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mecha_config::{McpServerConfig, User};
use mecha_env::ChildEnv;
use mecha_state::{digest, slug};
use serde_json::json;

use crate::HOMES;
use crate::code::{self, Directories, Identity};

/// Which other launches in the same workspace have the same home.
#[derive(Clone, Copy)]
pub enum Sharing<'a> {
    /// Servers that run the same code.
    Server,
    /// Commands with untrusted arguments that run the same code. Those can name any code, so they
    /// must not get a server's home.
    Untrusted,
    /// All that give this name.
    Named(&'a str),
}

/// All that decides which home a server has.
pub struct Line<'a> {
    /// The server, with the command that a package line stands for.
    pub server: &'a McpServerConfig,
    /// What it may share its home with.
    pub sharing: Sharing<'a>,
    /// The image that the policy names.
    pub image: &'a str,
    /// Its package: the ecosystem, the name, and the command if the line names one.
    pub package: Option<(&'static str, &'a str, Option<&'a str>)>,
    /// Its workspace.
    pub workspace: Option<&'a Path>,
    /// The directory given at launch, if its command is found on the host.
    pub given: Option<&'a Path>,
    /// Where it starts.
    pub cwd: Option<&'a Path>,
    /// The variables that it was granted.
    pub env: &'a ChildEnv,
    /// The arguments that name a program.
    pub executables: BTreeSet<String>,
}

/// How many arguments may have been added to a line since 0.1.0 made its home.
const MAX_ADDED: usize = 8;

/// A home that lasts: `DATA/homes/v1/NAME-HASH/home`, with `about.json` beside it.
#[derive(Clone)]
pub struct PrivateHome {
    /// mecha's data directory.
    pub data_dir: PathBuf,
    /// `NAME-HASH`. It is [its own](Self::id_at), until one that 0.1.0 made is found.
    pub(crate) id: String,
    /// The config file or workspace that it belongs to.
    pub(crate) owner: Option<PathBuf>,
    /// The server's name, or its package's or program's.
    pub(crate) label: String,
    /// A file to copy there if it is missing: its name, and where it is now.
    pub inherits: Option<(&'static str, PathBuf)>,
    /// The same server has a home in a project that is gone.
    pub(crate) has_moved: bool,
    key: Key,
    scope: Option<String>,
    pub(crate) host_user: Option<User>,
}

/// What distinguishes one owner's homes. Users' data is found by it, so a change needs a migration.
#[derive(Clone)]
enum Key {
    /// An entry of a config file, which its name identifies whatever it runs.
    Entry,
    Line {
        name: String,
        code: Vec<String>,
        /// Changing only arguments may change `code`, as in the text of `sh -c`.
        is_uncertain: bool,
        /// 0.1.0 named a home after the line's first word, even if that was `env`.
        old_label: String,
        /// The keys of 0.1.0, which took the whole line: this one's, and then those of the same
        /// code with fewer arguments. Each is a kind and its words.
        old: Vec<(&'static str, Vec<String>)>,
    },
}

impl PrivateHome {
    /// The home for `line`, of which `host_user` is the owner if the caller is not. This reads nothing.
    pub fn of(line: &Line<'_>, host_user: Option<User>, data_dir: &Path) -> Self {
        let server = line.server;
        let (owner, (label, key)) = match &server.origin {
            Some(file) => (Some(file.as_path()), (server.name.clone(), Key::Entry)),
            None => (line.workspace, Key::of(line)),
        };
        let mut home = Self {
            data_dir: data_dir.to_owned(),
            id: String::new(),
            owner: owner.map(Path::to_owned),
            label,
            inherits: None,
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
        format!("{}-{hash}", slug(&self.label))
    }

    /// For an HTTP credential's home, the one that the server has on stdio.
    pub(crate) fn unscoped(&self) -> Option<Self> {
        self.scope.as_ref().map(|_| Self { scope: None, ..self.clone() })
    }

    /// Whether changing only its arguments may have given this server a new id.
    pub(crate) fn is_uncertain(&self) -> bool {
        matches!(self.key, Key::Line { is_uncertain: true, .. })
    }

    /// Whether `id` starts as this server's do.
    pub(crate) fn resembles(&self, id: &str) -> bool {
        let starts = |label: &str| id.starts_with(&format!("{}-", slug(label)));
        starts(&self.label) || matches!(&self.key, Key::Line { old_label, .. } if starts(old_label))
    }

    /// The ids that 0.1.0 gave it there: this line's first, and then those of shorter lines.
    pub fn old_ids_at(&self, owner: Option<&Path>) -> Vec<String> {
        let (Key::Line { name, old_label, old, .. }, None) = (&self.key, &self.scope) else {
            return Vec::new();
        };
        let moved = |word: &String| match self.owner.as_deref().zip(owner) {
            Some((here, there)) => word.replace(&*here.to_string_lossy(), &there.to_string_lossy()),
            None => word.clone(),
        };
        let id = |(kind, words): &(&str, Vec<String>)| {
            let words: Vec<_> = words.iter().map(moved).collect();
            format!("{}-{}", slug(old_label), self.hash(kind, owner, name, &words))
        };
        old.iter().map(id).collect()
    }

    fn hash(&self, kind: &str, owner: Option<&Path>, name: &str, words: &[String]) -> String {
        let scope = self.scope.iter().flat_map(|scope| [b"scope", scope.as_bytes()]);
        let owner = owner.map(|path| path.as_os_str().as_bytes()).unwrap_or_default();
        let key = scope.chain([kind.as_bytes(), owner, name.as_bytes()]);
        let key: Vec<_> = key.chain(words.iter().map(String::as_bytes)).collect();
        // Each user gets a separate home, since one could not write another's files.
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

    /// The directory that holds `home` and `about.json`.
    pub(crate) fn dir(&self) -> PathBuf {
        self.data_dir.join(HOMES).join(&self.id)
    }

    /// The directory that the server sees.
    pub fn path(&self) -> PathBuf {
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
    fn of(line: &Line<'_>) -> (String, Self) {
        let (label, code) = match (line.sharing, Self::of_line(line)) {
            (Sharing::Named(name), _) => (name.to_owned(), vec!["named".into(), name.into()]),
            (Sharing::Untrusted, (label, Self::Line { code, .. })) => {
                (label, [vec!["untrusted".into()], code].concat())
            }
            (_, of_server) => return of_server,
        };
        let (name, old_label) = (String::new(), label.clone());
        (label, Self::Line { name, code, is_uncertain: false, old_label, old: Vec::new() })
    }

    fn of_line(line: &Line<'_>) -> (String, Self) {
        let Line { server, image, workspace, given, ref executables, .. } = *line;
        let last = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        let name = if server.name_is_prefix_only { String::new() } else { server.name.clone() };
        // The configured directory. `uv run --directory` may change it, but that is in the words.
        let cwd = if server.cwd.is_some() { line.cwd } else { workspace };
        let directories = Directories { cwd: cwd.or(given), workspace };
        let variables = code::of_variables(line.env, workspace);
        if let Some((kind, package, command)) = line.package {
            let program = command.map_or_else(|| last(package), str::to_owned);
            let mut code = vec![kind.to_owned(), package.to_owned()];
            let whole = code::of(&program, &server.args, directories, executables);
            let is_uncertain = whole.is_uncertain || !variables.is_empty();
            code.extend(variables.into_iter().chain(whole.words));
            let (label, old) = (package.to_owned(), vec![(kind, vec![package.to_owned()])]);
            return (label.clone(), Self::Line { name, code, is_uncertain, old_label: label, old });
        }
        let code_of =
            |count| code::of(&server.command, &server.args[..count], directories, executables);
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
