//! The parts that follow the config, behind one handle.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mecha::sandbox::Event;
use mecha_config::{Backend, ConfigFile, Definition};
use mecha_gateway::Health;
use rustix::process::{Signal, getpid, kill_process};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::metrics::Metrics;
use crate::{exporter, readiness};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

type Observer = Box<dyn Fn(&Event) + Send + Sync>;

/// One gateway's readiness and metrics. Each costs nothing until it is turned on.
#[derive(Default)]
pub struct Service {
    health: Health,
    metrics: Option<Arc<Metrics>>,
    /// Those that the config needs.
    backends: watch::Sender<Vec<Backend>>,
}

impl Service {
    /// Serves metrics at `address` from now on, and returns the address that was bound.
    pub async fn serve_metrics(&mut self, address: SocketAddr) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind(address).await?;
        let bound = listener.local_addr()?;
        let (metrics, health) = (self.metrics.insert(Arc::default()).clone(), self.health.clone());
        tokio::spawn(exporter::serve(listener, Arc::new(move || metrics.text(health.sessions()))));
        Ok(bound)
    }

    /// What the metrics must be told of each event, if they are on.
    pub fn observer(&self) -> Option<Observer> {
        let metrics = self.metrics.clone()?;
        Some(Box::new(move |event| metrics.record(event)))
    }

    /// Begins to try the config's backends. The gateway that is given this is ready once they work.
    pub fn check_readiness(&self) -> Health {
        self.health.set_problem(Some("confinement has not been tried yet".into()));
        tokio::spawn(readiness::keep(self.backends.subscribe(), self.health.clone()));
        self.health.clone()
    }

    /// Says that this is the config now.
    pub fn configured(&self, file: &ConfigFile) {
        self.backends.send_replace(readiness::backends(definitions(file)));
        if let Some(metrics) = &self.metrics {
            let servers = definitions(file).map(|it| it.server.label());
            metrics.set_servers(servers.chain(file.groups.iter().map(|it| &*it.name)));
        }
    }

    /// Counts a reload.
    pub fn reloaded(&self, is_ok: bool) {
        if let Some(metrics) = &self.metrics {
            metrics.reloaded(is_ok);
        }
    }
}

fn definitions(file: &ConfigFile) -> impl Iterator<Item = &Definition> {
    file.entries.iter().filter(|entry| entry.enabled).flat_map(|entry| &entry.definition)
}

/// Sends this process SIGHUP whenever a [watched](mecha_config::watch) file has changed.
pub async fn reload_on_change() {
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        // On another thread, since a network file system can take long to answer.
        if tokio::task::spawn_blocking(mecha_config::watch::poll).await.unwrap_or(false) {
            let _always_allowed = kill_process(getpid(), Signal::HUP);
        }
    }
}
