//! A flag of `mecha-run`, as an entry or a command line has it.

use std::fmt;
use std::ops::Range;

use crate::status;

/// The flags that say whose command an entry is, and grant nothing.
pub(crate) const IDENTITY: [&str; 3] = ["entry", "origin", "project"];

/// One flag. `Display` gives it as it is typed, but without the value of a variable.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Flag {
    /// Its long name without the dashes, such as `allow-host`.
    pub name: String,
    /// Its value, unless it is a switch.
    pub value: Option<String>,
}

impl Flag {
    /// A flag with a value.
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), value: Some(value.to_owned()) }
    }

    /// Its words on a command line.
    pub(crate) fn words(&self) -> Vec<String> {
        let name = format!("--{}", self.name);
        self.value.as_ref().map_or(vec![name.clone()], |value| crate::proposal::flag(&name, value))
    }

    /// Whether it says how the server runs, and not whose command it is.
    pub(super) fn is_policy(&self) -> bool {
        !IDENTITY.contains(&&*self.name) && self.name != "pin"
    }

    /// The flags of a `mecha-run` that is running, whatever it is called.
    pub(super) fn of_process(words: &[String]) -> Vec<(Self, Range<usize>)> {
        let arguments = words.iter().skip(1).map(String::as_str);
        Self::all_in(&Vec::from_iter([status::LAUNCHER].into_iter().chain(arguments)))
            .unwrap_or_default()
    }

    /// `words` without those at the places `removed`, and with `added` before the `--`.
    pub(super) fn replace_in(
        words: &[String],
        removed: &[&Range<usize>],
        added: impl IntoIterator<Item = String>,
    ) -> Vec<String> {
        let stays = |at: &usize| !removed.iter().any(|place| place.contains(at));
        let mut words = Vec::from_iter((0..words.len()).filter(stays).map(|at| words[at].clone()));
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        words.splice(end..end, added);
        words
    }

    /// The flags before `--` in a command line of `mecha-run`, each with the place of its words.
    /// Any other command line has none.
    pub(crate) fn all_in(words: &[&str]) -> Option<Vec<(Self, Range<usize>)>> {
        words.first().filter(|program| status::is_launcher(program))?;
        let end = words.iter().position(|word| *word == "--")?;
        let flag = |at: usize| {
            let word = words[at].strip_prefix("--")?;
            let next = words[..end].get(at + 1).filter(|next| !next.starts_with("--"));
            Some(match (word.split_once('='), next) {
                (Some((name, value)), _) => (Self::new(name, value), at..at + 1),
                (None, Some(value)) => (Self::new(word, value), at..at + 2),
                (None, None) => (Self { name: word.to_owned(), value: None }, at..at + 1),
            })
        };
        Some((1..end).filter_map(flag).collect())
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(value) = &self.value else { return write!(f, "--{}", self.name) };
        match value.split_once('=').filter(|_| self.name == "env") {
            Some((variable, _)) => write!(f, "--env {}=...", mecha_env::inert_line(variable)),
            None => write!(f, "--{} {}", self.name, mecha_env::inert_line(value)),
        }
    }
}
