//! Which paths a failure is likely to come from. This looks at the host's files, and so blocks.

use std::path::{Path, PathBuf};

use mecha_rules::rules::system::HOME;
use mecha_rules::{Cause, Change, Checker};
use mecha_state::walk::Walk;

use crate::denial::{self, Denial, quoted};
use crate::mentions::{self, Readings};
use crate::signs::{self, NO_FILE, NOT_FOUND, READ_ONLY};
use crate::{Area, Confinement, Failure, keys};

/// How many paths of each source are looked up on the host. A server chooses those in its error.
const MAX_PATHS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Argument,
    Error,
    Command,
}

/// A path that a failure may be about.
pub(crate) struct Suspect {
    readings: Readings,
    source: Source,
    writes: bool,
}

/// The paths that the call and its error name, or else those that the server was started with.
pub(crate) fn suspects(confinement: &Confinement, failure: &Failure) -> Vec<Suspect> {
    let is_about_file = failure.says(&[NO_FILE, NOT_FOUND, READ_ONLY, signs::OWN_REFUSAL]);
    let is_unexplained = failure.says(&[signs::UNEXPLAINED]);
    let says_write = |text: &str| signs::has(text, &[READ_ONLY]) || has_word(text, signs::WRITES);
    let writes = failure.writes || failure.says(&[READ_ONLY]);
    let is_output = |name: &str| signs::has(name, &[signs::OUTPUT_KEYS]);
    let has_output = failure.arguments.iter().any(|(name, _)| is_output(name));
    let arguments = failure.arguments.iter().filter_map(|(name, value)| {
        let is_path = signs::has(name, &[signs::PATH_KEYS]);
        let is_relative = is_path && !value.contains(['\n', ':']);
        let path = mentions::whole(value).or_else(|| is_relative.then(|| value.clone()))?;
        let is_named = failure.text.contains(Path::new(&path).file_name()?.to_str()?);
        let writes = if has_output { is_output(name) } else { writes };
        let suspect = Suspect { readings: vec![path], source: Source::Argument, writes };
        (is_about_file || is_named || (is_path && is_unexplained)).then_some(suspect)
    });
    let mut all: Vec<_> = arguments.take(MAX_PATHS).collect();

    let lines = failure.text.lines().zip(failure.lower.lines());
    let lines = lines.filter(|(_, lower)| signs::has(lower, &[NO_FILE, NOT_FOUND, READ_ONLY]));
    let in_error = lines.flat_map(|(line, lower)| {
        let writes = failure.writes || says_write(lower);
        mentions::in_line(line).map(move |readings| Suspect {
            readings,
            source: Source::Error,
            writes,
        })
    });
    all.extend(in_error.take(MAX_PATHS));

    if all.is_empty() && is_about_file || failure.is_start {
        let paths = confinement.command.iter().filter_map(|word| mentions::whole(word));
        let suspect = |path| Suspect { readings: vec![path], source: Source::Command, writes };
        all.extend(paths.map(suspect).take(MAX_PATHS));
    }
    all
}

/// Whether one of `words` stands in `text` outside any path.
fn has_word(text: &str, words: signs::Signs) -> bool {
    text.split([' ', ',', ':']).any(|word| words.contains(&word))
}

/// What the sandbox has stopped, of these `suspects`.
pub(crate) fn blamed(
    confinement: &Confinement,
    failure: &Failure,
    suspects: &[Suspect],
) -> Vec<Denial> {
    let judge = Judge { confinement, failure };
    let found = suspects.iter().filter_map(|suspect| Some((suspect, judge.locate(suspect)?)));
    let found: Vec<_> = found.collect();
    // "The directory does not exist" is about the file in it that the call names.
    let is_vaguer = |suspect: &Suspect, path: &Path| {
        let is_below = |(it, other): &(&Suspect, Located)| {
            it.source == Source::Argument
                && other.path.starts_with(path)
                && (!it.writes || other.path == path)
        };
        suspect.source == Source::Error && found.iter().any(is_below)
    };
    let found = found.iter().filter(|(suspect, at)| !is_vaguer(suspect, &at.path));
    let stopped: Vec<_> = found.filter_map(|(suspect, at)| judge.stopped(suspect, at)).collect();
    let is_covered = |index: usize, it: &Stopped| {
        stopped.iter().enumerate().any(|(other_index, other)| {
            other.denial.is_suggested
                && other.writes >= it.writes
                && it.grant.starts_with(&other.grant)
                && (it.denial.is_suggested || it.denial.what.ends_with(denial::READ_ONLY))
                && (other_index < index
                    || !it.denial.is_suggested
                    || other.grant != it.grant
                    || other.writes != it.writes)
        })
    };
    let kept = stopped.iter().enumerate().filter(|(index, it)| !is_covered(*index, it));
    kept.map(|(_, it)| it.denial.clone()).collect()
}

