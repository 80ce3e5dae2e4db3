//! Many servers, with restarts, drift checks and the interlock.
//!
//! ```no_run
//! use mecha::config::Loader;
//! use mecha::registry::{Registry, RegistryConfig};
//! use mecha::tool::ToolCtx;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let registry = Registry::new(RegistryConfig { workspace: ".".into(), cache: true,
//! ..Default::default() }); registry.reload(Loader::from_env().load("mecha.toml")?).await;
//!
//! // One session for each conversation, since the interlock follows what that has taken in.
//! let session = registry.session(None);
//! for tool in session.list().await.tools {
//!     if tool.name() == "git__git_status" {
//!         tool.call(serde_json::json!({"repo_path": "."}), &ToolCtx::default()).await?;
//!     }
//! }
//! registry.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod cache;
mod drift;
mod fast_path;
mod gated_host;
mod handle;
mod interlock;
mod methods;
mod pool;
mod rounds;
mod running_tasks;
mod seen;
mod session;
mod sources;
mod starter;
mod supervisor;
mod table;
mod tenant;
#[cfg(test)]
mod tests;
mod tool_set;

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::{join_all, select_all};
use mecha_config::{ConfigFile, Definition, Interlock};
pub use mecha_denials::AskHosts;
use mecha_env::HostEnv;
use mecha_mcp::{Host, McpError, McpErrorKind};
use mecha_state::lock;
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, watch};

pub use self::handle::State;
use self::handle::{ServerHandle, Setting, Want};
pub use self::interlock::Ask;
pub use self::session::{Catalog, OnlyServer, Served, Session};
use self::starter::{SandboxStarter, Starter};
use self::table::{Instances, Table};

pub use self::tenant::Tenant;
use crate::sandbox::Events;

/// Closing takes a little over two seconds at worst; a container's removal may add to that.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
/// How many local servers start at once. Hundreds would share the cores until all ran out of time.
const MAX_CONCURRENT_STARTS: usize = 32;

/// What all of a registry's servers share. Build it with `..Default::default()`.
#[derive(Clone, Default)]
pub struct RegistryConfig {
    /// The workspace of every server whose policy names no other.
    pub workspace: PathBuf,
    /// Where events go.
    pub events: Events,
    /// Answers the servers' own requests.
    pub host: Option<Arc<dyn Host>>,
    /// The host's variables, in place of this process's.
    pub env: Option<HostEnv>,
    /// Keep tool lists in the user's cache directory, so that a later registry lists without starting.
    pub cache: bool,
    /// Tools keep their own names. This is for a registry of one server or group.
    pub unprefixed: bool,
    /// Lets the host of a call be [asked](Host::choose) for a host that its server is not allowed.
    /// Its user can then widen the policy, so leave this out where callers are not the policy's owner.
    pub ask_hosts: Option<AskHosts>,
}

/// Starts servers when they are first needed, restarts them, and keeps drifted ones from being called.
///
/// Clones, sessions and their tools share it. Dropping the last of them closes its servers.
#[derive(Clone)]
pub struct Registry(Arc<Inner>);

struct Inner {
    shared: Arc<Shared>,
    table: Mutex<Table>,
}

/// What the supervisors share of the registry, or of the tenant or session that owns them.
struct Shared {
    config: RegistryConfig,
    starter: Arc<dyn Starter>,
    shut_down: watch::Sender<bool>,
    changed: watch::Sender<()>,
    starts: Semaphore,
}

impl Registry {
    /// A registry with no server yet.
    pub fn new(config: RegistryConfig) -> Self {
        let starter = Arc::new(SandboxStarter::new(&config));
        Self::with_starter(config, starter)
    }

    fn with_starter(config: RegistryConfig, starter: Arc<dyn Starter>) -> Self {
        let shared = Shared::new(config, starter);
        Self(Arc::new(Inner { table: Mutex::new(Table::new(shared.clone())), shared }))
    }

