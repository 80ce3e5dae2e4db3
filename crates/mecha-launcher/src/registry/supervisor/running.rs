//! A server that is running: checking its tools, lending it out, and noticing its end.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mecha_config::Definition;
use mecha_mcp::{Epoch, McpClient, McpError, ToolDefinition};
use mecha_sandbox::EventKind;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::starting::{Listed, list};
use super::{End, Supervisor};
use crate::footing::Footing;
use crate::pin::Drift;
use crate::registry::cache::Cache;
use crate::registry::drift;
use crate::registry::offer::Offer;
use crate::registry::slot::{Answer, Command, Lease, State, Want};

/// How long calls in flight may go on once the server's config has changed.
const DRAIN: Duration = Duration::from_secs(5);
/// The least time between two listings. It doubles, up to the second, while each is needed at once,
/// so that no server can make them spin.
const PACE: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(1)];

struct Run<'a> {
    definition: &'a Definition,
    footing: &'a Footing,
    client: &'a McpClient,
    /// The drift that has been reported already.
    reported: Drift,
    leases_out: usize,
    returns: mpsc::UnboundedSender<bool>,
}

impl Supervisor {
    /// Serves until the server must close, and says why.
    pub(super) async fn serve(
        &mut self,
        definition: &Definition,
        footing: &Footing,
        client: &McpClient,
        (mut checked, tools): Listed,
    ) -> End {
        let (returns, mut returned) = mpsc::unbounded_channel();
        let mut run =
            Run { definition, footing, client, reported: Drift::default(), leases_out: 0, returns };
        let mut changes = client.tool_changes();
        let mut offer = match self.check(&mut run, tools) {
            Ok(offer) => offer,
            Err(end) => return end,
        };
        self.lend(&mut run, &offer, checked);

        let mut listing: Option<BoxFuture<'_, Result<Listed, McpError>>> = None;
        let (mut idle_since, mut next_listing, mut drained_by) =
            (Instant::now(), Instant::now(), None);
        let mut pace = PACE[0];
        loop {
            if listing.is_none() {
                let wants_fresh = self
                    .waiters
                    .iter()
                    .any(|waiter| matches!(waiter.want, Want::Refresh | Want::Start));
                if wants_fresh || client.epoch() != checked {
                    pace = if Instant::now() < next_listing + pace {
                        PACE[1].min(pace * 2)
                    } else {
                        PACE[0]
                    };
                    listing = Some(Box::pin(async move {
                        until(Some(next_listing).filter(|at| *at > Instant::now()), async {}).await;
                        list(client).await
                    }));
                } else {
                    self.lend(&mut run, &offer, checked);
                }
            }
            let unused = run.leases_out == 0 && self.waiters.is_empty();
            let closes_at = match self.inbox.deferred.is_empty() {
                true => definition
                    .idle_timeout
                    .filter(|_| unused)
                    .and_then(|timeout| idle_since.checked_add(timeout)),
                false if unused => return End::Closed,
                false => Some(*drained_by.get_or_insert_with(|| Instant::now() + DRAIN)),
            };
            let is_listing = listing.is_some();
            tokio::select! {
                biased;
                Some(served) = returned.recv() => {
                    (run.leases_out, idle_since) = (run.leases_out - 1, Instant::now());
                    self.failures = if served { 0 } else { self.failures };
                }
                listed = async { listing.as_mut()?.await.into() }, if is_listing => {
                    let Some(listed): Option<Result<Listed, McpError>> = listed else { continue };
                    (listing, next_listing) = (None, Instant::now() + pace);
                    match listed.map_err(End::Failed).and_then(|(epoch, tools)| Ok((epoch, self.check(&mut run, tools)?))) {
                        Ok(fresh) => (checked, offer) = fresh,
                        Err(end) => return end,
                    }
                    // If they have changed again, these leases find that out when they are used.
                    self.lend(&mut run, &offer, checked);
                }
                error = client.ended() => return End::Failed(error),
                command = self.inbox.receive() => match command {
                    Some(Command::Need(need)) if self.inbox.deferred.is_empty() => self.waiters.push(need),
                    Some(Command::Notify(method, params)) => client.notify(&method, params.as_deref()),
                    Some(stop @ Command::Stop(_)) => {
                        self.inbox.deferred.push_back(stop);
                        return End::Closed;
                    }
                    Some(command) => self.inbox.deferred.push_back(command),
                    None => return End::Closed,
                },
                true = changes.changed(), if !is_listing => {}
                () = until(closes_at, pending()) => return End::Closed,
            }
        }
    }

    /// Judges a listing. If the server may be called, it is ready after this.
    fn check(&mut self, run: &mut Run<'_>, tools: Vec<ToolDefinition>) -> Result<Arc<Offer>, End> {
        let Run { definition, footing, client, .. } = *run;
        let found = drift::of(definition, footing, &tools);
        let safe = drift::quoted(&found, |name| client.quote(name));
        if drift::blocks(definition, &found) {
            return Err(End::Drifted(safe));
        }
        if let Some(cache) = Cache::of(&self.shared.config, definition) {
            cache.store(definition, footing, client.server_info(), &tools);
        }
        let offer = self.publish(definition, footing, client.server_info().clone(), tools);
        self.gate.send_replace(true);
        if self.status.borrow().state != State::Ready {
            self.enter(State::Ready);
            self.emit(EventKind::Started);
            self.shared.config.host.iter().for_each(|host| host.started(definition.server.label()));
        }
        if std::mem::replace(&mut run.reported, found) != run.reported && !safe.is_empty() {
            tracing::warn!("{}", drift::summary(definition, &safe));
            self.emit(drift::violation(definition, safe));
        }
        Ok(offer)
    }

    fn lend(&mut self, run: &mut Run<'_>, offer: &Arc<Offer>, checked: Epoch) {
        for waiter in self.waiters.drain(..) {
            let lease = (waiter.want != Want::Offer).then(|| {
                run.leases_out += 1;
                Lease {
                    name: self.name.clone(),
                    label: run.definition.server.label().to_owned(),
                    client: run.client.clone(),
                    checked,
                    served: false,
                    returns: run.returns.clone(),
                }
            });
            let _gave_up = waiter.reply.send(Ok(Answer { offer: offer.clone(), lease }));
        }
    }
}

/// Waits until `time`, or without one for `otherwise`.
async fn until(time: Option<Instant>, otherwise: impl Future<Output = ()>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => otherwise.await,
    }
}
