//! What a server's config takes from the host: variables and files, by name.

use std::collections::BTreeSet;

use mecha::config::McpServerConfig;
use mecha_config::HostFile;
use mecha_env::Source;
use serde_json::{Value, json};

/// Every host variable that goes to the server, by whatever way.
pub(super) fn variables(server: &McpServerConfig) -> BTreeSet<&str> {
    let sent = server.remote.iter().flat_map(|remote| remote.host_variables());
    let named = server.env_passthrough.iter().chain(server.env_from.values());
    named.chain(&server.env_expanded).chain(sent).map(String::as_str).collect()
}

/// Why the server has the variable `name`, if a file gave it.
pub(super) fn from_file(server: &McpServerConfig, name: &str, source: &Source) -> Option<String> {
    let gives = |file: &&HostFile| {
        let mut given = file.variables.iter().zip(&file.values);
        // A flag may have replaced it.
        given.any(|(variable, value)| variable == name && server.env.get(name) == Some(value))
    };
    let file = server.host_files.iter().find(gives).filter(|_| *source != Source::StandIn);
    file.map(|file| format!("read from {}", file.path.display()))
}

pub(super) fn file_lines(server: &McpServerConfig) -> Vec<String> {
    server.host_files.iter().map(|file| file.path.display().to_string()).collect()
}

pub(super) fn files_json(server: &McpServerConfig) -> Value {
    let file = |file: &HostFile| json!({ "path": file.path.to_string_lossy(), "variables": file.variables });
    server.host_files.iter().map(file).collect()
}
