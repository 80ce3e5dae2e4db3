//! What a server is held to.

use std::fmt;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// What a server is held to. Build it with `..Default::default()`.
///
/// Tools go by the server's own names. Even the empty contract asks for a handshake and one
/// well-formed tool.
#[derive(Clone, Debug, Default)]
pub struct Contract {
    /// The name that it gives itself is exactly this.
    pub server: Option<String>,
    /// It has at least these tools, after the config's filters.
    pub tools: Vec<String>,
    /// It has these tools and no other, after the config's filters.
    pub exact_tools: Option<Vec<String>>,
    /// It lists these tools and no other, before the config's filters. This is compared first.
    pub upstream_serves: Option<Vec<String>>,
    /// This call succeeds.
    pub read: Option<ReadCall>,
    /// It refuses a caller with no credential, and one with a wrong one.
    pub require_auth: bool,
    /// The host variable that holds the key in its URL, where `{key}` may stand for that.
    pub path_key_env: Option<String>,
    /// The `Host` header of every request.
    pub host_header: Option<String>,
}

impl Contract {
    /// The flag of a part that only a connection to a URL can honour, if there is one.
    pub(super) fn remote_part(&self) -> Option<&'static str> {
        let parts = [
            (self.require_auth, "--require-auth"),
            (self.path_key_env.is_some(), "--path-key-env"),
            (self.host_header.is_some(), "--host-header"),
        ];
        parts.into_iter().find_map(|(is_set, flag)| is_set.then_some(flag))
    }
}

/// A call that changes nothing. It is made again by each attempt of [`Setting::wait`](super::Setting::wait).
#[derive(Clone)]
pub struct ReadCall {
    pub(super) tool: String,
    pub(super) arguments: Box<RawValue>,
}

impl ReadCall {
    /// A call of `tool` with an object of arguments.
    pub fn new(tool: impl Into<String>, arguments: Value) -> Self {
        Self::raw(tool, to_raw_value(&arguments).unwrap_or_default())
    }

    /// The same with the arguments as written, so that big numbers survive.
    pub fn raw(tool: impl Into<String>, arguments: Box<RawValue>) -> Self {
        Self { tool: tool.into(), arguments }
    }
}

/// Leaves out the arguments, which may be secrets.
impl fmt::Debug for ReadCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadCall").field("tool", &self.tool).finish_non_exhaustive()
    }
}
