//! Which files a confined server may not change or read.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! [`rules`] has the rules as data. A [`Checker`] applies them, with one launch's [`Policy`], to a
//! path that leads through no link. Nothing here changes a file.
#![forbid(unsafe_code)]

mod check;
pub mod content;
mod denial;
pub mod git_directory;
mod look;
mod pattern;
mod policy;
mod references;
pub mod rules;
pub mod search;
mod spelling;
#[cfg(test)]
mod tests;

pub use check::{Change, Checker, Permit, Reading};
pub use denial::{Cause, Denial, shell_word};
pub use pattern::{is_kernel, is_listed, is_optional_write, is_secret, protected_reason};
pub use policy::{Policy, Scope};
