//! `mecha-run`, driven as a user drives it.
#![cfg(test)]

mod call;
mod config;
mod dialects;
mod explain;
mod passthrough;
mod run;
mod tools;
mod usage;
