//! What a confined process really gets, seen from inside it, through the built `mecha-run`.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test that cannot be set up has failed")]

mod aliases;
mod backend;
mod command;
mod discard;
mod environment;
mod fallback;
mod git;
mod git_config;
mod git_subdirectory;
mod grants;
mod guards;
mod home;
mod home_keys;
mod hosts;
mod library;
mod lifetime;
mod saved;
mod shell;
mod stale;
mod suite;
mod supervised;
