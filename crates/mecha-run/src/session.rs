//! The life of the servers behind one subcommand: started together, and closed whatever happens.

use std::path::PathBuf;
use std::sync::Arc;

use mecha::config::Definition;
use mecha::mcp::McpClient;
use mecha::sandbox::{Events, Sandbox};
use mecha::tool::{self, Tool};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::failure::{Code, Failure};
use crate::signals::{ENDING, Signals};
use crate::target::Target;

/// What the servers offer.
#[derive(Default)]
pub(crate) struct Offer {
    /// Their tools, in the file's order. No two have the same name.
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    /// Those that answered.
    pub(crate) servers: Vec<Started>,
    /// The others, by name.
    pub(crate) failures: Vec<(String, Failure)>,
}

pub(crate) struct Started {
    /// What its tools give as their server.
    pub(crate) label: String,
    pub(crate) confined: bool,
}

/// Starts the target's servers, does `work` unless a signal cuts it short, and closes them.
pub(crate) async fn with_servers(
    target: Target,
    work: impl AsyncFnOnce(Offer) -> Result<Code, Failure>,
) -> Result<Code, Failure> {
    let mut signals = Signals::catch(ENDING)?;
    let events = crate::events::open(target.events.as_deref())?;
    let (connected, mut clients) = mpsc::unbounded_channel();
    let outcome = tokio::select! {
        biased;
        signal = signals.next() => Code::Signal(signal),
        // Reported before the close, which can take seconds.
        outcome = async { work(start_all(target, events, connected).await).await } => {
            outcome.unwrap_or_else(|failure| failure.report())
        }
    };
    let mut closing = JoinSet::new();
    while let Ok(client) = clients.try_recv() {
        closing.spawn(async move { client.close().await });
    }
    // A signal now means "stop waiting": leaving the runtime kills what is left.
    tokio::select! {
        _ = closing.join_all() => Ok(outcome),
        signal = signals.next() => Ok(Code::Signal(signal)),
    }
}

async fn start_all(
    target: Target,
    events: Events,
    connected: mpsc::UnboundedSender<McpClient>,
) -> Offer {
    let mut starting = JoinSet::new();
    for (index, server) in target.servers.into_iter().enumerate() {
        let start =
            start(server.definition, target.here.clone(), events.clone(), connected.clone());
        starting.spawn(async move { (index, server.name, start.await) });
    }
    let mut outcomes = starting.join_all().await;
    outcomes.sort_by_key(|(index, ..)| *index);

    let mut offer = Offer::default();
    for (_, name, outcome) in outcomes {
        match outcome {
            Ok((server, tools)) => {
                offer.servers.push(server);
                offer.tools.extend(tools);
            }
            Err(failure) => offer.failures.push((name, failure)),
        }
    }
    Offer { tools: tool::merge(offer.tools), ..offer }
}

async fn start(
    definition: Result<Definition, Failure>,
    here: PathBuf,
    events: Events,
    connected: mpsc::UnboundedSender<McpClient>,
) -> Result<(Started, Vec<Arc<dyn Tool>>), Failure> {
    let Definition { server, sandbox, notes, .. } = definition?;
    notes.iter().for_each(|note| tracing::warn!("{note}"));
    let client =
        McpClient::connect(&server, &Sandbox::new(sandbox).with_events(events), &here).await?;
    let _too_late_to_be_closed = connected.send(client.clone());
    let started =
        Started { label: server.label().to_owned(), confined: client.report().confined() };
    Ok((started, client.list_tools().await?))
}