/// What the seccomp supervisor reported. No model is told how to open a protected or secret name.
pub(crate) fn of_rule(denial: &mecha_rules::Denial) -> Denial {
    let (path, open) = (quoted(&denial.path), |flag| denial::flag(flag, &denial.path));
    let (what, flag) = match &denial.cause {
        Cause::SecretRead => (format!("reading {path}, which may hold secrets"), open("--ro")),
        Cause::SecretChanged => (format!("writing {path}, which may hold secrets"), open("--rw")),
        Cause::Protected(_) => (format!("writing {path}, which is protected"), open("--rw")),
        Cause::Repository => {
            (format!("writing {path}, which is protected"), Some("--git-write".to_owned()))
        }
        Cause::Hidden => (format!("using {path}, which is hidden"), None),
        _ => (format!("changing {path}, which is protected"), None),
    };
    Denial { kind: "path", what, flag, is_suggested: false }
}

/// A path that a server named, as the host has it.
struct Located {
    /// As it was named, unless that is through a link which a server could have planted.
    path: PathBuf,
    real: PathBuf,
    /// It was named as part of the server's own home.
    is_in_own_home: bool,
}

struct Stopped {
    denial: Denial,
    grant: PathBuf,
    writes: bool,
}

struct Judge<'a> {
    confinement: &'a Confinement,
    failure: &'a Failure,
}

