//! What a policy means for the capabilities of a server's tools.

use serde::Serialize;

use crate::{McpServerConfig, Remote};

/// What the policy lets a server's tools do, whatever they say of themselves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Grants {
    /// It has a workspace, a mount, or a variable from the host.
    pub private_data: bool,
    /// It was granted hosts or the network.
    pub network: bool,
}

impl Grants {
    /// Those of a remote server, which is on the network whatever the policy says.
    pub fn remote(server: &McpServerConfig) -> Self {
        let sends_hosts_own =
            |remote: &Remote| !remote.headers_from.is_empty() || remote.oauth.is_some();
        let private_data = !server.env_expanded.is_empty()
            || !server.host_files.is_empty()
            || server.remote.as_ref().is_some_and(sends_hosts_own);
        Self { private_data, network: true }
    }
}
