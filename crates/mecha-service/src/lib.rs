//! What `mecha-run serve` needs to run unattended: readiness, metrics, reloads, and a PID 1.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-gateway`.
#![forbid(unsafe_code)]

mod exporter;
pub mod init;
mod metrics;
mod readiness;
mod service;

pub use self::service::{Service, reload_on_change};
