//! Support for the end-to-end tests.
//!
//! The tests also run as another user from copied binaries, so they read nothing from the source
//! tree: fixtures are embedded with `include_str!` and written into a [`Scene`].
#![forbid(unsafe_code)]
#![allow(clippy::expect_used, clippy::panic, reason = "a test that cannot be set up has failed")]

mod binary;
mod engine;
pub mod peers;
mod ran;
mod scene;

pub use binary::mecha_run;
pub use engine::{Engine, engine};
pub use ran::{Ran, ran};
pub use scene::Scene;
