//! Writing a user's file safely, and keeping what it held.

mod backups;
mod replace;
pub(crate) mod served;

pub(crate) use self::backups::Backups;
pub(crate) use self::replace::replace;
