//! How this machine reaches the package registries.

use std::ffi::OsString;

/// None of these leads into the user's home, as a setting for a cache would.
const NAMED: &[&str] = &[
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_REGISTRY",
    "PIP_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
];

/// The variables that a process with an otherwise empty environment needs for that.
pub(crate) fn variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy().to_ascii_uppercase();
        name.ends_with("_PROXY") || name.starts_with("SSL_CERT_") || NAMED.contains(&name.as_str())
    })
}
