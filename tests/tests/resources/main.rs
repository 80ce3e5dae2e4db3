//! `--memory`, `--cpus` and `--pids` on the native backend, through the built `mecha-run`.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test that cannot be set up has failed")]

mod caller;
mod groups;
mod limits;
mod subtree;
