//! The MCP client of mecha.
