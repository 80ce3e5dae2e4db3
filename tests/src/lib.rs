//! What the end-to-end tests need beyond `mecha_harness`: this repository's program and its peers.
//!
//! The tests also run as another user from copied binaries, so they read nothing from the source
//! tree: fixtures are embedded with `include_str!` and written into a [`Scene`].
#![forbid(unsafe_code)]
#![allow(clippy::expect_used, reason = "a test that cannot be set up has failed")]

mod binary;
mod caps;
pub mod http;
#[cfg(doctest)]
mod manual;
mod passthrough;
pub mod peers;
pub mod registries;
mod scene;
mod turn;

pub use binary::mecha_run;
pub use caps::{CAPS, cap};
pub use mecha_harness::backends::{Engine, engine};
pub use mecha_harness::{Ran, ran};
pub use passthrough::Passthrough;
pub use scene::{Scene, without_user_namespaces};
pub use turn::queued_at;
