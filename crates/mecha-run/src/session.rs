//! Runs one subcommand's servers in a registry, and closes them whatever happens.

use mecha::registry::{Registry, RegistryConfig, Session};
use mecha_terminal::progress;

use crate::failure::{Code, Failure};
use crate::signals::{Signals, TERMINATING};
use crate::target::Target;

/// Does `work` on the target's servers unless a signal cuts it short, and closes them.
pub(crate) async fn with_servers(
    target: Target,
    work: impl AsyncFnOnce(Session) -> Result<Code, Failure>,
) -> Result<Code, Failure> {
    let mut signals = Signals::catch(TERMINATING)?;
    let (workspace, events) = (target.here.clone(), target.events()?);
    target.log_notes();
    crate::history::note_origins(&target);
    crate::descriptors::raise_limit(target.definitions().map(|it| &it.sandbox), 1);
    // With no cache, since a person who asks wants the server's current answer.
    let registry = Registry::new(RegistryConfig { workspace, events, ..Default::default() });
    let waiting = progress::step(&format!("waiting for {}", target.summary()));
    registry.reload(target.file).await;
    let outcome = tokio::select! {
        biased;
        signal = signals.next() => Code::signal(signal),
        // Reported before the close, which can take seconds.
        outcome = work(registry.session(None)) => outcome.unwrap_or_else(|failure| failure.report()),
    };
    drop(waiting);
    let _stopping = progress::step("stopping");
    // A signal now means "stop waiting": leaving the runtime kills what is left.
    tokio::select! {
        () = registry.shutdown() => Ok(outcome),
        signal = signals.next() => Ok(Code::signal(signal)),
    }
}
