//! How this machine reaches the package registries, for a user who has no settings.

#[path = "../../crates/xtask/src/registries.rs"]
mod xtask;

use std::process::Command;

use crate::ran;

/// The variables for proxies, certificates and registries.
pub fn variables() -> impl Iterator<Item = (String, String)> {
    xtask::variables()
}

/// An `.npmrc` that names the registry of this machine's npm.
pub fn npmrc() -> String {
    let setting = |name| {
        let value = ran(Command::new("npm").args(["config", "get", name]).current_dir("/")).ok();
        if value == "null" { String::new() } else { format!("{name}={value}\n") }
    };
    ["registry", "cafile"].map(setting).concat()
}
