//! Paths that an entry names, and those that are never granted automatically.

use std::path::{Component, Path, PathBuf};

use super::{Candidate, EntryValues, Grant, Need, ProposedGrants, Word, affects_downloads};

/// Every server has these, or its own in their place.
const SYSTEM: [&str; 9] =
    ["/bin", "/dev", "/lib", "/lib64", "/mecha", "/proc", "/sbin", "/sys", "/usr"];
/// Directories that other users or programs share.
const SHARED: [&str; 9] =
    ["/etc", "/home", "/run", "/tmp", "/var", "/var/run", "/var/tmp", "/Users/Shared", "/Volumes"];
/// In the home: keys and logins, and what runs at the next login.
const SENSITIVE: &[&str] = &[
    ".aws",
    ".azure",
    ".config/autostart",
    ".config/chromium",
    ".config/gcloud",
    ".config/gh",
    ".config/google-chrome",
    ".config/systemd",
    ".docker",
    ".gnupg",
    ".kube",
    ".local/bin",
    ".local/share/keyrings",
    ".mozilla",
    ".netrc",
    ".password-store",
    ".ssh",
    #[cfg(target_os = "macos")]
    "Library/Application Support/Google/Chrome",
    #[cfg(target_os = "macos")]
    "Library/Keychains",
    #[cfg(target_os = "macos")]
    "Library/LaunchAgents",
];
/// A file of these kinds is written, and needs a journal or a new copy beside it.
const DATA: [&str; 5] = ["db", "duckdb", "jsonl", "sqlite", "sqlite3"];
/// With one of these in its name, a setting says where the server's work is.
const PLACES: [&str; 6] = ["dir", "folder", "path", "root", "vault", "workspace"];
/// Variables that name an installation, whose code also runs outside the sandbox.
const RUNTIMES: [&str; 5] = ["CONDA_PREFIX", "DOTNET_ROOT", "GOROOT", "JAVA_HOME", "VIRTUAL_ENV"];

/// The directories that an entry's paths are checked against. All are real paths.
#[derive(Clone)]
pub(crate) struct PathContext {
    pub(crate) home: Option<PathBuf>,
    pub(crate) launcher: PathBuf,
    /// Where the client would start the server now.
    pub(crate) start: PathBuf,
    /// It always starts there, so that a relative path has one meaning.
    pub(crate) is_fixed: bool,
    /// The project that brought the config file.
    pub(crate) project: Option<PathBuf>,
    /// The plugin that brought it. Its hooks run unconfined, so no part of it is writable.
    pub(crate) plugin: Option<PathBuf>,
}

impl PathContext {
    pub(crate) fn contains_home(&self, path: &Path) -> bool {
        path.parent().is_none() || self.home.as_ref().is_some_and(|home| home.starts_with(path))
    }

    /// Why a real path is not granted automatically.
    pub(crate) fn refusal_reason(&self, path: &Path, writable: bool) -> Option<&'static str> {
        let in_home = self.home.as_ref().and_then(|home| path.strip_prefix(home).ok());
        let overlaps = |other: &Path| path.starts_with(other) || other.starts_with(path);
        // People keep these elsewhere, and link to them.
        let mut sensitive =
            self.home.iter().flat_map(|home| SENSITIVE.iter().map(|it| home.join(it)));
        let is_sensitive =
            sensitive.any(|it| overlaps(&it) || it.canonicalize().is_ok_and(|it| overlaps(&it)));
        let in_project = self.project.as_ref().and_then(|project| path.strip_prefix(project).ok());
        let is_hidden = |below: &Path| below.as_os_str().as_encoded_bytes().starts_with(b".");
        if self.contains_home(path) {
            Some("it holds your whole home")
        } else if is_sensitive {
            Some("it holds keys, or programs that you run")
        } else if SHARED.iter().any(|shared| usual_name(path) == Path::new(shared))
            || (path.starts_with("/run") && !path.starts_with("/run/media"))
        {
            Some("other programs share it")
        } else if path.exists() && !path.is_dir() && !path.is_file() {
            Some("it is a socket or a device")
        } else if self.is_outside_project(path) && in_home.is_some_and(is_hidden) {
            Some("a project asks for your own settings")
        } else if self.is_outside_project(path) && is_dotenv(path) {
            Some("a project asks for secrets that are not its own")
        } else if writable
            && in_project.is_some_and(|below| below.iter().any(|name| is_hidden(name.as_ref())))
        {
            Some("a project keeps its hooks and its tools' settings in such a place")
        } else if writable && self.launcher.starts_with(path) && !self.start.starts_with(path) {
            Some("mecha-run itself is in it")
        } else {
            None
        }
    }

    /// Whether the workspace holds this path at every start.
    fn is_workspace_of(&self, path: &Path) -> bool {
        self.is_fixed
            && path.starts_with(&self.start)
            && self.refusal_reason(&self.start, true).is_none()
    }

    fn is_in_plugin(&self, path: &Path) -> bool {
        self.plugin.as_ref().is_some_and(|root| path.starts_with(root))
    }

    pub(crate) fn is_outside_project(&self, path: &Path) -> bool {
        self.project.as_ref().is_some_and(|project| !path.starts_with(project))
    }

    /// What to add where a project's config is granted this path.
    pub(crate) fn outside_warning(&self, path: &Path) -> &'static str {
        if self.is_outside_project(path) { ", OUTSIDE the project" } else { "" }
    }

    /// What the user must know of a grant of `named`, which resolves to `real`.
    pub(crate) fn warning(&self, named: Option<&str>, real: &Path) -> String {
        let outside = self.outside_warning(real);
        match named.is_some_and(|named| real == Path::new(named)) {
            true => outside.to_owned(),
            false => format!(", which leads to {}{outside}", real.display()),
        }
    }

    pub(crate) fn absolute(&self, text: &str) -> PathBuf {
        match (Path::new(text).strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.start.join(text),
        }
    }
}

