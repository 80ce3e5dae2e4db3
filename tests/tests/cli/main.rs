//! `mecha-run`, driven as a user drives it.
#![cfg(test)]

mod call;
mod completions;
mod config;
mod dialects;
mod explain;
mod history;
mod passthrough;
mod run;
mod terminal;
mod tools;
mod usage;
