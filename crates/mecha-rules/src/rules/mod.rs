//! The rules on paths, as data. Nothing here runs.

pub mod never_mounted;
pub mod precedence;
pub mod protected;
pub mod secrets;
pub mod system;