impl Judge<'_> {
    /// The longest reading that exists, or else the shortest in the deepest directory that does.
    fn locate(&self, suspect: &Suspect) -> Option<Located> {
        let readings = suspect.readings.iter().rev().filter_map(|text| self.on_host(text));
        readings.max_by_key(|it| {
            let found = it.real.ancestors().find(|path| path.exists());
            found.map(|found| found.as_os_str().len())
        })
    }

    fn on_host(&self, text: &str) -> Option<Located> {
        let Confinement { cwd, private_home, rules, .. } = self.confinement;
        let inside = match Path::new(text).strip_prefix("~") {
            Ok(rest) => Path::new(HOME).join(rest),
            Err(_) => cwd.join(text),
        };
        let in_home = inside.strip_prefix(HOME).ok();
        // A grant is there too, as a link.
        let is_own =
            |path: PathBuf| path.is_file() && path.canonicalize().is_ok_and(|it| it == path);
        let has_its_own = |rest| private_home.as_ref().is_some_and(|own| is_own(own.join(rest)));
        let named = match in_home {
            Some(rest) if has_its_own(rest) => return None,
            Some(rest) => Path::new(rules.home.as_ref()?).join(rest),
            None => inside.clone(),
        };
        let Walk { real, links } = Walk::of_future(&named).ok()?;
        let is_planted = |path| matches!(self.confinement.area(path), Some((_, Area::Granted)));
        let keeps_name = !links.is_empty() && !links.iter().any(|link| is_planted(&link.path));
        let path = if keeps_name { named.components().collect() } else { real.clone() };
        Some(Located { path, real, is_in_own_home: in_home.is_some() })
    }

    fn stopped(&self, suspect: &Suspect, at: &Located) -> Option<Stopped> {
        let Located { path, real, .. } = at;
        if real.parent().is_none() || mecha_rules::is_kernel(real) {
            return None;
        }
        let by_rule = |rule: &mecha_rules::Denial| {
            Some(Stopped { denial: of_rule(rule), grant: path.clone(), writes: suspect.writes })
        };
        let is_refused_write = suspect.writes && self.failure.says(&[READ_ONLY]);
        match self.confinement.area(real) {
            Some((_, Area::Hidden)) if real.exists() || is_refused_write => {
                by_rule(&mecha_rules::Denial::new(path, Cause::Hidden))
            }
            Some((_, Area::Granted)) if is_refused_write => {
                match Checker::new(self.confinement.rules.clone()).change(real, Change::Write) {
                    Err(rule) if rule.cause == Cause::ReadOnly => self.needs_grant(at, true),
                    Err(rule) => by_rule(&rule),
                    Ok(_) => None,
                }
            }
            Some((_, Area::System)) if is_refused_write && suspect.source != Source::Command => {
                let what = format!("writing {}{}", quoted(path.to_str()?), denial::READ_ONLY);
                let denial = Denial { kind: "path", what, flag: None, is_suggested: false };
                Some(Stopped { denial, grant: path.clone(), writes: true })
            }
            None | Some((_, Area::Private)) => self.not_granted(suspect, at),
            _ => None,
        }
    }

    fn not_granted(&self, suspect: &Suspect, at: &Located) -> Option<Stopped> {
        let Confinement { command, rules, .. } = self.confinement;
        let was_told = || {
            let told = command.iter().filter_map(|word| self.on_host(&mentions::whole(word)?));
            told.into_iter().any(|told| at.real.starts_with(told.real))
        };
        if self.failure.says(&[signs::OWN_REFUSAL]) && !was_told() {
            return None;
        }
        // The server has a `/tmp` and a home to write in, though they are not the host's.
        let own_top = match self.confinement.area(&at.real) {
            _ if at.is_in_own_home => rules.home.as_ref().map(Path::new),
            area => area.map(|(top, _)| top),
        };
        let existing = at.real.ancestors().find(|path| path.exists())?;
        let is_new = existing != at.real;
        let is_in_existing = at.real.parent() == Some(existing);
        // A data file that a command line names is made at the first start.
        let creates = match suspect.source {
            Source::Command => is_in_existing && existing.parent().is_some(),
            _ => suspect.writes && (is_in_existing || !at.is_in_own_home),
        };
        if Some(existing) == own_top || is_new && !creates {
            return None;
        }
        self.needs_grant(at, suspect.writes || is_new)
    }

    /// A file that is yet to be made needs its directory. So may any other that is to be written:
    /// many servers save through a temporary copy, and only one that got to try has said whether it does.
    fn needs_grant(&self, Located { path, real, .. }: &Located, writes: bool) -> Option<Stopped> {
        let is_granted = matches!(self.confinement.area(real), Some((_, Area::Granted)));
        let needs_directory = writes
            && real.is_file()
            && (!is_granted || self.failure.says(&[signs::WRITES_BESIDE]))
            && !keys::is_sensitive(self.confinement, real)
            && real.parent().is_some_and(|dir| !keys::is_sensitive(self.confinement, dir));
        let mut above = path.ancestors().skip(needs_directory.into());
        let grant = above.find(|path| path.exists())?;
        let real_grant = Walk::of(grant).ok()?.real;
        let (verb, flag) = if writes { ("writing", "--rw") } else { ("reading", "--ro") };
        let why = if is_granted { denial::READ_ONLY } else { "" };
        let what = format!("{verb} {}{why}", quoted(&path.to_string_lossy()));
        // At one path, read-only wins.
        let is_futile = self.confinement.read_only_workspace.as_ref() == Some(&real_grant);
        let flag = denial::flag(flag, &grant.to_string_lossy()).filter(|_| !is_futile);
        let is_suggested = !keys::is_sensitive(self.confinement, &real_grant)
            && !path.ancestors().any(mecha_rules::is_listed);
        let denial = Denial { kind: "path", what, flag, is_suggested };
        Some(Stopped { denial, grant: grant.to_owned(), writes })
    }
}
