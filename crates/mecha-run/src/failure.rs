//! Exit codes, and the errors that lead to them.

use std::process::ExitCode;

use mecha::mcp::{McpError, McpErrorKind};
use mecha::sandbox::SandboxError;

use crate::output;

/// How this process ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    Success,
    Failed,
    Usage,
    NotStarted,
    NoInitialize,
    NoToolList,
    Malformed,
    NoSuchTool,
    /// The tools differ from the contract or the pin.
    Differs,
    /// Authentication is not enforced, or was refused.
    Unauthorized,
    /// Worth another try.
    Unreachable,
    NotConfined,
    NotExecutable,
    NotFound,
    /// As a check did.
    Checked(mecha_harness::check::Code),
    /// As the child of the pass-through form did.
    Child(u8),
    /// Interrupted by this signal.
    Signal(i32),
}

impl Code {
    fn number(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::NotStarted => 8,
            Self::NoInitialize => 9,
            Self::NoToolList => 10,
            Self::Malformed => 12,
            Self::NoSuchTool => 14,
            Self::Differs => 15,
            Self::Unauthorized => 17,
            Self::Unreachable => 75,
            Self::NotConfined => 125,
            Self::NotExecutable => 126,
            Self::NotFound => 127,
            Self::Checked(code) => code.number(),
            Self::Child(code) => code,
            Self::Signal(signal) => u8::try_from(128 + signal).unwrap_or(u8::MAX),
        }
    }
}

impl From<Code> for ExitCode {
    fn from(code: Code) -> Self {
        code.number().into()
    }
}

/// What went wrong, with any help, and the code that it earns.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) code: Code,
    pub(crate) message: String,
}

impl Failure {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(Code::Usage, message)
    }

    pub(crate) fn with_help(self, help: impl std::fmt::Display) -> Self {
        Self::new(self.code, format!("{}\n help: {help}", self.message))
    }

    /// Adds the one of `known` that is most like `wanted`, if there is any, as help.
    pub(crate) fn with_nearest<'a>(
        self,
        wanted: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        // A server chooses its tools' names, and comparing long ones takes quadratic time.
        let short = |name: &str| name.chars().take(128).collect::<String>();
        let wanted = short(wanted);
        let distance = |name: &String| {
            // A name that lacks only its prefix is as good as right.
            let unprefixed = name.strip_suffix(&wanted).is_some_and(|rest| rest.ends_with("__"));
            if unprefixed { 0 } else { strsim::damerau_levenshtein(&wanted, name) }
        };
        match known.map(short).min_by_key(distance) {
            Some(nearest) => self.with_help(format_args!("the nearest name is {nearest:?}")),
            None => self,
        }
    }

    /// Prints it, and gives its code.
    pub(crate) fn report(&self) -> Code {
        output::message("error", &self.message);
        self.code
    }

    /// Prints them all, and gives the code of the first.
    pub(crate) fn report_all<'a>(failures: impl Iterator<Item = &'a Self>) -> Code {
        failures.map(Self::report).reduce(|first, _| first).unwrap_or(Code::Success)
    }

    /// An item of the `errors` in a JSON result.
    pub(crate) fn to_json(&self, server: &str) -> serde_json::Value {
        serde_json::json!({ "server": server, "code": self.code.number(), "message": self.message })
    }
}

impl From<McpError> for Failure {
    fn from(error: McpError) -> Self {
        let (code, flag) = match error.kind() {
            McpErrorKind::Policy | McpErrorKind::Arguments => (Code::Usage, None),
            McpErrorKind::Start => (Code::NotStarted, None),
            McpErrorKind::NoInitialize => (Code::NoInitialize, Some("--startup-timeout SECONDS")),
            McpErrorKind::NoToolList => (Code::NoToolList, None),
            McpErrorKind::NotFound => (Code::NoSuchTool, None),
            McpErrorKind::Drift => (Code::Differs, None),
            McpErrorKind::Unauthorized => (Code::Unauthorized, None),
            McpErrorKind::Unreachable => (Code::Unreachable, None),
            McpErrorKind::Malformed => (Code::Malformed, None),
            McpErrorKind::Timeout => (Code::Failed, Some("--call-timeout SECONDS")),
            McpErrorKind::Limit => (Code::Failed, Some("--limit NAME=VALUE")),
            _ => (Code::Failed, None),
        };
        let failure = Self::new(code, error.to_string());
        match flag {
            Some(flag) => failure.with_help(format_args!("if it needs more, use `{flag}`")),
            None => failure,
        }
    }
}

impl From<SandboxError> for Failure {
    fn from(error: SandboxError) -> Self {
        McpError::from(error).into()
    }
}
