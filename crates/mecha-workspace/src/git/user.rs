//! The user's git name, email and global ignores, which carry over. Nothing else of theirs does.

use std::path::{Path, PathBuf};

use mecha_env::HostEnv;
use mecha_git::{Conditions, MAX_DEPTH, MAX_FILES, Setting, quote};
use mecha_state::untrusted::{self, Follow};
use mecha_state::walk::Walk;

use super::Repository;
use crate::{Caller, Look};

/// The keys that say who made a commit.
const IDENTITY: [(&str, &str); 6] = [
    ("user", "name"),
    ("user", "email"),
    ("author", "name"),
    ("author", "email"),
    ("committer", "name"),
    ("committer", "email"),
];

/// What a server's git is told of the user.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// The value of each key in [`IDENTITY`].
    values: [Option<String>; IDENTITY.len()],
    /// The content of the global ignore file.
    pub ignores: Vec<u8>,
}

impl Identity {
    /// A config file with this identity, whose ignores are at `ignore_file`.
    ///
    /// Inside, a directory of another user's belongs to nobody, so each of `granted` is named safe.
    pub fn config<'a>(&self, ignore_file: &str, granted: impl Iterator<Item = &'a Path>) -> String {
        let line = |name: &str, value: &str| format!("\t{name} = {}\n", quote(value));
        let user = IDENTITY.iter().zip(&self.values).filter_map(|((section, name), value)| {
            Some(format!("[{section}]\n{}", line(name, value.as_ref()?)))
        });
        let user: String = user.collect();
        let safe = granted.flat_map(|dir| [dir.to_owned(), dir.join("*")]);
        let safe: String = safe.map(|dir| line("directory", &dir.to_string_lossy())).collect();
        format!("{user}[core]\n{}[safe]\n{safe}", line("excludesFile", ignore_file))
    }
}

/// The system's and the user's git config, as it applies to one repository.
#[derive(Clone, Debug, Default)]
pub struct UserConfig {
    /// What a server's git is told.
    pub identity: Identity,
    /// The settings that can name something for git to run, in any repository.
    pub commands: Vec<Setting>,
    /// Every file that was read or named, whether or not it exists.
    pub files: Vec<PathBuf>,
    /// What to tell the user.
    pub notes: Vec<String>,
}

/// A setting, and how git comes to read it.
struct Entry {
    setting: Setting,
    /// The condition of each `includeIf` on the way, with the real path of its file.
    conditions: Vec<(Vec<u8>, PathBuf)>,
    /// Whether a server could have written it.
    is_planted: bool,
}

struct Reader<'a> {
    config: UserConfig,
    home: Option<&'a Path>,
    look: &'a Look<'a>,
    entries: Vec<Entry>,
}

impl UserConfig {
    /// Conditional includes are judged for `repository`.
    pub fn read(
        env: &HostEnv,
        caller: &Caller,
        repository: Option<&Repository>,
        look: &Look<'_>,
    ) -> Self {
        let home = caller.home.as_deref();
        let mut reader = Reader { config: Self::default(), home, look, entries: Vec::new() };
        for file in top_files(env, caller) {
            reader.load(&file, &[], &[], false);
        }
        let mut entries = std::mem::take(&mut reader.entries);
        // Another repository in the workspace, or another branch, may meet any condition.
        let settings = entries.iter().map(|entry| &entry.setting);
        reader.config.commands = settings.filter(|s| mecha_git::names_code(s)).cloned().collect();
        keep_those_that_apply(&mut entries, repository, env, &reader);

        let mut ignores = None;
        for Entry { setting, is_planted, .. } in entries {
            if setting.is("core", "excludesfile") {
                let file = setting.path(home);
                ignores = (!setting.is_optional() || file.exists()).then_some((file, is_planted));
            } else if let Some(at) = IDENTITY.iter().position(|key| setting.is(key.0, key.1)) {
                reader.config.identity.values[at] = Some(setting.text().into());
            }
        }
        let ignores = ignores.or_else(|| Some((in_config_home(caller, "ignore")?, false)));
        let ignores = ignores.and_then(|(file, is_planted)| reader.content(&file, is_planted));
        reader.config.identity.ignores = ignores.map(|(content, ..)| content).unwrap_or_default();
        reader.config
    }
}

fn in_config_home(caller: &Caller, name: &str) -> Option<PathBuf> {
    caller.dirs.config_home.as_ref().map(|dir| dir.join("git").join(name))
}

