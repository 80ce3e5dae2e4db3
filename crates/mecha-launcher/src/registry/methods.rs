//! What each method other than a call can do, as the filters, the pin and the interlock see it.
//!
//! A method that is not known here may do anything that its server can, even call a tool.

use mecha_env::inert_line;
use mecha_mcp::tool::Capabilities;
use mecha_mcp::{McpError, McpErrorKind};
use mecha_proto::spelling::{folded, looks_like};

use super::tool_set::ToolSet;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    None,
    /// It carries a model's words to the server.
    Sends,
    /// It brings the server's content into the conversation.
    Reads,
    SendsAndReads,
    Unknown,
}

const REQUESTS: [(&str, Effect); 16] = [
    ("ping", Effect::None),
    ("logging/setLevel", Effect::None),
    ("prompts/list", Effect::None),
    ("resources/list", Effect::None),
    ("resources/templates/list", Effect::None),
    ("resources/unsubscribe", Effect::None),
    ("tasks/cancel", Effect::None),
    ("completion/complete", Effect::Sends),
    ("resources/subscribe", Effect::Sends),
    ("tasks/update", Effect::Sends),
    ("tasks/get", Effect::Reads),
    ("tasks/list", Effect::Reads),
    ("tasks/result", Effect::Reads),
    ("prompts/get", Effect::SendsAndReads),
    ("resources/read", Effect::SendsAndReads),
    // The client subscribes by itself to all that it knows.
    ("subscriptions/listen", Effect::Unknown),
];

/// The methods that mecha sends itself, or that have a way of their own through the checks.
const RESERVED: [&str; 5] = [
    "initialize",
    "notifications/cancelled",
    "notifications/initialized",
    "tools/call",
    "tools/list",
];

impl Effect {
    pub(super) fn of_request(method: &str) -> Result<Self, McpError> {
        match REQUESTS.iter().find(|(known, _)| *known == method) {
            Some((_, effect)) => Ok(*effect),
            None if matches!(method, "tools/list" | "tools/call") => Err(McpError::new(
                McpErrorKind::Arguments,
                "tools are listed and called through `list` and `call`".into(),
            )),
            None => Self::unknown(method),
        }
    }

    /// A server may obey another spelling of a known method, or a request that lacks its id.
    pub(super) fn unknown(method: &str) -> Result<Self, McpError> {
        let mut known = REQUESTS.iter().map(|(known, _)| *known).chain(RESERVED);
        match known.find(|known| looks_like(method, known)) {
            Some(known) => Err(refusal(method, &format!("it could be taken for {known:?}"))),
            None => Ok(Self::Unknown),
        }
    }

    pub(super) fn and_sends(self) -> Self {
        match self {
            Self::None => Self::Sends,
            Self::Reads => Self::SendsAndReads,
            sends => sends,
        }
    }

    pub(super) fn reads(self) -> bool {
        matches!(self, Self::Reads | Self::SendsAndReads | Self::Unknown)
    }

    /// What `method` may do at this server, unless it could get around a filter or a pin there.
    pub(super) fn at(self, server: &ToolSet, method: &str) -> Result<Capabilities, McpError> {
        let (all, none) = (server.capabilities, Capabilities::default());
        match self {
            Self::None => Ok(none),
            Self::Sends => Ok(Capabilities { external_send: all.external_send, ..none }),
            Self::Reads => Ok(Capabilities { external_send: false, ..all }),
            Self::SendsAndReads => Ok(all),
            Self::Unknown if server.is_filtered => Err(refusal(
                method,
                "mecha does not know it, and it could reach a tool that the config leaves out",
            )),
            Self::Unknown
                if server.is_pinned && String::from_iter(folded(method)).contains("tool") =>
            {
                Err(refusal(method, "mecha does not know it, and it could show tools unchecked"))
            }
            Self::Unknown => Ok(server.unknown),
        }
    }
}

pub(super) fn refusal(method: &str, why: &str) -> McpError {
    let method: String = inert_line(method).chars().take(128).collect();
    McpError::new(McpErrorKind::NotFound, format!("the method {method:?} is not passed on: {why}"))
}
