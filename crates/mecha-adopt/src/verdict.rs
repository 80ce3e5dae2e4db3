//! Whether a rewritten entry will work, from its grants and its trial, and what it lacks.

use mecha_env::inert_line;
use serde_json::Value;

use crate::grants::Need;
use crate::{Proposal, Trial};

/// The end of a parameter's name, in lower case, by which a tool takes a local file.
const PATH_PARAMETERS: [&str; 7] =
    ["dir", "directory", "file", "filename", "path", "paths", "root"];

/// What came of a [`Trial`].
#[derive(Default)]
pub struct Observed {
    /// What `mecha-run` wrote to standard error, if it failed.
    pub failure: Option<String>,
    /// What it listed. A dry run starts nothing, and has none.
    pub tools: Option<Vec<Value>>,
    /// The hosts that it reached, as `--allow-host` takes them.
    pub allowed: Vec<String>,
    /// Those that it was refused.
    pub refused: Vec<String>,
}

/// How much reason there is to think that a server works confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VerdictKind {
    /// It starts, and has what the catalogue says that it needs.
    Known,
    /// It starts, and no more is known.
    OnlyStarted,
    /// It lacks something that it plainly needs.
    NeedsGrant,
    /// It does not start.
    Fails,
}

/// What `protect` says of one entry.
#[non_exhaustive]
pub struct Verdict {
    /// The verdict itself.
    pub kind: VerdictKind,
    /// Whether it starts confined, so that its entry may be rewritten.
    pub starts: bool,
    /// What the verdict rests on, in one line.
    pub summary: String,
    /// What its trial showed.
    pub details: String,
    /// The flags that it needs, or that are likely to help, quoted for a shell.
    pub fix: Vec<String>,
}

impl Proposal {
    /// The verdict, after one of its trials.
    pub fn verdict(&self, trial: &Trial, seen: &Observed) -> Verdict {
        let mut needs = self.grants.needs.clone();
        let dotenv = seen.failure.as_ref().and_then(|stderr| trial.missed_dotenv(stderr));
        let why = "it does not start without that file, which may hold secrets";
        needs.extend(dotenv.map(|file| Need::new("--ro", &file.to_string_lossy(), why)));
        if needs.is_empty() && self.lacks_files(trial, seen) {
            let documents = trial.context.absolute("~/Documents");
            let directory =
                documents.to_str().filter(|_| documents.is_dir()).unwrap_or("DIRECTORY");
            needs.push(Need::new("--rw", directory, "it works on files, and has no directory"));
        }

        let (details, likely) = match &seen.failure {
            Some(stderr) => trial.explain(stderr, &seen.refused),
            None => (started(trial, seen), Vec::new()),
        };
        let (kind, summary) = match (needs.first(), &seen.failure, self.grants.known) {
            (Some(need), ..) => (VerdictKind::NeedsGrant, format!("{}: {}", need.flag, need.why)),
            (_, Some(_), _) => (VerdictKind::Fails, "it does not start confined".to_owned()),
            (.., Some(known)) => (VerdictKind::Known, known.source()),
            _ => (VerdictKind::OnlyStarted, self.unknown(seen)),
        };
        let fix =
            if needs.is_empty() { likely } else { needs.into_iter().map(|it| it.flag).collect() };
        Verdict {
            kind,
            starts: seen.failure.is_none(),
            summary: inert_line(&summary),
            details,
            fix,
        }
    }

    /// Whether it can see none of the user's files, and has nothing else to work on.
    fn lacks_files(&self, trial: &Trial, seen: &Observed) -> bool {
        let takes_path = |tool: &Value| {
            let required = tool["inputSchema"]["required"].as_array().into_iter().flatten();
            let mut names = required.filter_map(Value::as_str).map(str::to_ascii_lowercase);
            names.any(|name| PATH_PARAMETERS.iter().any(|end| name.ends_with(end)))
        };
        let works_on_files = match self.grants.known {
            Some(known) => known.needs_files,
            None => !self.grants.has("--allow-host") && seen.tools.iter().flatten().any(takes_path),
        };
        works_on_files && trial.context.is_fixed && trial.writable.is_empty()
    }

    /// What there is to say of a server that the catalogue does not know.
    fn unknown(&self, seen: &Observed) -> String {
        let network = match self.grants.has("--allow-host") {
            _ if self.grants.has("--network") => "the whole network",
            true => "only its hosts",
            false => "no network",
        };
        match [&seen.allowed[..], &seen.refused[..]].concat().join(", ").as_str() {
            _ if seen.tools.is_none() => format!("not in the catalogue; {network}"),
            "" => format!("only its start was tried; {network}; it looked up no host"),
            hosts => format!("only its start was tried; {network}; it looked up {hosts}"),
        }
    }
}

fn started(trial: &Trial, seen: &Observed) -> String {
    let Some(tools) = &seen.tools else { return String::new() };
    let mut report = format!("it starts confined, and lists {} tools\n", tools.len());
    for host in seen.refused.iter().filter(|_| !trial.is_restricted) {
        report += &format!("note: it was refused {host}; `--allow-host {host}` would allow that\n");
    }
    report
}
