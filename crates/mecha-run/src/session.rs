//! The life of the servers behind one subcommand: guarded by a registry, and closed whatever happens.

use mecha::registry::{Registry, RegistryConfig, Session};

use crate::failure::{Code, Failure};
use crate::signals::{ENDING, Signals};
use crate::target::Target;

/// Does `work` on the target's servers unless a signal cuts it short, and closes them.
pub(crate) async fn with_servers(
    target: Target,
    work: impl AsyncFnOnce(Session) -> Result<Code, Failure>,
) -> Result<Code, Failure> {
    let mut signals = Signals::catch(ENDING)?;
    let events = crate::events::open(target.events.as_deref())?;
    let definitions = target.servers.iter().filter_map(|server| server.definition.as_ref().ok());
    definitions.flat_map(|definition| &definition.notes).for_each(|note| tracing::warn!("{note}"));
    crate::descriptors::make_room(target.servers.len());
    // With no cache, since a person who asks wants to hear from the server itself.
    let registry = Registry::new(RegistryConfig {
        workspace: target.here.clone(),
        events,
        ..Default::default()
    });
    registry.reload(target.into_config()).await;
    let outcome = tokio::select! {
        biased;
        signal = signals.next() => Code::Signal(signal),
        // Reported before the close, which can take seconds.
        outcome = work(registry.session(None)) => outcome.unwrap_or_else(|failure| failure.report()),
    };
    // A signal now means "stop waiting": leaving the runtime kills what is left.
    tokio::select! {
        () = registry.shutdown() => Ok(outcome),
        signal = signals.next() => Ok(Code::Signal(signal)),
    }
}
