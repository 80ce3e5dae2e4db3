//! Starting a rewritten entry as its client would, and suggesting a grant when it fails.

use std::path::{Path, PathBuf};

use mecha_config::{Loader, McpServerConfig, Outline, RawEntry};
use mecha_env::{HostEnv, Redactor, inert};
use mecha_rules::shell_word;
use mecha_state::untrusted;

use crate::Config;
use crate::grants::{EntryValues, PathContext, ProposedGrants, Word, affects_downloads};
use crate::proposal::flag;

/// A placeholder for what only the client knows, such as the answer to a prompt.
const UNKNOWN: &str = "unknown-to-mecha";

const RESTRICTED: &str = "a project's entry is tried without its network and your variables, \
    until you name its file or approve it on a terminal";

const NO_OVERLAY: &str = "a trial never changes your files, and where it can have no overlay they \
    are read-only; if that is why it failed, write its entry by hand with the grants above";

/// How a server says that a file system is read-only.
const READ_ONLY: [&str; 2] = ["EROFS", "Read-only file system"];

/// The TARGET of a `mecha-run tools` that tries one entry. It has no `Debug`: it holds secrets.
#[derive(Clone)]
#[non_exhaustive]
pub struct Trial {
    /// The flags, then `--` and the server's command line, with the client's variables expanded.
    pub args: Vec<String>,
    /// Variables to set over the user's own, in this order.
    pub env: Vec<(String, String)>,
    /// The working directory.
    pub cwd: PathBuf,
    /// Grants that it was tried without, or that the entry does not get.
    withheld: Vec<String>,
    /// The names of the user's variables that it is not given.
    unpassed: Vec<String>,
    /// The real paths that the entry could write to.
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) is_restricted: bool,
    pub(crate) context: PathContext,
    redactor: Redactor,
}

impl Trial {
    pub(crate) fn new(
        identity: &[Vec<String>],
        values: &EntryValues,
        grants: &ProposedGrants,
        context: &PathContext,
    ) -> Self {
        let mut trial = Self::start(identity, grants, context);
        trial.args.extend(grants.list.iter().flat_map(|grant| grant.args(value)));
        let is_set =
            |(_, word): &&(String, Word)| word.value.is_some() || !values.env_files.is_empty();
        let variables = values.passed.iter().filter(is_set).chain(&values.env);
        let variables =
            variables.filter(|(name, word)| word.value.is_some() || !affects_downloads(name));
        trial.env = variables.map(|(name, word)| (name.clone(), value(word))).collect();
        // A translated line's `${NAME}` is filled in from those variables.
        let word = |word: &Word| match grants.is_translated && word.value.is_none() {
            true => word.written.clone(),
            false => value(word),
        };
        trial.finish([&values.command].into_iter().chain(&values.args).map(word))
    }

    /// For an entry that the user has not approved: it has no network, and only `HOME` is expanded.
    pub(crate) fn restricted(
        config: &Config,
        entry: &RawEntry,
        identity: &[Vec<String>],
        values: &EntryValues,
        grants: &ProposedGrants,
        context: &PathContext,
    ) -> Self {
        let home = context.home.iter().map(|home| ("HOME", home.to_string_lossy()));
        let loader = Loader::new(home).dialect(config.dialect()).working_directory(&config.here);
        let entries = Outline::of(&loader, &config.snapshot)
            .map(|outline| outline.entries)
            .unwrap_or_default();
        let bare = entries.iter().find(|other| other.key_path == entry.key_path);
        let expand = |word: &Word| {
            // Some clients put a file's content in place of `{file:PATH}`.
            let bare = bare.filter(|_| !word.written.contains("{file:"));
            bare.and_then(|bare| bare.expand(&word.written).ok())
                .unwrap_or_else(|| UNKNOWN.to_owned())
        };

        let mut trial = Self { is_restricted: true, ..Self::start(identity, grants, context) };
        trial.args.extend(grants.has("--no-workspace").then(|| "--no-workspace".to_owned()));
        let is_mount = |flag| grants.is_translated && flag == "--workspace";
        let paths = grants
            .list
            .iter()
            .filter(|it| ["--ro", "--rw"].contains(&it.flag) || is_mount(it.flag));
        trial.args.extend(paths.flat_map(|grant| grant.args(value)));
        let set = values.env.iter().map(|(name, word)| (name.clone(), expand(word)));
        let passed = values.passed.iter().map(|(name, _)| (name.clone(), UNKNOWN.to_owned()));
        trial.env = passed.chain(set).filter(|(name, _)| !affects_downloads(name)).collect();
        trial.args.extend(trial.env.iter().flat_map(|(name, _)| flag("--env", name)));
        trial.finish([&values.command].into_iter().chain(&values.args).map(expand))
    }

