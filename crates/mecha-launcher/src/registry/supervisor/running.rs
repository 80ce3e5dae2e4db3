//! A server that is running: checking its tools, giving out leases, and noticing its end.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mecha_config::Definition;
use mecha_mcp::{CEILING_FACTOR, McpError, ToolDefinition};
use mecha_pins::Context;
use tokio::time::{Instant, sleep_until};

use super::stale::PATH_CHECK_INTERVAL;
use super::starting::{Listed, list};
use super::{End, Supervisor};
use crate::mcp::McpClient;
use crate::pin::Drift;
use crate::registry::cache::Cache;
use crate::registry::drift;
use crate::registry::fast_path::{ReadyState, RunningServer};
use crate::registry::handle::{Command, State, Want};
use crate::registry::tool_set::ToolSet;
use crate::sandbox::EventKind;
use crate::target::ResolvedTarget;

/// How long calls in flight may go on once one of the server's paths has changed, or a new config
/// is hurried, narrows its grants or removes it. It is also how long a list of tools waits for any
/// new config.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// The least time between two listings. It doubles, up to the second, while each is needed at once,
/// so that no server can make them spin.
const LISTING_INTERVAL: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(1)];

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
        definition: &Arc<Definition>,
        target: &ResolvedTarget,
        client: &McpClient,
        listed: Listed,
    ) -> End {
        if let Some(path) = client.bound_paths().check().await {
            return self.end_stale_start(&path);
        }
        self.stale_starts = 0;
        let running = RunningServer::new(&self.name, definition, client);
        let run = Run { definition, target, client, reported: Drift::default() };
        let end = self.run_until_end(run, &running, listed).await;
        if running.usage().has_served {
            self.failures = 0;
        }
        end
    }

    async fn run_until_end(
        &mut self,
        mut run: Run<'_>,
        running: &Arc<RunningServer>,
        listed: Listed,
    ) -> End {
        let (Run { definition, client, .. }, (checked, tools, context)) = (&run, listed);
        let (client, definition, idle_timeout) = (*client, *definition, definition.idle_timeout);
        let (mut changes, fast_path) = (client.tool_changes(), self.fast_path.clone());
        let mut ready = match self.check(&mut run, tools, context) {
            Ok(tool_set) => ReadyState { running: running.clone(), tool_set, checked },
            Err(end) => return end,
        };
        self.answer_waiters(&ready);

        let server = &definition.server;
        let ceiling =
            server.call_ceiling.unwrap_or(server.call_timeout.saturating_mul(CEILING_FACTOR));
        let mut listing: Option<BoxFuture<'_, Result<Listed, McpError>>> = None;
        let (mut next_listing, mut draining_since) = (Instant::now(), None);
        let (mut interval, mut is_stale) = (LISTING_INTERVAL[0], false);
        loop {
            if listing.is_none() {
                let wants_fresh = self
                    .waiters
                    .iter()
                    .any(|waiter| matches!(waiter.want, Want::Refresh | Want::Start));
                if wants_fresh || client.inner().epoch() != ready.checked {
                    interval = if Instant::now() < next_listing + interval {
                        LISTING_INTERVAL[1].min(interval * 2)
                    } else {
                        LISTING_INTERVAL[0]
                    };
                    listing = Some(Box::pin(async move {
                        until(Some(next_listing).filter(|at| *at > Instant::now()), async {}).await;
                        list(client, definition).await
                    }));
                } else {
                    self.answer_unless_stale(&ready, &mut is_stale).await;
                }
            }
            // The fast path is off here, so no lease goes out between this count and a close.
            let (usage, is_draining) =
                (running.usage(), is_stale || !self.inbox.deferred.is_empty());
            let unused = usage.leases_out == 0 && self.waiters.is_empty();
            let busy_until = running.tasks.busy_until();
            let idle_since = busy_until.map_or(usage.last_return, |at| at.max(usage.last_return));
            let since = is_draining.then(|| *draining_since.get_or_insert_with(Instant::now));
            let is_hurried = self.inbox.deferred.iter().any(|command| match command {
                // A server must not keep a grant by keeping a call open.
                Command::Configure(Ok(new), _) => new.narrows(definition),
                Command::Configure(Err(_), _) | Command::Hurry => true,
                _ => false,
            });
            let closes_at = match since {
                None => idle_timeout.filter(|_| unused).and_then(|it| idle_since.checked_add(it)),
                Some(_) if unused => return End::Closed,
                Some(since) if is_stale || is_hurried || usage.leases_out == usage.passive => {
                    Some(since + DRAIN_TIMEOUT)
                }
                // Only a call that waits for a person's answer lasts longer.
                Some(since) => since.checked_add(ceiling.max(DRAIN_TIMEOUT)),
            };
            let mut lists_at = since.map(|since| since + DRAIN_TIMEOUT);
            if lists_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.answer_deferred_lists(&ready);
            }
            if closes_at.is_some_and(|at| at <= Instant::now())
                && (is_draining || self.inbox.commands.is_empty())
            {
                return End::Closed;
            }
            let is_listing = listing.is_some();
            let _published = (!is_listing && !is_draining)
                .then(|| fast_path.publish(&ready, || self.inbox.commands.is_empty()));
            let awaits_returns =
                (!unused || busy_until.is_some()) && (is_draining || idle_timeout.is_some());
            tokio::select! {
                biased;
                () = running.returned.notified(), if awaits_returns => {}
                listed = async { listing.as_mut()?.await.into() }, if is_listing => {
                    let Some(listed): Option<Result<Listed, McpError>> = listed else { continue };
                    (listing, next_listing) = (None, Instant::now() + interval);
                    match listed.map_err(End::Failed).and_then(|(epoch, tools, context)| Ok((epoch, self.check(&mut run, tools, context)?))) {
                        Ok(fresh) => (ready.checked, ready.tool_set) = fresh,
                        Err(end) => return end,
                    }
                    // If they have changed again, these leases find that out when they are used.
                    self.answer_unless_stale(&ready, &mut is_stale).await;
                }
                error = client.ended() => {
                    // It may have crashed for want of its files, or been killed because a protected
                    // one was replaced.
                    if !is_stale && client.bound_paths().are_current() {
                        return End::Failed(error);
                    }
                    self.defer_waiters();
                    return End::Closed;
                }
                command = self.inbox.receive() => match command {
                    Some(Command::Need(need)) if self.inbox.deferred.is_empty() => self.waiters.push(need),
                    Some(Command::Stage(setting)) if self.inbox.deferred.is_empty() => self.setting = setting,
                    Some(Command::Hurry) if self.inbox.deferred.is_empty() => {}
                    Some(Command::Notify(method, params)) => client.notify(&method, params.as_deref()),
                    Some(stop @ Command::Stop(_)) => {
                        self.inbox.deferred.push_back(stop);
                        return End::Closed;
                    }
                    Some(command) => self.inbox.deferred.push_back(command),
                    None => return End::Closed,
                },
                true = changes.changed(), if !is_listing => {}
                path = client.bound_paths().watch(PATH_CHECK_INTERVAL), if !is_stale => {
                    self.log_restart(&path);
                    is_stale = true;
                }
                () = until(closes_at.into_iter().chain(lists_at).min(), pending()) => {}
            }
        }
    }

    /// A client lists all servers at once, so one long call must not keep it from the others. It
    /// gets the old tools, and hears of a change once the new config is in use.
    fn answer_deferred_lists(&mut self, ready: &ReadyState) {
        for command in std::mem::take(&mut self.inbox.deferred) {
            match command {
                Command::Need(need) if need.want == Want::Tools => {
                    let _gave_up = need.reply.send(Ok(ready.answer(Want::Tools)));
                }
                other => self.inbox.deferred.push_back(other),
            }
        }
    }

    /// Runs the drift check on a listing. If the server may be called, it is ready after this.
    fn check(
        &mut self,
        run: &mut Run<'_>,
        tools: Vec<ToolDefinition>,
        context: Context,
    ) -> Result<Arc<ToolSet>, End> {
        let Run { definition, target, client, .. } = *run;
        let found = drift::of(definition, target, &tools, &context);
        let safe = drift::quoted(&found, |name| client.inner().quote(name));
        if drift::blocks(definition, &found) {
            return Err(End::Drifted(safe));
        }
        if let Some(cache) = Cache::of(&self.shared.config, definition) {
            cache.store(definition, target, client.server_info(), &tools);
        }
        let tool_set = self.publish(definition, target, client.server_info().clone(), tools);
        if let Some(gate) = &self.gate {
            gate.open(definition.server.label());
        }
        if self.status.borrow().state != State::Ready {
            let info = Arc::new(client.server_info().clone());
            self.status.send_modify(|status| status.info = Some(info));
            self.enter(State::Ready);
            self.emit(EventKind::Started);
            if let Some(host) = &self.shared.config.host {
                host.started(definition.server.label());
            }
        }
        if std::mem::replace(&mut run.reported, found) != run.reported && !safe.is_empty() {
            tracing::warn!("{}", drift::summary(definition, &safe));
            self.emit(drift::violation(definition, safe));
        }
        Ok(tool_set)
    }

    async fn answer_unless_stale(&mut self, ready: &ReadyState, is_stale: &mut bool) {
        if !*is_stale
            && !self.waiters.is_empty()
            && let Some(path) = ready.running.client.bound_paths().check().await
        {
            self.log_restart(&path);
            *is_stale = true;
        }
        if *is_stale { self.defer_waiters() } else { self.answer_waiters(ready) }
    }

    fn answer_waiters(&mut self, ready: &ReadyState) {
        for waiter in self.waiters.drain(..) {
            let _gave_up = waiter.reply.send(Ok(ready.answer(waiter.want)));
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
