//! Pins: what was approved of a server, and how a server differs from that.
//!
//! ```no_run
//! use mecha::config::{Definition, McpServerConfig, SandboxConfig};
//! use mecha::sandbox::Events;
//!
//! # async fn run(server: McpServerConfig, policy: SandboxConfig) -> Result<(), Box<dyn std::error::Error>> {
//! let mut definition = Definition::new(server, policy);
//! let pin = mecha::pin::take(&definition, &std::env::current_dir()?, &Events::default()).await?;
//! print!("{}", mecha::pin::diff("notes", None, Some(&pin)));
//! definition.set_pin(Some(pin));
//! # Ok(())
//! # }
//! ```

mod diff;
mod drift;
mod form;
mod grants;
mod prepared;
mod redact;
mod take;
#[cfg(test)]
mod tests;

pub use self::diff::diff;
pub use self::drift::{Drift, code_drift, compare, tool_drift};
pub(crate) use self::drift::{launch_drift, pinned_hints};
pub use self::prepared::Prepared;
pub use self::take::{take, take_with};