    /// Makes `file` the config, the first time too. It starts nothing.
    ///
    /// An unchanged server keeps its connection, and so does one whose entry has an error. A changed
    /// or removed one is closed once its start and its calls in flight have ended, and is gone when
    /// this returns. Its later calls wait for that. Once first polled, this goes on even if it is dropped.
    ///
    /// If a server is removed or [loses a grant](Definition::narrows), its calls get five seconds.
    pub async fn reload(&self, file: ConfigFile) {
        let closing = self.edit(|table, closing| {
            let enabled: Vec<_> = file.entries.into_iter().filter(|entry| entry.enabled).collect();
            let names = enabled.iter().map(|entry| entry.name.clone()).collect();
            let kept: HashSet<_> = enabled.iter().map(|entry| &entry.name).collect();
            for name in std::mem::replace(&mut table.names, names) {
                if !kept.contains(&name) {
                    closing.extend(table.common.set(&name, Err(no_such_server(&name))));
                }
            }
            for entry in enabled {
                let setting = entry
                    .definition
                    .map_err(|error| McpError::new(McpErrorKind::Policy, error.to_string()))
                    .and_then(normalize);
                match (&setting, table.common.setting(&entry.name)) {
                    (Err(error), Some(Ok(_))) => {
                        tracing::warn!("server {:?} stays as it was: {error}", entry.name)
                    }
                    (Ok(new), Some(Ok(old))) if let Some(why) = new.awaited_value(old) => {
                        tracing::warn!("server {:?} stays as it was: {why}", entry.name)
                    }
                    (Ok(new), Some(Ok(old))) if old.pin.is_some() && new.pin.is_none() => {
                        tracing::warn!("server {:?} is no longer pinned", entry.name);
                        closing.extend(table.common.set(&entry.name, setting));
                    }
                    _ => closing.extend(table.common.set(&entry.name, setting)),
                }
            }
            (table.groups, table.interlock) = (file.groups, file.interlock);
        });
        join_all(closing).await;
    }

    /// Adds a server, or changes the one of its name, until the next [`reload`](Self::reload).
    pub async fn add(&self, definition: Definition) -> Result<(), McpError> {
        let name = definition.server.name.clone();
        let definition = normalize(definition)?;
        if self.table().groups.iter().any(|group| group.name == name) {
            return Err(McpError::new(
                McpErrorKind::Policy,
                format!("{name:?} is the name of a group"),
            ));
        }
        let closing = self.edit(|table, closing| {
            closing.extend(table.common.set(&name, Ok(definition)));
            if !table.names.contains(&name) {
                table.names.push(name);
            }
        });
        join_all(closing).await;
        if *self.0.shared.shut_down.borrow() { Err(handle::shut_down()) } else { Ok(()) }
    }

    /// Makes this the definition of the server of its name from its next start on. One that is running
    /// goes on as it is, so this is no way to take a grant away.
    pub fn stage(&self, definition: Definition) {
        let name = definition.server.name.clone();
        self.table().common.stage(&name, normalize(definition));
    }

    /// If a change of the server of this name is waiting for calls in flight, cuts them off once they
    /// have held it up for five seconds. This is for a grant that must be taken away soon.
    pub fn hurry(&self, server: &str) {
        self.table().instances_of(server).for_each(ServerHandle::hurry);
    }

    /// Closes a server and forgets it.
    pub async fn remove(&self, server: &str) -> Result<(), McpError> {
        let name = self.handle(server)?.name;
        let closing = self.edit(|table, closing| {
            table.names.retain(|own| *own != name);
            closing.extend(table.common.set(&name, Err(no_such_server(&name))));
        });
        join_all(closing).await;
        Ok(())
    }

    /// Starts a server now, even one that is degraded or was blocked, and checks it anew.
    pub async fn start(&self, server: &str) -> Result<(), McpError> {
        self.handle(server)?.need(Want::Start).await.map(drop)
    }

    /// Closes a server, or cancels its start, and makes it cold whatever it was. It is safe to
    /// repeat, and goes on even if it is dropped. Sessions' own instances of it are stopped too.
    pub async fn stop(&self, server: &str) -> Result<(), McpError> {
        let name = self.handle(server)?.name;
        let closing: Vec<_> = self.table().instances_of(&name).map(ServerHandle::stop).collect();
        join_all(closing).await;
        Ok(())
    }

    /// A server's state, by its name or label.
    pub fn state(&self, server: &str) -> Option<State> {
        self.handle(server).ok().map(|handle| handle.state())
    }

    /// Every server's label and state, in the config's order.
    pub fn states(&self) -> Vec<(String, State)> {
        self.tenant_states(None)
    }

    /// Sets what happens when a session's interlock is tripped, until the next
    /// [`reload`](Self::reload).
    pub fn set_interlock(&self, mode: Interlock) {
        self.table().interlock = mode;
    }

    /// Opens a session, whose interlock has seen nothing yet. `ask` puts its questions to the user.
    ///
    /// It uses the registry's one instance of each server, whatever `share` says.
    pub fn session(&self, ask: Option<Arc<dyn Ask>>) -> Session {
        Session::new(self.clone(), ask, None, self.0.shared.config.events.clone())
    }

