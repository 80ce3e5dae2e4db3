//! `uvx` and `pipx run` lines, from an index and a git server that the tests run, and from the real one.
#![allow(clippy::unwrap_used, reason = "a test that cannot be set up has failed")]

mod docker;
mod interpreters;
mod published;
mod settings;
mod sources;
mod user;
mod uv_run;
mod versions;
mod wheels;