    /// A trial leaves nothing in the server's own home, or in any file of the user's.
    fn start(identity: &[Vec<String>], grants: &ProposedGrants, context: &PathContext) -> Self {
        let throwaway = ["--ephemeral", "--discard-writes"].map(str::to_owned);
        let granted = grants.list.iter().filter(|it| ["--rw", "--workspace"].contains(&it.flag));
        let granted = granted.flat_map(|grant| &grant.word).map(|it| context.start.join(value(it)));
        let has_workspace = !grants.has("--no-workspace") && !context.contains_home(&context.start);
        let writable = granted.chain(has_workspace.then(|| context.start.clone()));
        Self {
            args: [identity.concat(), throwaway.to_vec()].concat(),
            writable: writable.filter_map(|path| path.canonicalize().ok()).collect(),
            env: Vec::new(),
            cwd: context.start.clone(),
            withheld: grants.withheld.clone(),
            unpassed: Vec::new(),
            is_restricted: false,
            context: context.clone(),
            redactor: Redactor::default(),
        }
    }

    fn finish(mut self, words: impl Iterator<Item = String>) -> Self {
        self.args.push("--".to_owned());
        self.args.extend(words);
        self
    }

    /// The same trial, with more flags.
    #[must_use]
    pub fn with(&self, flags: &[String]) -> Self {
        Self { args: [flags, &self.args].concat(), ..self.clone() }
    }

    /// A server may have inherited a variable from its client, and name it when it is missing.
    pub(crate) fn note_unpassed(&mut self, grants: &ProposedGrants, host: &HostEnv) {
        let is_passed = |name: &str| {
            grants.list.iter().flat_map(|grant| &grant.word).any(|word| word.written == name)
        };
        let names =
            host.iter().map(|(name, _)| name).filter(|name| name.len() > 1 && name.contains('_'));
        let names = names.filter(|name| !is_passed(name) && !affects_downloads(name));
        self.unpassed = names.map(str::to_owned).collect();
    }

    /// `mecha-run` redacts the variables that it passes, and cannot know those in the arguments.
    pub(crate) fn redact_host_values(
        &mut self,
        entry: &RawEntry,
        server: Option<&McpServerConfig>,
        host: &HostEnv,
    ) {
        let from_files =
            server.into_iter().flat_map(|server| &server.host_files).flat_map(|file| &file.values);
        let from_host = entry.host_variables.iter().filter_map(|name| host.text(name));
        let values = from_host.chain(from_files.map(String::as_str));
        for value in values.filter(|value| !Path::new(value).exists()) {
            self.redactor.add(value);
        }
    }

    /// Why it failed, from what `mecha-run` wrote to standard error and the hosts that it refused,
    /// and the grants that are likely to help.
    pub(crate) fn explain(&self, stderr: &str, refused: &[String]) -> (String, Vec<String>) {
        let error = stderr.find("error: ").map_or(stderr, |at| &stderr[at + "error: ".len()..]);
        let lines = error.lines().filter(|line| !line.trim().is_empty());
        let mut lines: Vec<String> = lines.map(|line| self.redactor.quote(line, 400)).collect();
        lines.dedup();
        // A trace has its cause at one end or the other.
        if lines.len() > 12 {
            lines.splice(6..lines.len() - 6, ["...".to_owned()]);
        }
        let mut likely: Vec<String> =
            refused.iter().map(|host| format!("--allow-host {host}")).collect();
        likely.extend(self.withheld.iter().cloned());
        let errors = stderr.lines().filter(|line| !self.is_refused_write(line));
        // An error about a refused name has its placeholder address, and only the event has the name.
        let is_known = |grant: &String| grant.starts_with("--allow-host") && !refused.is_empty();
        likely
            .extend(errors.filter_map(|line| self.suggest_grant(line)).filter(|it| !is_known(it)));
        let words = error.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let missed = words.filter(|word| self.unpassed.iter().any(|name| name == word));
        likely.extend(missed.map(|name| format!("--env {name}")));
        let dotenv = self.dotenv_files().into_iter().filter(|_| likely.is_empty());
        let dotenv = dotenv.map(|file| format!("--ro {}", shell_word(&file.to_string_lossy())));
        likely.extend(dotenv.collect::<Vec<_>>());
        likely.sort();
        likely.dedup();
        if !likely.is_empty() {
            lines.push(self.redactor.quote(format!("likely grant: {}", likely.join(", ")), 400));
        }
        if stderr.lines().any(|line| self.is_refused_write(line)) {
            lines.push(NO_OVERLAY.to_owned());
        }
        if !self.context.is_fixed {
            lines.push(format!(
                "it was tried in {}; if it needs a project, run `protect` in one",
                self.cwd.display()
            ));
        }
        lines.extend(self.is_restricted.then(|| RESTRICTED.to_owned()));
        // These are pasted into a shell, so one that would lose a part, and perhaps a quote, is left out.
        likely.retain(|flag| self.redactor.quote(flag, 400) == *flag);
        (inert(&lines.join("\n")), likely)
    }