pub(super) fn propose(
    grants: &mut ProposedGrants,
    values: &EntryValues,
    candidates: &[Candidate],
    context: &PathContext,
) -> Result<(), String> {
    let known = grants.known;
    let is_relative = |text: &str| !text.starts_with(['/', '~']);
    let mut needs_workspace = known.is_none_or(|known| known.workspace)
        || values.command.value.as_ref().is_some_and(|it| it.contains('/') && is_relative(it));
    let mut directories = Directories::default();
    for candidate in candidates {
        let Some(value) = candidate.word.value.as_deref() else {
            if candidate.is_argument {
                let source = &candidate.source;
                grants.notes.push(format!(
                    "only the client knows {source}; a path or a URL there needs a grant"
                ));
            }
            continue;
        };
        let path = context.absolute(value);
        let real = path.canonicalize().ok().filter(|real| real.is_file() && is_dotenv(real));
        if is_relative(value) && real.is_some_and(|it| context.refusal_reason(&it, false).is_none())
        {
            needs_workspace = true;
            grants.add(
                "--ro",
                Some(candidate.word.clone()),
                format!("named by {}", candidate.source),
            );
            continue;
        }
        let first = Path::new(value).components().next();
        if is_relative(value) && !matches!(first, Some(Component::CurDir | Component::ParentDir)) {
            needs_workspace |= value.contains('/') && path.exists();
            continue;
        }
        needs_workspace |= is_relative(value);
        let defaults_to_here = value == "." && candidate.word.written != value;
        if !is_relative(value) || context.is_fixed || defaults_to_here {
            grant(grants, &mut directories, candidate, &path, context)?;
        } else {
            directories.has_one |= path.is_dir();
        }
    }
    for file in values.env_files.iter().filter_map(|file| file.canonicalize().ok()) {
        let is_granted = |grant: &Grant| {
            let value = grant.word.as_ref().and_then(|word| word.value.as_deref());
            let real = value.and_then(|value| context.absolute(value).canonicalize().ok());
            real.is_some_and(|real| file.starts_with(real))
        };
        if (needs_workspace && file.starts_with(&context.start))
            || grants.list.iter().any(is_granted)
        {
            let reason = "its variables reach mecha-run, so the server may not change it";
            grants.add("--ro", Some(Word::literal(file.to_string_lossy())), reason);
        }
    }
    if let Some(root) = &context.plugin {
        match context.refusal_reason(root, false) {
            Some(why) => grants.require("--ro", &root.to_string_lossy(), why),
            None => grants.add("--ro", Some(Word::literal(root.to_string_lossy())), "its plugin"),
        }
    }
    match (known, context.refusal_reason(&context.start, true)) {
        (_, None) if context.is_fixed && context.is_in_plugin(&context.start) => {
            let start = Word::literal(context.start.to_string_lossy());
            grants.add("--workspace", Some(start), "it starts in its plugin");
            grants.add("--read-only", None, "a plugin's hooks run unconfined");
        }
        _ if grants.has("--workspace") => {}
        (Some(known), _) if !needs_workspace => grants.add("--no-workspace", None, known.source()),
        (_, Some(why)) if context.is_fixed && !context.contains_home(&context.start) => {
            grants.add("--no-workspace", None, "its working directory is not granted");
            directories.lost.push(grants.withhold(
                "--workspace",
                &context.start.to_string_lossy(),
                why,
            ));
        }
        _ => {}
    }
    if !directories.has_one {
        grants.needs.append(&mut directories.lost);
    }
    Ok(())
}

