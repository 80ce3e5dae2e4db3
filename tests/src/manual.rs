//! The pages of the manual whose Rust examples are compiled, as doc tests.

#[doc = include_str!("../../docs/embedding.md")]
mod embedding {}

#[doc = include_str!("../../docs/test-server.md")]
mod test_server {}
