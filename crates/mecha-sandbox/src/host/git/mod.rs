//! What git keeps where, read without running git.

mod enclosing;
mod repository;
mod user;

pub(crate) use enclosing::Enclosing;
pub(super) use repository::Repository;
pub(crate) use user::UserConfig;
