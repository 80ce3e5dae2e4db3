//! The environment allowlist, and keeping granted values out of messages.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

mod allowlist;
mod classify;
mod inert;
mod redactor;
mod remote_secrets;
mod scrubber;
mod search;
mod tail;

pub use allowlist::{Allowlist, ChildEnv, EnvError, HostEnv, Source};
pub use inert::{inert, inert_line, is_invisible};
pub use redactor::Redactor;
pub use remote_secrets::{RedactFrom, basic_credentials};
pub use scrubber::Scrubber;
pub use tail::Tail;

/// The variables that name the user's proxy, and the hosts that go around it.
#[rustfmt::skip]
pub const PROXY_VARIABLES: [&str; 8] = [
    "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy",
];
