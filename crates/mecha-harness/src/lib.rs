//! Test MCP servers and their confinement.
