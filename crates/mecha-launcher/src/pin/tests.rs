//! Drift and diffs, on made-up servers.
