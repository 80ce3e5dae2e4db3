//! Exit codes, and the errors that lead to them.

use mecha::config::{ConfigError, ConfigErrorKind};
use mecha::mcp::{McpError, McpErrorKind};
use mecha::sandbox::SandboxError;
use mecha::trust::TrustError;
use mecha_mcp::Remedy;

use crate::output;

/// The exit code of this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(pub(crate) u8);

impl Code {
    pub(crate) const SUCCESS: Self = Self(0);
    pub(crate) const FAILED: Self = Self(1);
    pub(crate) const USAGE: Self = Self(2);
    pub(crate) const NOT_STARTED: Self = Self(8);
    const NO_INITIALIZE: Self = Self(9);
    const NO_TOOL_LIST: Self = Self(10);
    const MALFORMED: Self = Self(12);
    pub(crate) const NO_SUCH_TOOL: Self = Self(14);
    /// The tools differ from the contract or the pin.
    pub(crate) const DIFFERS: Self = Self(15);
    const UNAUTHORIZED: Self = Self(17);
    const UNREACHABLE: Self = Self(75);
    pub(crate) const NOT_CONFINED: Self = Self(125);
    pub(crate) const NOT_EXECUTABLE: Self = Self(126);
    pub(crate) const NOT_FOUND: Self = Self(127);

    pub(crate) fn is_of_a_signal(self) -> bool {
        self.0 > 128
    }

    pub(crate) fn signal(signal: i32) -> Self {
        Self(u8::try_from(128 + signal).unwrap_or(u8::MAX))
    }
}

/// What went wrong, with any help, and its exit code.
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
        Self::new(Code::USAGE, message)
    }

    pub(crate) fn other(message: impl Into<String>) -> Self {
        Self { code: Code::FAILED, message: message.into() }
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
        failures.map(Self::report).reduce(|first, _| first).unwrap_or(Code::SUCCESS)
    }

    /// An item of the `errors` in a JSON result.
    pub(crate) fn to_json(&self, server: &str) -> serde_json::Value {
        serde_json::json!({ "server": server, "code": self.code.0, "message": self.message })
    }
}

impl From<McpError> for Failure {
    fn from(error: McpError) -> Self {
        let code = match error.kind() {
            McpErrorKind::Policy | McpErrorKind::Arguments => Code::USAGE,
            McpErrorKind::Start => Code::NOT_STARTED,
            McpErrorKind::NoInitialize => Code::NO_INITIALIZE,
            McpErrorKind::NoToolList => Code::NO_TOOL_LIST,
            McpErrorKind::NotFound => Code::NO_SUCH_TOOL,
            McpErrorKind::Drift => Code::DIFFERS,
            McpErrorKind::Unauthorized => Code::UNAUTHORIZED,
            McpErrorKind::Unreachable => Code::UNREACHABLE,
            McpErrorKind::Malformed => Code::MALFORMED,
            _ => Code::FAILED,
        };
        let failure = Self::new(code, error.to_string());
        let how = match Remedy::of(&error) {
            Some(Remedy::StartupTimeout) => "use `--startup-timeout SECONDS`",
            Some(Remedy::CallTimeout) => "use `--call-timeout SECONDS`",
            Some(Remedy::CallCeiling) => "raise `call_ceiling`, by default ten `--call-timeout`s",
            Some(Remedy::Limit) => "use `--limit NAME=VALUE`",
            None => return failure,
        };
        failure.with_help(format_args!("if it needs more, {how}"))
    }
}

impl From<SandboxError> for Failure {
    fn from(error: SandboxError) -> Self {
        McpError::from(error).into()
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        let unwritable = error.kind() == ConfigErrorKind::Unwritable;
        Self::new(if unwritable { Code::FAILED } else { Code::USAGE }, error.to_string())
    }
}

impl From<TrustError> for Failure {
    fn from(error: TrustError) -> Self {
        match error {
            TrustError::Config(error) => error.into(),
            TrustError::Server(error) => error.into(),
            TrustError::Unwritable(message) => Self::other(message),
            error => Self::usage(error.to_string()),
        }
    }
}
