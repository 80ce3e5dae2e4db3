//! Starts `server.py` with a test's script, and observes it from outside.

use std::cell::RefCell;
use std::sync::{Arc, Once};
use std::time::Duration;
use std::{fs, io};

use mecha::config::McpServerConfig;
use mecha::mcp::{McpClient, McpError, McpErrorKind};
use mecha::sandbox::{Sandbox, SandboxConfig};
use mecha::tool::{Tool, ToolCtx, ToolOutput};
use rustix::process::{Pid, test_kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// Far longer than anything should take, so that a hang fails with the error of its timeout.
const TIMEOUT: Duration = Duration::from_secs(40);

pub(crate) struct Scripted {
    pub(crate) config: McpServerConfig,
    pub(crate) policy: SandboxConfig,
    dir: TempDir,
}

impl Scripted {
    /// `script` is Python, indented as a whole by any amount.
    pub(crate) fn new(script: &str) -> Self {
        capture_logs();
        let dir = tempfile::tempdir().unwrap();
        let program = format!("{}\nif True:\n {script}\nserve()\n", include_str!("server.py"));
        fs::write(dir.path().join("server.py"), program).unwrap();
        let config = McpServerConfig {
            name: "s".into(),
            command: "python3".into(),
            args: vec!["-IS".into(), "server.py".into()],
            startup_timeout: TIMEOUT,
            call_timeout: TIMEOUT,
            ..Default::default()
        };
        Self { config, policy: SandboxConfig::default(), dir }
    }

    /// A server with one tool, `work`, that answers with the name by which it was called.
    pub(crate) fn plain() -> Self {
        Self::new("pass")
    }

    pub(crate) fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.config.env.insert(name.into(), value.into());
        self
    }

    pub(crate) async fn connect(&self) -> Result<McpClient, McpError> {
        McpClient::connect(&self.config, &Sandbox::new(self.policy.clone()), self.dir.path()).await
    }

    pub(crate) async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, McpError> {
        self.connect().await.unwrap().list_tools().await
    }

    /// Its first tool, and the client.
    pub(crate) async fn start(&self) -> (Arc<dyn Tool>, McpClient) {
        let client = self.connect().await.unwrap();
        (client.list_tools().await.unwrap().remove(0), client)
    }

    /// A file that the server wrote.
    pub(crate) fn note(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.dir.path().join(name)).ok()
    }

    pub(crate) fn received(&self) -> Vec<Value> {
        let text = self.note("received").unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub(crate) fn received_of(&self, method: &str) -> Vec<Value> {
        self.received().into_iter().filter(|message| message["method"] == method).collect()
    }

    pub(crate) fn is_running(&self) -> bool {
        let pid = self.note("pid").expect("the server has started").parse().unwrap();
        test_kill_process(Pid::from_raw(pid).unwrap()).is_ok()
    }
}

pub(crate) async fn call(tool: &Arc<dyn Tool>, arguments: Value) -> Result<ToolOutput, McpError> {
    tool.call(arguments, &ToolCtx::default()).await
}

pub(crate) async fn until(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, poll).await.expect("the condition never held");
}

/// Checks an error's kind and some of its words, and gives all of them.
#[track_caller]
pub(crate) fn fails<T>(result: Result<T, McpError>, kind: McpErrorKind, words: &str) -> String {
    let Err(error) = result else { panic!("expected {kind:?} with {words:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
    format!("{error}")
}

thread_local! {
    /// Each test and its tasks run on one thread.
    static LOG: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// What this test has logged, at every level.
pub(crate) fn logs() -> String {
    LOG.with_borrow(|log| String::from_utf8(log.clone()).unwrap())
}

fn capture_logs() {
    struct Log;

    impl io::Write for Log {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            LOG.with_borrow_mut(|log| log.write(bytes))
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    static ONCE: Once = Once::new();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    ONCE.call_once(|| subscriber.with_writer(|| Log).init());
}
