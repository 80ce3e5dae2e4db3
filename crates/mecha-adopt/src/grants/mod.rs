//! What a server is likely to need, from its entry and from the catalogue.

mod hosts;
mod known;
mod paths;
mod translated;
mod variables;

use std::path::PathBuf;

use mecha_env::HostEnv;
use mecha_rules::shell_word;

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
    /// What the user must see before agreeing to it.
    pub(crate) warning: String,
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
    /// Its line is [translated](crate::translate), so its command is never run.
    pub(crate) is_translated: bool,
    /// Those that it plainly needs.
    pub(crate) needs: Vec<Need>,
    /// The hosts that the entry itself names.
    named_hosts: Vec<String>,
    pub(crate) known: Option<&'static KnownServer>,
}

/// A grant without which a server cannot do its work.
#[derive(Clone, PartialEq)]
pub(crate) struct Need {
    /// The flag and its value, quoted for a shell.
    pub(crate) flag: String,
    pub(crate) why: &'static str,
}

impl Need {
    pub(crate) fn new(flag: &str, value: &str, why: &'static str) -> Self {
        Self { flag: format!("{flag} {}", shell_word(value)), why }
    }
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
        if let Some(grants) = translated::propose(&words, values, context, host)? {
            return Ok(grants);
        }
        let known = KnownServer::started_by(&words);
        let has = |flag: &String| words.iter().any(|word| word.split('=').next() == Some(flag));
        let unfit = known.and_then(|known| known.unfit.as_ref());
        if let Some(unfit) = unfit.filter(|unfit| unfit.with.iter().any(has)) {
            return Err(unfit.why.clone());
        }
        variables::check(values, host)?;
        let candidates = candidates(values);
        let mut grants = Self { known, ..Self::default() };
        paths::propose(&mut grants, values, &candidates, context)?;
        known::propose(&mut grants, &candidates, context, host);
        hosts::propose(&mut grants, &candidates, context);
        variables::propose(&mut grants, values);
        Ok(grants)
    }

    pub(crate) fn add(
        &mut self,
        flag: &'static str,
        word: Option<Word>,
        reason: impl Into<String>,
    ) {
        self.push(Grant { flag, word, reason: reason.into(), warning: String::new() });
    }

    fn push(&mut self, new: Grant) {
        let written = |grant: &Grant| grant.args(|word| word.written.clone());
        if !self.list.iter().any(|grant| written(grant) == written(&new)) {
            self.list.push(new);
        }
    }

    pub(crate) fn has(&self, flag: &str) -> bool {
        self.list.iter().any(|grant| grant.flag == flag)
    }

    /// Reports a grant that only the user may add. Returns it, for the caller that knows it is needed.
    fn withhold(&mut self, flag: &str, value: &str, why: &'static str) -> Need {
        let need = Need::new(flag, value, why);
        if !self.withheld.contains(&need.flag) {
            self.notes.push(format!("NOT granted: `{}`, since {why}", need.flag));
            self.withheld.push(need.flag.clone());
        }
        need
    }

    /// The same, for a grant without which the server cannot work.
    fn require(&mut self, flag: &str, value: &str, why: &'static str) {
        let need = self.withhold(flag, value, why);
        if !self.needs.contains(&need) {
            self.needs.push(need);
        }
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
