//! A server that is running: checking its tools, lending it out, and noticing its end.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mecha_config::Definition;
use mecha_mcp::{McpError, ToolDefinition};
use mecha_sandbox::EventKind;
use tokio::time::{Instant, sleep_until};

use super::stale::IDLE_CHECK;
use super::starting::{Listed, list};
use super::{End, Supervisor};
use crate::mcp::McpClient;
use crate::pin::Drift;
use crate::registry::cache::Cache;
use crate::registry::drift;
use crate::registry::lending::{Lent, Terms};
use crate::registry::offer::Offer;
use crate::registry::slot::{Command, State, Want};
use crate::target::ResolvedTarget;

/// How long calls in flight may go on once the server's config or one of its paths has changed.
const DRAIN: Duration = Duration::from_secs(5);
/// The least time between two listings. It doubles, up to the second, while each is needed at once,
/// so that no server can make them spin.
const PACE: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(1)];

struct Run<'a> {
    definition: &'a Definition,
    target: &'a ResolvedTarget,
    client: &'a McpClient,
    /// The drift that has been reported already.
    reported: Drift,
}

impl Supervisor {
    /// Serves until the server must close, and says why.
    pub(super) async fn serve(
        &mut self,
        definition: &Definition,
        target: &ResolvedTarget,
        client: &McpClient,
        listed: Listed,
    ) -> End {
        if let Some(path) = client.bound_paths().check().await {
            return self.end_stale_start(&path);
        }
        self.stale_starts = 0;
        let lent = Lent::new(&self.name, definition.server.label(), client);
        let run = Run { definition, target, client, reported: Drift::default() };
        let end = self.lend_out(run, &lent, listed).await;
        if lent.tally().has_served {
            self.failures = 0;
        }
        end
    }

    async fn lend_out(&mut self, mut run: Run<'_>, lent: &Arc<Lent>, listed: Listed) -> End {
        let (Run { definition, client, .. }, (checked, tools)) = (&run, listed);
        let (client, idle_timeout) = (*client, definition.idle_timeout);
        let (mut changes, desk) = (client.tool_changes(), self.desk.clone());
        let mut terms = match self.check(&mut run, tools) {
            Ok(offer) => Terms { lent: lent.clone(), offer, checked },
            Err(end) => return end,
        };
        self.lend(&terms);

        let mut listing: Option<BoxFuture<'_, Result<Listed, McpError>>> = None;
        let (mut next_listing, mut drained_by) = (Instant::now(), None);
        let (mut pace, mut is_stale) = (PACE[0], false);
        loop {
            if listing.is_none() {
                let wants_fresh = self
                    .waiters
                    .iter()
                    .any(|waiter| matches!(waiter.want, Want::Refresh | Want::Start));
                if wants_fresh || client.inner().epoch() != terms.checked {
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
                    self.lend_unless_stale(&terms, &mut is_stale).await;
                }
            }
            // The desk is shut here, so no lease goes out between this count and a close.
            let (tally, is_draining) = (lent.tally(), is_stale || !self.inbox.deferred.is_empty());
            let unused = tally.leases_out == 0 && self.waiters.is_empty();
            let closes_at = match is_draining {
                false => idle_timeout
                    .filter(|_| unused)
                    .and_then(|timeout| tally.last_return.checked_add(timeout)),
                true if unused => return End::Closed,
                true => Some(*drained_by.get_or_insert_with(|| Instant::now() + DRAIN)),
            };
            if closes_at.is_some_and(|at| at <= Instant::now())
                && (is_draining || self.inbox.commands.is_empty())
            {
                return End::Closed;
            }
            let is_listing = listing.is_some();
            let _open = (!is_listing && !is_draining)
                .then(|| desk.open(&terms, || self.inbox.commands.is_empty()));
            let awaits_returns = !unused && (is_draining || idle_timeout.is_some());
            tokio::select! {
                biased;
                () = lent.returned.notified(), if awaits_returns => {}
                listed = async { listing.as_mut()?.await.into() }, if is_listing => {
                    let Some(listed): Option<Result<Listed, McpError>> = listed else { continue };
                    (listing, next_listing) = (None, Instant::now() + pace);
                    match listed.map_err(End::Failed).and_then(|(epoch, tools)| Ok((epoch, self.check(&mut run, tools)?))) {
                        Ok(fresh) => (terms.checked, terms.offer) = fresh,
                        Err(end) => return end,
                    }
                    // If they have changed again, these leases find that out when they are used.
                    self.lend_unless_stale(&terms, &mut is_stale).await;
                }
                error = client.ended() => {
                    // It may have crashed for want of its files, or been ended for a guard on one.
                    if !is_stale && client.bound_paths().are_current() {
                        return End::Failed(error);
                    }
                    self.defer_waiters();
                    return End::Closed;
                }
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
                path = client.bound_paths().watch(IDLE_CHECK), if !is_stale => {
                    self.log_restart(&path);
                    is_stale = true;
                }
                () = until(closes_at, pending()) => {}
            }
        }
    }

    /// Judges a listing. If the server may be called, it is ready after this.
    fn check(&mut self, run: &mut Run<'_>, tools: Vec<ToolDefinition>) -> Result<Arc<Offer>, End> {
        let Run { definition, target, client, .. } = *run;
        let found = drift::of(definition, target, &tools);
        let safe = drift::quoted(&found, |name| client.inner().quote(name));
        if drift::blocks(definition, &found) {
            return Err(End::Drifted(safe));
        }
        if let Some(cache) = Cache::of(&self.shared.config, definition) {
            cache.store(definition, target, client.server_info(), &tools);
        }
        let offer = self.publish(definition, target, client.server_info().clone(), tools);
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

    async fn lend_unless_stale(&mut self, terms: &Terms, is_stale: &mut bool) {
        if !*is_stale
            && !self.waiters.is_empty()
            && let Some(path) = terms.lent.client.bound_paths().check().await
        {
            self.log_restart(&path);
            *is_stale = true;
        }
        if *is_stale { self.defer_waiters() } else { self.lend(terms) }
    }

    fn lend(&mut self, terms: &Terms) {
        for waiter in self.waiters.drain(..) {
            let _gave_up = waiter.reply.send(Ok(terms.answer(waiter.want)));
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
