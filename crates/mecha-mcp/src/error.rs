//! Why a server gave no usable answer.

mod formatter;
mod http;

use std::fmt;

use mecha_proto::{Object, RpcError};
use mecha_state::{Exit, SandboxError, SandboxErrorKind};

pub(crate) use self::formatter::{ErrorFormatter, Failure, Operation};
pub(crate) use self::http::HttpError;
#[cfg(feature = "http")]
pub(crate) use self::http::HttpErrorKind;
use crate::NOTICE;

/// The kind of an [`McpError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum McpErrorKind {
    /// The config or policy is wrong, and nothing was started.
    Policy,
    /// The server could not be prepared, confined or started, or it ended or refused at
    /// `initialize`.
    Start,
    /// The server was silent: `no 'initialize' response`.
    NoInitialize,
    /// The server was silent, or ended: `no 'tools/list' response`.
    NoToolList,
    /// A reply is not what the protocol asks for, or is in an unknown revision.
    Malformed,
    /// A limit was passed, which the message names.
    Limit,
    /// A call got no reply in time, and was cancelled.
    Timeout,
    /// The server has ended or was closed. A call under way may or may not have had its effect.
    Closed,
    /// The server answered with a JSON-RPC error.
    Rejected,
    /// A tool's arguments are not a JSON object, and nothing was sent.
    Arguments,
    /// No tool or server has that name, or the config's filters leave the tool out.
    NotFound,
    /// The server serves tools that were not agreed, or differs from its pin, and is not called.
    Drift,
    /// The interlock refused the call, and nothing was sent.
    Interlock,
    /// The server's tools changed before the request went out, so nothing was sent.
    Stale,
    /// A remote server could not be reached, or what answered was not it. It is worth another try.
    Unreachable,
    /// A remote server refused the credentials, or wants a login.
    Unauthorized,
    /// Anything else, such as the failure of a tool of your own.
    Other,
}

/// Why a server gave no usable answer. The server's words in it are redacted, bounded and inert.
#[derive(Clone, Debug)]
pub struct McpError(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: McpErrorKind,
    message: String,
    sandbox: Option<SandboxError>,
    exit: Option<Exit>,
    code: Option<i64>,
    rpc: Option<Unlogged>,
    status: Option<u16>,
    remedy: Option<Remedy>,
}

/// A setting that could prevent an error if it were raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// `startup_timeout`.
    StartupTimeout,
    /// `call_timeout`.
    CallTimeout,
    /// `call_ceiling`.
    CallCeiling,
    /// The one of the `limits` that the message names.
    Limit,
}

impl Remedy {
    /// The one for `error`, if there is any.
    pub fn of(error: &McpError) -> Option<Self> {
        error.0.remedy
    }
}

/// What a server sent, which is not redacted.
#[derive(Clone)]
struct Unlogged(String);

impl fmt::Debug for Unlogged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl McpError {
    /// An error for a `Tool` of your own.
    pub fn other(message: impl Into<String>) -> Self {
        Self::new(McpErrorKind::Other, message.into())
    }

    /// The same, with a kind other than [`McpErrorKind::Other`].
    pub fn new(kind: McpErrorKind, message: String) -> Self {
        let (sandbox, exit, code, rpc, status, remedy) = Default::default();
        Self(Box::new(Details { kind, message, sandbox, exit, code, rpc, status, remedy }))
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> McpErrorKind {
        self.0.kind
    }

    /// The sandbox's error, if it refused or failed to start the server.
    pub fn sandbox_error(&self) -> Option<&SandboxError> {
        self.0.sandbox.as_ref()
    }

    /// How the server ended, if it did so of its own accord.
    pub fn exit(&self) -> Option<&Exit> {
        self.0.exit.as_ref()
    }

    /// The JSON-RPC error's code, if the server answered with one.
    pub fn code(&self) -> Option<i64> {
        self.0.code
    }

    /// The JSON-RPC error as the server sent it, to relay. Unlike the message, it is not redacted.
    pub fn rpc(&self) -> Option<RpcError> {
        serde_json::from_str(&self.0.rpc.as_ref()?.0).ok().map(RpcError)
    }

    /// The status of the HTTP response, if that was at fault. A JSON-RPC error in a 4xx other than
    /// 401 and 403 counts as the server's reply, and has none.
    pub fn http_status(&self) -> Option<u16> {
        self.0.status
    }

    pub(crate) fn with_stderr(mut self, tail: &str) -> Self {
        if !tail.is_empty() {
            self.0.message += "\nthe end of its standard error:";
            tail.lines().for_each(|line| self.0.message.extend(["\n  ", line]));
        }
        self
    }
}

/// Ends the message of `error` with any `[mecha]` notice, and also that of a JSON-RPC error in it.
/// Where the server has written that mark, it becomes `[server]`.
pub fn set_error_notice(error: &mut McpError, text: Option<&str>) {
    let notice = text.map(|text| format!("\n{NOTICE} {text}")).unwrap_or_default();
    let edit = |message: &str| message.replace(NOTICE, "[server]") + &notice;
    error.0.message = edit(&error.0.message);
    if let Some(Unlogged(raw)) = &mut error.0.rpc
        && let Ok(mut rpc) = serde_json::from_str::<Object>(raw)
        && let message = rpc.text("message").unwrap_or_default()
        && edit(&message) != message
    {
        rpc.set("message", &edit(&message));
        rpc.to_raw().get().clone_into(raw);
    }
}

impl fmt::Display for McpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for McpError {}

impl From<SandboxError> for McpError {
    fn from(error: SandboxError) -> Self {
        let kind = match error.kind() {
            SandboxErrorKind::Policy => McpErrorKind::Policy,
            SandboxErrorKind::Drift => McpErrorKind::Drift,
            _ => McpErrorKind::Start,
        };
        let mut this = Self::new(kind, error.to_string());
        this.0.sandbox = Some(error);
        this
    }
}