    /// The hidden `.env` that a failure points to, by naming such a file or one of its variables.
    pub(crate) fn missed_dotenv(&self, stderr: &str) -> Option<PathBuf> {
        let words = Vec::from_iter(stderr.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        self.dotenv_files().into_iter().find(|file| {
            let text = untrusted::text(file).unwrap_or_default();
            let names =
                text.lines().filter_map(|line| line.split_once('=')?.0.split_whitespace().last());
            stderr.contains(" .env")
                || names.into_iter().any(|name| name.len() > 2 && words.contains(&name))
        })
    }

    /// Those where it starts, and in or just above what its line names, as beside `dist/index.js`.
    fn dotenv_files(&self) -> Vec<PathBuf> {
        let named = self.args.iter().skip_while(|word| *word != "--").map(|it| self.cwd.join(it));
        let named = Vec::from_iter(named.filter_map(|path| path.canonicalize().ok()));
        let near = named.iter().flat_map(|path| path.ancestors().take(3));
        let directories = near.chain([&*self.cwd]).filter(|it| !self.context.contains_home(it));
        let directories = directories.filter(|it| !self.context.is_outside_project(it));
        let files = directories.map(|directory| directory.join(".env"));
        let is_granted = |file: &PathBuf| self.args.iter().any(|it| self.cwd.join(it) == *file);
        let mut files = Vec::from_iter(files.filter(|file| file.is_file() && !is_granted(file)));
        files.dedup();
        files
    }

    /// Whether a line reports a read-only path that the entry could write to.
    fn is_refused_write(&self, line: &str) -> bool {
        let path = words(line).find(|word| word.starts_with('/')).map_or(&*self.cwd, Path::new);
        READ_ONLY.iter().any(|sign| line.contains(sign))
            && self.writable.iter().any(|writable| path.starts_with(writable))
    }

    /// The grant that a line of a server's error output points to.
    fn suggest_grant(&self, line: &str) -> Option<String> {
        let has = |signs: &[&str]| signs.iter().any(|sign| line.contains(sign));
        let mut words = words(line);
        if has(&[
            "EAI_AGAIN",
            "ENOTFOUND",
            "ENETUNREACH",
            "ECONNREFUSED",
            "name resolution",
            "Network is unreachable",
            "Connection refused",
        ]) {
            let is_address = |word: &&str| {
                word.contains(['.', ':'])
                    && mecha_config::parse_host(word).is_ok()
                    && !word.starts_with("socket.")
            };
            let named = words.next_back().filter(is_address);
            return Some(format!("--allow-host {}", named.unwrap_or("HOST")));
        }
        let writes = has(&READ_ONLY);
        if !writes
            && !has(&[
                "ENOENT",
                "EACCES",
                "No such file",
                "Permission denied",
                "Cannot find",
                "does not exist",
            ])
        {
            return None;
        }
        let path = Path::new(words.find(|word| word.starts_with('/'))?.trim_end_matches(':'));
        let path = match (path.strip_prefix("/mecha/home"), &self.context.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.to_owned(),
        };
        let path = if writes && !path.exists() { path.parent()? } else { &path };
        let flag = if writes { "--rw" } else { "--ro" };
        // A project's server chooses its own last words.
        let real = path.canonicalize().ok()?;
        let is_refused = self.context.is_outside_project(&real)
            && self.context.refusal_reason(&real, writes).is_some();
        (!is_refused).then(|| format!("{flag} {}", shell_word(&path.to_string_lossy())))
    }
}

fn words(line: &str) -> impl DoubleEndedIterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || "'\",()".contains(c))
}

fn value(word: &Word) -> String {
    word.value.clone().unwrap_or_else(|| UNKNOWN.to_owned())
}
