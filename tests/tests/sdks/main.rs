//! The official SDKs as clients of the gateway and as servers behind it.
//! `docs/reference/compatibility.md` names their versions.
//!
//! Each SDK gives the same two programs:
//!
//! - A server, `ERA TRANSPORT`, with one tool. `greet` asks the user for a name, and answers with
//!   its argument, that name and the revision in use.
//! - A client, `ERA TRANSPORT URL` or `ERA stdio COMMAND...`. It calls every tool, answers as Ada,
//!   and prints the revision in use and each tool's text as JSON.
//!
//! The other end of every cell is rmcp in both eras, since that starts fastest.
#![allow(clippy::unwrap_used, clippy::panic, reason = "these are tests")]

/// One test for each cell.
macro_rules! cells {
    ($check:ident: $($name:ident($($argument:expr),*);)*) => {
        $(#[test] fn $name() { $check($($argument),*); })*
    };
}

mod clients;
mod everything;
mod listener;
mod sdk;
mod servers;
mod site;
