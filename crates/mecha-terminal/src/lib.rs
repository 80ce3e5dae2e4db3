//! Writing to a terminal: colour, tables, progress, questions, and a standard error that never blocks.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

pub mod ask;
pub mod json_log;
pub mod progress;
pub mod stderr;
pub mod style;
pub mod table;
