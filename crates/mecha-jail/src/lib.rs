//! Linux confinement.

/// Lets this program serve as the helper.
pub fn init() {}
