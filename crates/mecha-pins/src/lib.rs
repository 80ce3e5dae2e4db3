//! What a pin records of a server, and how a server differs from its pin. Nothing here starts one.
#![forbid(unsafe_code)]

mod context;
mod diff;
mod drift;
mod form;
pub mod grants;
mod packages;
mod record;
mod redact;
#[cfg(test)]
mod tests;

pub use self::context::Context;
pub use self::diff::diff;
pub use self::drift::{Drift, code_drift, compare, launch_drift, pinned_hints, tool_drift};
pub use self::grants::{regranted, with_own_grants};
pub use self::packages::{has_other_code, new_install_scripts};
pub use self::record::{pinned_context, pinned_tools};
pub use self::redact::PinRedactor;
