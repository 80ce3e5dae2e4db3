//! The environment allowlist, and keeping granted values out of messages.
#![forbid(unsafe_code)]

mod allowlist;

pub use allowlist::{Allowlist, ChildEnv, EnvError, HostEnv, Source};
