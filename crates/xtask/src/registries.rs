//! How this machine reaches the package registries. The end-to-end tests include this file too.

/// None of these leads into the user's home, as a setting for a cache would.
const NAMES: &[&str] = &[
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_REGISTRY",
    "PIP_CERT",
    "PIP_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
];

/// The proxies, certificates and registries that a process with an empty environment needs.
pub(crate) fn variables() -> impl Iterator<Item = (String, String)> {
    let text = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    text.filter(|(name, _)| {
        let name = name.to_ascii_uppercase();
        name.ends_with("_PROXY") || name.starts_with("SSL_CERT_") || NAMES.contains(&name.as_str())
    })
}