/// Of the directories that an entry works on, it plainly needs one.
#[derive(Default)]
struct Directories {
    has_one: bool,
    lost: Vec<Need>,
}

/// On macOS, `/etc`, `/tmp` and `/var` are links into `/private`.
fn usual_name(real: &Path) -> PathBuf {
    Path::new("/").join(real.strip_prefix("/private").unwrap_or(real))
}

/// Whether a server's own `/tmp` or home does as well as the real one that this setting names.
fn has_its_own(real: &Path, name: &str, context: &PathContext) -> bool {
    let is_place = PLACES.iter().any(|place| name.to_ascii_lowercase().contains(place));
    usual_name(real) == Path::new("/tmp") || (context.home.as_deref() == Some(real) && !is_place)
}

/// The sandbox hides such a file in a granted directory, unless a flag names it.
fn is_dotenv(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"))
}

fn grant(
    grants: &mut ProposedGrants,
    directories: &mut Directories,
    candidate: &Candidate,
    path: &Path,
    context: &PathContext,
) -> Result<(), String> {
    let (Candidate { word, name, source, is_argument }, known) = (candidate, grants.known);
    let is_data = !path.is_dir()
        && (known.is_some_and(|known| known.writes.contains(name))
            || path.extension().is_some_and(|kind| DATA.iter().any(|data| kind == *data)));
    let named = if is_data { path.parent().unwrap_or(path) } else { path };
    let Ok(real) = named.canonicalize() else { return Ok(()) };
    if SYSTEM.iter().any(|system| real.starts_with(system)) || context.is_in_plugin(&real) {
        return Ok(());
    }
    let is_for_a_runtime = affects_downloads(name) || RUNTIMES.contains(&name.as_str());
    let is_in_etc = usual_name(&real).starts_with("/etc");
    let writable = is_data || (real.is_dir() && !is_in_etc && !is_for_a_runtime);
    let flag = if writable { "--rw" } else { "--ro" };
    let value = word.value.as_deref().unwrap_or_default();
    let keeps_workspace = value.starts_with('.') || known.is_none_or(|known| known.workspace);
    // It then needs no grant of its own, which would lift the workspace's protections.
    let is_covered = keeps_workspace && context.is_workspace_of(&real) && !is_dotenv(&real);
    if let Some(why) = context.refusal_reason(&real, writable && !is_covered) {
        if is_data {
            return Err(format!(
                "it writes the file in {source}, and so needs all of {}, but {why}\n help: move that file into a directory of its own",
                real.display()
            ));
        }
        let need = grants.withhold(flag, &real.to_string_lossy(), why);
        if real.is_dir() && *is_argument && !name.starts_with("--") {
            directories.lost.push(need);
        } else if !is_for_a_runtime && !has_its_own(&real, name, context) {
            grants.needs.push(need);
        }
        return Ok(());
    }
    directories.has_one |= real.is_dir();
    let has_variable = value != word.written;
    // The client's variables stay in the grant, so that it moves with the argument.
    let kept = if is_data { directory_of(word) } else { Some(word.clone()) };
    let word = kept
        .filter(|_| value.starts_with('/') || (has_variable && !value.starts_with('~')))
        .unwrap_or_else(|| Word::literal(real.to_string_lossy()));
    let warning = context.warning(word.value.as_deref(), &real);
    let (word, reason) = (Some(word), format!("named by {source}"));
    if real == context.start && has_variable && writable && !grants.has("--workspace") {
        // Unlike `--rw`, this is refused if the variable ever expands to the home.
        grants.push(Grant { flag: "--workspace", word, reason, warning });
    } else if !is_covered {
        grants.push(Grant { flag, word, reason, warning });
    }
    Ok(())
}

/// A word without its file name, if that name is no part of a variable.
fn directory_of(word: &Word) -> Option<Word> {
    let (written, name) = word.written.rsplit_once('/')?;
    let (value, same) = word.value.as_ref()?.rsplit_once('/')?;
    (name == same).then(|| Word { written: written.to_owned(), value: Some(value.to_owned()) })
}
