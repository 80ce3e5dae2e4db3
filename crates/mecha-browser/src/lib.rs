//! `--browser`: which installed browser a server gets, and the files and variables that lead to it.
//!
//! The browser's directory is mounted at [`DIRECTORY`]. Every path at which a server looks for a
//! browser holds one script, `start.sh`, which starts it headless and in its own sandbox.
//! It gets mecha's policies in place of the machine's. Those add the user's CAs from Chrome 132 on.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

mod find;
mod inside;
mod playwright;

pub use find::Browser;
pub use inside::{DIRECTORY, FONT_CACHE, OUTPUT_VARIABLES, PLAYWRIGHT_CACHE, VARIABLES};
