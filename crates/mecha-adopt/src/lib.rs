//! Rewrites MCP clients' config files, so that each local server starts through `mecha-run serve`.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! A [`Config`] is one client's file. It [proposes](Config::propose) grants for each entry,
//! [applies](Config::protect) the proposals that the caller has tried, and [undoes](Config::undo) them.
//! The [`Inventory`] has every server of the user's, by name. Nothing here starts a server.
#![forbid(unsafe_code)]

mod catalogue;
mod config;
mod disk;
mod error;
mod grants;
mod layers;
mod manage;
mod portable;
mod project;
mod proposal;
mod rewrite;
mod status;
mod text;
pub mod translate;
mod trial;
mod verdict;
mod withheld;

pub use config::Config;
pub use error::AdoptError;
pub use manage::{
    Amendment, Change, Flag, Inventory, Launch, Listener, Live, Notice, Paths, PolicyFlag,
    Protection, Reply, Resolve, Server, Source, Start, Stored,
};
pub use portable::project_of_entry;
pub use proposal::{Launcher, Proposal};
pub use rewrite::Undo;
pub use status::Skip;
pub use trial::Trial;
pub use verdict::{Observed, Verdict, VerdictKind};
pub use withheld::second_store;
