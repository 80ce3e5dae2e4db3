//! Facts about the host, gathered before a plan is made.

pub(crate) mod walk;
