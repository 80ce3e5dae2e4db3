//! The HTTP client: the platform's TLS roots, the host's proxy variables, and no redirect.

use mecha_env::HostEnv;

use crate::McpError;

pub(crate) fn client(_env: &HostEnv) -> Result<reqwest::Client, McpError> {
    let _installed_already = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    builder.build().map_err(|error| McpError::other(error.to_string()))
}
