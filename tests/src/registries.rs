//! How this machine reaches the package registries, for a user who has no settings.

use std::process::Command;

use crate::ran;

/// Proxies, certificates, and the settings of pip and uv.
pub fn variables() -> impl Iterator<Item = (String, String)> {
    const STARTS: [&str; 4] = ["SSL_CERT_", "NODE_EXTRA_CA_CERTS", "UV_", "PIP_"];
    std::env::vars().filter(|(name, _)| {
        STARTS.iter().any(|start| name.starts_with(start))
            || name.to_ascii_uppercase().ends_with("_PROXY")
    })
}

/// An `.npmrc` that names the registry of this machine's npm.
pub fn npmrc() -> String {
    let setting = |name| {
        let value = ran(Command::new("npm").args(["config", "get", name]).current_dir("/")).ok();
        if value == "null" { String::new() } else { format!("{name}={value}\n") }
    };
    ["registry", "cafile"].map(setting).concat()
}
