//! What git keeps where, read without running git.

mod enclosing;
mod repository;
mod user;

pub(crate) use enclosing::{DIRECTORIES, Enclosing};
pub(super) use repository::Repository;
pub(crate) use user::UserConfig;
