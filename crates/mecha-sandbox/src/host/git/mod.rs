//! What git keeps where, read without running git.

mod repository;
mod user;

pub(super) use repository::Repository;
pub(crate) use user::UserConfig;
