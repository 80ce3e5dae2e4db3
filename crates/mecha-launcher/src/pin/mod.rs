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

mod prepared;
mod take;

pub use mecha_pins::{Drift, code_drift, compare, diff, tool_drift};

pub use self::prepared::Prepared;
pub use self::take::{take, take_pinned, take_with};
