//! Start MCP servers with only what they were granted, and call their tools.
