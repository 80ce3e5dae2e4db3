//! Proves that a server is the one you meant, that it is guarded, and that it serves what was agreed.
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

mod blame;
mod contract;
#[cfg(feature = "http")]
mod guard;
mod opening;
mod session;
mod surface;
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
use self::verdict::{Fault, Record};

/// The time between two attempts to reach a server.
const PAUSE: Duration = Duration::from_millis(500);

/// Where a check runs, and how long it waits. Build it with `..Default::default()`.
#[derive(Clone, Default)]
pub struct Setting {
    /// The workspace of a local server, unless its policy names another.
    pub workspace: PathBuf,
    /// Hears of a local server's connections.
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
        let mut record = Record::new(definition.server.label());
        if let Some(client) = opening::open(&mut record, definition, contract, setting).await {
            session::examine(&mut record, &client, definition, contract).await;
            client.close().await;
        }
        let (verdict, left) = (record.finish(), setting.wait.saturating_sub(began.elapsed()));
        if verdict.code() != Code::Unreachable || left.is_zero() {
            return verdict;
        }
        sleep(left.min(PAUSE)).await;
    }
}

/// Holds a server that is connected already to `contract`, and leaves it open.
///
/// What concerns the way in, such as [`Contract::require_auth`], cannot be tested from inside, and
/// is [`Code::Usage`].
pub async fn client(client: &McpClient, contract: &Contract) -> Verdict {
    let definition = Definition::new(client.config().clone(), Default::default());
    let mut record = Record::new(definition.server.label());
    match contract.remote_part() {
        Some(flag) => {
            let why = format!("is connected already, so `{flag}` cannot be applied");
            record.fail(Stage::Setup, Fault::new(Code::Usage, why));
        }
        None => session::examine(&mut record, client, &definition, contract).await,
    }
    record.finish()
}
