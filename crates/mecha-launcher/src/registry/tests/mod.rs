//! The registry's rules, in virtual time, against servers in memory. Each refusal is judged by what
//! the server received.

mod auto;
mod drift;
mod fast_path;
mod gate;
mod groups;
mod interlock;
mod isolation;
mod lifecycle;
mod pins;
mod reload;
mod tenants;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use mecha_config::{ConfigFile, Definition, Entry, McpServerConfig, SandboxConfig};
use mecha_mcp::McpError;
use mecha_mcp::tool::ToolCtx;
use serde_json::value::to_raw_value;

use self::upstream::{Upstream, World};
use super::{Registry, RegistryConfig, Session, State};
use crate::sandbox::{EventKind, EventStream, Events};

const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    registry: Registry,
    session: Session,
    world: World,
    events: EventStream,
}

fn server(name: &str) -> Definition {
    Definition::new(
        McpServerConfig { name: name.into(), command: "fake".into(), ..Default::default() },
        SandboxConfig::default(),
    )
}

fn file(servers: impl IntoIterator<Item = Definition>) -> ConfigFile {
    let mut file = ConfigFile::default();
    file.entries = servers.into_iter().map(Entry::new).collect();
    file
}

async fn call(session: &Session, name: &str) -> Result<String, McpError> {
    let arguments = to_raw_value(&serde_json::json!({})).unwrap();
    session.call(name, &arguments, &ToolCtx::default()).await.map(|output| output.content)
}

/// Lets every task run until none has anything to do.
async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

impl Rig {
    async fn new(servers: impl IntoIterator<Item = Definition>) -> Self {
        Self::with(RegistryConfig::default(), file(servers)).await
    }

    async fn with(config: RegistryConfig, file: ConfigFile) -> Self {
        let ((sink, events), world) = (Events::stream(), World::default());
        let registry = Registry::with_starter(
            RegistryConfig { events: sink, ..config },
            Arc::new(world.clone()),
        );
        registry.reload(file).await;
        Self { session: registry.session(None), registry, world, events }
    }

    fn up(&self, name: &str) -> Arc<Upstream> {
        self.world.upstream(name)
    }

    async fn call(&self, name: &str) -> Result<String, McpError> {
        call(&self.session, name).await
    }

    async fn tools(&self) -> Vec<String> {
        self.session.list().await.tools.iter().map(|tool| tool.name().to_owned()).collect()
    }

    fn state(&self, name: &str) -> &'static str {
        self.registry.state(name).as_ref().map_or("absent", State::name)
    }

    /// The events since the last look, each in a word or two.
    fn events(&mut self) -> Vec<String> {
        let words = |kind| match kind {
            EventKind::StateChanged { state, .. } => state.to_owned(),
            EventKind::Violation { mode, added, .. } => {
                format!("violation {mode} {}", added.join(","))
            }
            EventKind::Call { outcome, .. } => format!("call {outcome}"),
            EventKind::Interlock { action, .. } => format!("interlock {action}"),
            other => format!("{other:?}").to_lowercase(),
        };
        std::iter::from_fn(|| self.events.try_next()).map(|event| words(event.kind)).collect()
    }
}