    /// Opens a session that gets its own instance of each server with `share = false`, started when
    /// it is first needed and checked like any other. `host` answers and hears those instances, and
    /// is held until the session is [closed](Session::close) or dropped. This needs a tokio runtime.
    pub fn isolated_session(&self, ask: Option<Arc<dyn Ask>>, host: Arc<dyn Host>) -> Session {
        self.tenant_session(None, ask, host)
    }

    /// Listens, from now on, for the merged list of tools to change.
    pub fn changes(&self) -> Changes {
        Changes(vec![self.0.shared.changed.subscribe()])
    }

    /// Sends every running server a notification, apart from sessions' own instances.
    pub fn notify(&self, method: &str, params: Option<&RawValue>) {
        let table = self.table();
        let handles =
            table.tenants.values().flat_map(Instances::handles).chain(&table.common.active);
        handles.for_each(|handle| handle.notify(method, params));
    }

    /// Sends one server a notification, if it is running.
    pub fn notify_one(&self, server: &str, method: &str, params: Option<&RawValue>) {
        if let Ok(handle) = self.handle(server) {
            handle.notify(method, params);
        }
    }

    /// Closes every server at once, starting ones too, and waits for them under one deadline.
    ///
    /// It is final: nothing starts afterwards. It is safe to repeat, and goes on even if it is dropped.
    pub async fn shutdown(&self) {
        let gone = self.table().shut_down().map(ServerHandle::gone).collect();
        wait_for_exit(gone).await;
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        lock(&self.0.table)
    }

    /// Changes the table, and gives what must close because of it.
    fn edit(&self, change: impl FnOnce(&mut Table, &mut Vec<handle::Done>)) -> Vec<handle::Done> {
        let (mut table, mut closing) = (self.table(), Vec::new());
        let before = (table.names.clone(), table.groups.clone());
        change(&mut table, &mut closing);
        table.update_instances(&mut closing);
        if !closing.is_empty() || before != (table.names.clone(), table.groups.clone()) {
            self.0.shared.changed.send_replace(());
        }
        closing
    }

    fn handle(&self, server: &str) -> Result<ServerHandle, McpError> {
        self.table().common.find(server).cloned().ok_or_else(|| no_such_server(server))
    }
}

impl Shared {
    fn new(config: RegistryConfig, starter: Arc<dyn Starter>) -> Arc<Self> {
        let (shut_down, changed) = (watch::Sender::new(false), watch::Sender::new(()));
        Arc::new(Self {
            config,
            starter,
            shut_down,
            changed,
            starts: Semaphore::new(MAX_CONCURRENT_STARTS),
        })
    }

    /// One for instances that talk to another host, and whose events may name a `caller`. Call it
    /// with the table locked, so that no shutdown misses it.
    fn with_host(&self, host: Arc<dyn Host>, caller: Option<&str>) -> Arc<Self> {
        let mut config = RegistryConfig { host: Some(host), ..self.config.clone() };
        let mut starter = self.starter.clone();
        if let Some(caller) = caller {
            config.events = config.events.of_caller(caller);
            starter = starter.with_events(&config.events);
        }
        let own = Self::new(config, starter);
        own.shut_down.send_replace(*self.shut_down.borrow());
        own
    }
}

/// Waits, under one deadline, for servers that have been told to close.
async fn wait_for_exit(gone: Vec<impl Future<Output = ()>>) {
    if tokio::time::timeout(SHUTDOWN_TIMEOUT, join_all(gone)).await.is_err() {
        tracing::warn!("some servers had not ended {SHUTDOWN_TIMEOUT:?} after the shutdown");
    }
}

/// A definition as it is compared and started.
fn normalize(mut definition: Definition) -> Setting {
    // They hold line numbers, which say nothing about the server.
    definition.notes.clear();
    definition.server = crate::target::apply_credential_policy(&definition)?;
    Ok(Arc::new(definition))
}

fn no_such_server(name: &str) -> McpError {
    McpError::new(McpErrorKind::NotFound, format!("there is no server {name:?}"))
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.states()).finish()
    }
}

/// Hears that the tools of a registry or a session may have changed.
#[derive(Debug)]
pub struct Changes(Vec<watch::Receiver<()>>);

impl Changes {
    /// Waits for a change since the last call; several count as one. Safe to cancel.
    pub async fn changed(&mut self) {
        let mut each = Vec::new();
        for source in &mut self.0 {
            each.push(Box::pin(async {
                if source.changed().await.is_err() {
                    std::future::pending().await
                }
            }));
        }
        select_all(each).await;
        self.0.iter_mut().for_each(watch::Receiver::mark_unchanged);
    }
}