/// The files that git starts from, in its order.
fn top_files(env: &HostEnv, caller: &Caller) -> impl Iterator<Item = PathBuf> {
    let named = |name| env.get(name).map(PathBuf::from);
    let no_system = env.text("GIT_CONFIG_NOSYSTEM").is_some_and(|value| {
        !["0", "false", "no", "off"].iter().any(|no| value.eq_ignore_ascii_case(no))
    });
    let system = named("GIT_CONFIG_SYSTEM").or(Some("/etc/gitconfig".into()));
    let global = match named("GIT_CONFIG_GLOBAL") {
        Some(global) => [None, Some(global)],
        None => [
            in_config_home(caller, "config"),
            caller.home.as_ref().map(|home| home.join(".gitconfig")),
        ],
    };
    [system.filter(|_| !no_system)].into_iter().chain(global).flatten()
}

/// Drops the entries whose conditions do not hold in the workspace's repository, or, if it has
/// none, in the first one that is granted.
fn keep_those_that_apply(
    entries: &mut Vec<Entry>,
    repository: Option<&Repository>,
    env: &HostEnv,
    Reader { home, look, .. }: &Reader<'_>,
) {
    let has_conditions = entries.iter().any(|entry| !entry.conditions.is_empty());
    let mut granted = look.paths.granted().filter(|granted| has_conditions && granted.is_dir);
    let Some((work, repository)) = granted.find_map(|dir| {
        let found = repository.cloned().or_else(|| Repository::at(&dir.path, look));
        Some((&dir.path, found?))
    }) else {
        return entries.retain(|entry| entry.conditions.is_empty());
    };
    let (layout, linked_as) = (repository.layout(work), linked_as(work, env, look));
    let conditions =
        Conditions { repository: &layout, linked_as: &linked_as, home: *home, remote_urls: &[] };
    let applies = |entry: &Entry, conditions: &Conditions<'_>| {
        entry.conditions.iter().all(|(condition, file)| conditions.hold(condition, file))
    };
    // Git forbids a remote URL in a file that is included on the condition of one.
    let own = repository.settings(look);
    let inherited = entries.iter().filter(|entry| applies(entry, &conditions));
    let settings = inherited.map(|entry| &entry.setting).chain(&own);
    let urls = settings.filter(|s| s.is_any("remote", "url")).filter_map(|s| s.value.clone());
    let remote_urls = &urls.collect::<Vec<_>>();
    entries.retain(|entry| applies(entry, &Conditions { remote_urls, ..conditions }));
}

/// The paths through links by which the user named `work`: in their shell, or in a flag.
fn linked_as(work: &Path, env: &HostEnv, look: &Look<'_>) -> Vec<PathBuf> {
    let shell = env.get("PWD").into_iter().flat_map(|dir| Path::new(dir).ancestors());
    let flags = look.paths.links.iter().map(|link| link.path.as_path());
    let spelling = |start: &Path| {
        let real = Walk::of(start).ok().filter(|walk| !walk.links.is_empty())?.real;
        Some(start.join(work.strip_prefix(real).ok()?))
    };
    shell.chain(flags).filter_map(spelling).collect()
}

impl Reader<'_> {
    /// Adds a file's settings, and those of all that it includes, whatever the condition. `parents`
    /// are the real paths of the files that include it.
    fn load(
        &mut self,
        file: &Path,
        parents: &[PathBuf],
        conditions: &[(Vec<u8>, PathBuf)],
        is_planted: bool,
    ) {
        let Some((content, real, is_planted)) = self.content(file, is_planted) else { return };
        if parents.len() > MAX_DEPTH || parents.contains(&real) {
            return;
        }
        let parents = [parents, std::slice::from_ref(&real)].concat();
        for setting in mecha_git::parse(&content) {
            let mut conditions = conditions.to_vec();
            if setting.is_include() {
                let included = file.parent().unwrap_or(file).join(setting.path(self.home));
                conditions.extend(setting.subsection.map(|condition| (condition, real.clone())));
                self.load(&included, &parents, &conditions, is_planted);
            } else {
                self.entries.push(Entry { setting, conditions, is_planted });
            }
        }
    }

    /// A file's content, its real path, and whether a server could have written it. Where one could
    /// have chosen the file, as when the workspace holds the user's dotfiles, it gets only what it
    /// can see anyway.
    fn content(&mut self, file: &Path, is_planted: bool) -> Option<(Vec<u8>, PathBuf, bool)> {
        if !file.is_absolute() || self.config.files.len() == MAX_FILES {
            return None;
        }
        self.config.files.push(file.to_owned());
        let (walk, paths) = (self.look.walk(file)?, self.look.paths);
        let is_planted = is_planted || paths.tainted.planted_link(&walk).is_some();
        if is_planted && !paths.shows(&walk.real) {
            let file = file.display();
            self.config.notes.push(format!("git does not get {file}: a server could have chosen that file; to allow it, grant it with --ro"));
            return None;
        }
        let content = untrusted::read(&walk.real, Follow::None, untrusted::MAX_BYTES).ok()?;
        let is_planted = is_planted || paths.tainted.contains(&walk.real);
        Some((content, walk.real, is_planted))
    }
}
