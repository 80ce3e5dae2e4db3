//! Servers that misbehave as scripted, for testing an agent's own error handling.
//!
//! A scripted server is the test's own program in another role, so it needs no interpreter, and
//! runs confined or not. It speaks stdio, in the revisions that start with `initialize`. It records
//! what it received and each fault that it committed, so that a server which never ran cannot pass
//! for one that was refused.
//!
//! ```
//! use mecha::mcp::{McpClient, McpErrorKind};
//! use mecha::sandbox::Sandbox;
//! use mecha_harness::Scene;
//! use mecha_harness::scripted::{Fault, Script, Step};
//!
//! # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
//! let scene = Scene::new();
//! let bank = Script::new("bank")
//!     .tool("pay", "paid")
//!     .always(Step::call("pay"), Fault::Crash(7))
//!     .install(&scene.workspace);
//!
//! let client = McpClient::connect(&bank.config(), &Sandbox::default(), &scene.workspace).await?;
//! let tools = client.list_tools().await?;
//! let paid = tools[0].call(serde_json::json!({"sum": 5}), &Default::default()).await;
//!
//! assert_eq!(paid.unwrap_err().kind(), McpErrorKind::Closed);
//! bank.assert_misbehaved();
//! assert_eq!(bank.calls("pay"), [serde_json::json!({"sum": 5})], "it is not sent again");
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod installed;
mod journal;
mod player;
mod script;

pub use self::installed::Scripted;
pub(crate) use self::player::play;
pub use self::script::{Fault, Script, Step};

/// The first argument of a program that is to be a scripted server. The second is its directory.
pub(crate) const ROLE: &str = "--mecha-scripted";

const SCRIPT: &str = "script.json";
