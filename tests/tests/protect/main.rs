//! `mecha-run protect`: what it writes, what it grants, and putting it all back.
#![allow(clippy::unwrap_used, reason = "a test that cannot be set up has failed")]

mod cached;
mod dialects;
mod files;
mod grants;
mod manage;
mod new_user;
mod one_store;
mod projects;
mod site;
mod translated;
mod trials;
mod verdicts;
