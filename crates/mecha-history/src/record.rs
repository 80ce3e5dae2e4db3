//! The format: one JSON object for each line. A reader skips a line that it does not understand.

use std::borrow::Cow;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// A server or a client chooses some of the text. This is more than the longest path.
const MAX_TEXT_BYTES: usize = 5000;

/// One line of the history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// When.
    #[serde(with = "rfc3339")]
    pub time: SystemTime,
    /// The entry's name, or for a bare command that of its program.
    pub server: String,
    /// The entry's config file. A bare command has none.
    pub origin: Option<PathBuf>,
    /// Where an entry was started. That tells apart the entries that one file has for several projects.
    pub directory: Option<PathBuf>,
    /// Whose call or instance it was, if a gateway knew them by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// What happened.
    #[serde(flatten)]
    pub activity: Activity,
}

/// What happened to a server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Activity {
    /// It started.
    Started,
    /// It ended, or could not be started.
    Exited {
        /// Why, unless it ended well.
        error: Option<String>,
    },
    /// A call ended.
    Call {
        /// The tool, by the name that it was called by.
        tool: String,
        /// As in the event of that name.
        outcome: Cow<'static, str>,
        /// How long it took.
        duration_ms: u64,
    },
    /// Something was stopped.
    Denied {
        /// `host`, `path`, `limit` or `interlock`.
        kind: Cow<'static, str>,
        /// Such as `reaching example.com:443`.
        what: String,
        /// The flag that would allow it, quoted for a shell.
        flag: Option<String>,
    },
    /// Records are missing before this one, because the disk was full or slow.
    Lost {
        /// How many.
        count: u64,
    },
}

impl Activity {
    /// One word for it, and the details, which are not yet inert.
    pub fn in_words(&self) -> (&'static str, String) {
        match self {
            Self::Started => ("started", String::new()),
            Self::Exited { error: None } => ("exited", String::new()),
            Self::Exited { error: Some(error) } => ("failed", error.clone()),
            Self::Call { tool, outcome, duration_ms } => {
                ("call", format!("{tool}: {outcome}, {duration_ms} ms"))
            }
            Self::Denied { what, .. } => ("denied", what.clone()),
            Self::Lost { count } => ("lost", format!("{count} records, to a full or slow disk")),
        }
    }

    /// Cuts long text short. A flag is dropped instead, since a part of it would grant something else.
    pub(crate) fn clip(&mut self) {
        let text = match self {
            Self::Exited { error: Some(text) } | Self::Call { tool: text, .. } => text,
            Self::Denied { what, flag, .. } => {
                flag.take_if(|flag| flag.len() > MAX_TEXT_BYTES);
                what
            }
            _ => return,
        };
        if text.len() > MAX_TEXT_BYTES {
            *text = format!("{}...", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]);
        }
    }
}

pub(crate) mod rfc3339 {
    use std::fmt::Display;
    use std::time::SystemTime;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn format(time: &SystemTime) -> impl Display + use<> {
        humantime::format_rfc3339_millis(*time.max(&SystemTime::UNIX_EPOCH))
    }

    pub(super) fn serialize<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format(time))
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<SystemTime, D::Error> {
        humantime::parse_rfc3339(&String::deserialize(from)?).map_err(D::Error::custom)
    }
}
