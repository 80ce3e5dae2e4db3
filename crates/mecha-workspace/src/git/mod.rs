//! What git keeps where, read without running git.

mod repository;
mod user;

pub use repository::Repository;
pub use user::{Identity, UserConfig};
