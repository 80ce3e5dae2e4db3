//! Why something was refused, and the flag that would allow it.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A refusal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Denial {
    /// The path that the rule is about, which may lie above the one that was asked for.
    pub path: String,
    /// The rule.
    pub cause: Cause,
}

/// The rule behind a [`Denial`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    /// It was not granted for writing.
    ReadOnly,
    /// The user hid it.
    Hidden,
    /// It is protected, for this reason.
    Protected(String),
    /// It is an existing repository, and `--git-write` was not given.
    Repository,
    /// It would make its directory a bare repository.
    BareRepository,
    /// Moving or replacing it would move what is protected below it.
    Immovable,
    /// It may hold secrets, and was to be read.
    SecretRead,
    /// It may hold secrets, and was to be changed.
    SecretChanged,
    /// It could not be examined.
    Unreadable,
}

impl Denial {
    /// A refusal on account of `path`.
    pub fn new(path: &Path, cause: Cause) -> Self {
        Self { path: path.to_string_lossy().into_owned(), cause }
    }

    pub(crate) fn protected(path: &Path, reason: &str) -> Self {
        Self::new(path, Cause::Protected(reason.to_owned()))
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &shell_word(&self.path);
        match &self.cause {
            Cause::ReadOnly => write!(f, "{path} is read-only"),
            Cause::Hidden => write!(f, "{path} is hidden"),
            Cause::Protected(reason) => {
                write!(f, "it may not create or change {path} ({reason}); --rw {path} allows that")
            }
            Cause::Repository => {
                write!(f, "it may not change the repository {path}; --git-write allows that")
            }
            Cause::BareRepository => write!(
                f,
                "it may not create {path}, which would make a git repository of its directory"
            ),
            Cause::Immovable => {
                write!(f, "it may not move or replace {path}: something below it is protected")
            }
            Cause::SecretRead => {
                write!(
                    f,
                    "{path} is hidden from it, since it may hold secrets; --ro {path} shows it"
                )
            }
            Cause::SecretChanged => write!(
                f,
                "it may not create or change {path}, which may hold secrets; --rw {path} allows that"
            ),
            Cause::Unreadable => write!(
                f,
                "{path} cannot be read, so what it holds cannot be protected; make it readable"
            ),
        }
    }
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    let plain = text.chars().all(|c| c.is_alphanumeric() || "/._-+@:".contains(c));
    if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
