//! Proves that a server is the one you meant, that it requires authentication, and that it serves what was agreed.
//!
//! This is `mecha-run check`. It always asks the live server, and stops at the first step that fails.
//!
//! ```no_run
//! use mecha::config::Definition;
//! use mecha_harness::check::{self, Contract, Setting};
//!
//! # async fn run(definition: Definition) -> std::io::Result<()> {
//! let contract = Contract {
//!     server: Some("mcp-time".into()),
//!     tools: vec!["get_current_time".into()],
//!     ..Default::default()
//! };
//! let setting = Setting { workspace: std::env::current_dir()?, ..Default::default() };
//! let verdict = check::server(&definition, &contract, &setting).await;
//! assert!(verdict.passed(), "{verdict}");
//! # Ok(())
//! # }
//! ```

#[cfg(feature = "http")]
mod auth;
mod classify;
mod connect;
mod contract;
mod session;
mod tool_list;
mod verdict;

use std::path::PathBuf;
use std::time::Duration;

use mecha::config::Definition;
use mecha::env::HostEnv;
use mecha::mcp::McpClient;
use mecha::sandbox::Events;
use tokio::time::{Instant, sleep};

pub use self::contract::{Contract, ReadCall};
pub use self::verdict::{Code, Stage, Step, Verdict};
use self::verdict::{Failure, Recorder};

/// The time between two attempts to reach a server.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// Where a check runs, and how long it waits. Build it with `..Default::default()`.
#[derive(Clone, Default)]
pub struct Setting {
    /// The workspace of a local server, unless its policy names another.
    pub workspace: PathBuf,
    /// Receives the events of a local server's connections.
    pub events: Events,
    /// The host's variables, in place of this process's.
    pub host_env: Option<HostEnv>,
    /// For how long a server that is [unreachable](Code::Unreachable) is checked again.
    pub wait: Duration,
}

/// Starts or connects to a server, holds it to `contract`, its `expected_tools` and its pin, and
/// closes it. Its `on_drift` does not soften that.
pub async fn server(definition: &Definition, contract: &Contract, setting: &Setting) -> Verdict {
    let began = Instant::now();
    loop {
        let mut recorder = Recorder::new(definition.server.label());
        if let Some(client) = connect::open(&mut recorder, definition, contract, setting).await {
            session::examine(&mut recorder, &client, definition, contract).await;
            client.close().await;
        }
        let (verdict, left) = (recorder.finish(), setting.wait.saturating_sub(began.elapsed()));
        if verdict.code() != Code::Unreachable || left.is_zero() {
            return verdict;
        }
        sleep(left.min(RETRY_INTERVAL)).await;
    }
}

/// Holds a server that is connected already to `contract`, and leaves it open.
///
/// What concerns connecting, such as [`Contract::require_auth`], cannot be tested from inside, and
/// is [`Code::Usage`].
pub async fn client(client: &McpClient, contract: &Contract) -> Verdict {
    let definition = Definition::new(client.config().clone(), Default::default());
    let mut recorder = Recorder::new(definition.server.label());
    match contract.remote_part() {
        Some(flag) => {
            let why = format!("is connected already, so `{flag}` cannot be applied");
            recorder.fail(Stage::Setup, Failure::new(Code::Usage, why));
        }
        None => session::examine(&mut recorder, client, &definition, contract).await,
    }
    recorder.finish()
}
