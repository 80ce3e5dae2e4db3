//! What a server is likely to need, from its entry and from the catalogue.

mod hosts;
mod paths;
mod variables;

use std::path::PathBuf;

use mecha_env::HostEnv;

pub(crate) use self::paths::PathContext;
pub(crate) use self::variables::{DIRECTORIES, affects_downloads, affects_launcher};
use crate::catalogue::KnownServer;
use crate::proposal::flag;

/// A word of an entry.
#[derive(Clone)]
pub(crate) struct Word {
    /// With the client's variables in it, for the client to expand.
    pub(crate) written: String,
    /// What the client would make of it, if that can be known here.
    pub(crate) value: Option<String>,
}

impl Word {
    pub(crate) fn literal(text: impl Into<String>) -> Self {
        let written = text.into();
        Self { value: Some(written.clone()), written }
    }
}

/// One flag of the rewritten entry.
pub(crate) struct Grant {
    pub(crate) flag: &'static str,
    pub(crate) word: Option<Word>,
    pub(crate) reason: String,
}

impl Grant {
    /// The flag, and its value in the form that `text` gives.
    pub(crate) fn args(&self, text: impl Fn(&Word) -> String) -> Vec<String> {
        self.word.as_ref().map_or(vec![self.flag.to_owned()], |word| flag(self.flag, &text(word)))
    }
}

/// The command line and the variables of an entry.
pub(crate) struct EntryValues {
    pub(crate) command: Word,
    pub(crate) args: Vec<Word>,
    pub(crate) env: Vec<(String, Word)>,
    /// Variables that the client hands over besides `env`.
    pub(crate) passed: Vec<(String, Word)>,
    pub(crate) env_files: Vec<PathBuf>,
}

/// An argument's or a variable's value, which may be a path or a URL.
struct Candidate {
    word: Word,
    /// The flag before it, or the variable's name.
    name: String,
    /// Where it is, such as "argument 2". This never holds a value.
    source: String,
    is_argument: bool,
}

/// The grants for one server, and what the user must know of them.
#[derive(Default)]
pub(crate) struct ProposedGrants {
    pub(crate) list: Vec<Grant>,
    pub(crate) notes: Vec<String>,
    /// Flags that it may need, and that only the user may add.
    pub(crate) withheld: Vec<String>,
}

impl ProposedGrants {
    /// Fails with the reason if the server would start confined, and then not work.
    pub(crate) fn of(
        values: &EntryValues,
        context: &PathContext,
        host: &HostEnv,
    ) -> Result<Self, String> {
        let words = [&values.command].into_iter().chain(&values.args);
        let words: Vec<&str> =
            words.map(|word| word.value.as_deref().unwrap_or(&word.written)).collect();
        let known = KnownServer::started_by(&words);
        if let Some(why) = known.and_then(|known| known.unfit.as_ref()) {
            return Err(why.clone());
        }
        variables::check(values, host)?;
        let candidates = candidates(values);
        let mut grants = Self::default();
        paths::propose(&mut grants, values, &candidates, known, context)?;
        if let Some(known) = known {
            grants.add_from_catalogue(known);
        }
        hosts::propose(&mut grants, &candidates);
        variables::propose(&mut grants, values, known);
        Ok(grants)
    }

    pub(crate) fn add(
        &mut self,
        flag: &'static str,
        word: Option<Word>,
        reason: impl Into<String>,
    ) {
        let written = word.as_ref().map(|word| &word.written);
        let is_same = |grant: &Grant| {
            grant.flag == flag && grant.word.as_ref().map(|word| &word.written) == written
        };
        if !self.list.iter().any(is_same) {
            self.list.push(Grant { flag, word, reason: reason.into() });
        }
    }

    pub(crate) fn has(&self, flag: &str) -> bool {
        self.list.iter().any(|grant| grant.flag == flag)
    }

    fn withhold(&mut self, flag: String, why: &str) {
        if !self.withheld.contains(&flag) {
            self.notes.push(format!(
                "NOT granted: `{flag}`, since {why}; add it yourself if you mean it"
            ));
            self.withheld.push(flag);
        }
    }

    fn add_from_catalogue(&mut self, known: &KnownServer) {
        if known.git_write {
            self.add("--git-write", None, known.source());
        }
        for host in &known.hosts {
            self.add("--allow-host", Some(Word::literal(host)), known.source());
        }
        self.notes.extend(known.note.clone());
    }
}

fn candidates(values: &EntryValues) -> Vec<Candidate> {
    let argument = |(index, word): (usize, &Word)| {
        let flagged = word.written.split_once('=').filter(|(flag, _)| flag.starts_with('-'));
        let (name, word) = match flagged {
            Some((flag, written)) => {
                let value =
                    word.value.as_ref().and_then(|value| Some(value.split_once('=')?.1.to_owned()));
                (flag.to_owned(), Word { written: written.to_owned(), value })
            }
            None => (
                values.args[..index].last().map_or(String::new(), |flag| flag.written.clone()),
                word.clone(),
            ),
        };
        Candidate { word, name, source: format!("argument {}", index + 1), is_argument: true }
    };
    let variables = values.env.iter().chain(&values.passed);
    let variables = variables
        .filter(|(name, _)| !variables::is_for_the_launcher(name))
        .cloned()
        .map(|(name, word)| Candidate { word, source: name.clone(), name, is_argument: false });
    values.args.iter().enumerate().map(argument).chain(variables).collect()
}
