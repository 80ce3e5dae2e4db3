//! `mecha-run protect`: what it writes, what it grants, and putting it all back.
#![allow(clippy::unwrap_used, reason = "a test that cannot be set up has failed")]

mod files;
mod grants;
mod new_user;
mod projects;
mod site;
mod trials;
