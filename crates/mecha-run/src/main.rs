//! A sandboxed launcher for MCP servers.

fn main() {}
