//! Keeps a stateless server's subscriptions open, and reports a change after any gap in them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use mecha_proto::{Envelope, Fault, Limit, Object, Request, RequestId, ServerInfo, Session};
use tokio::sync::oneshot;

use super::driver::now;
use super::{Outcome, Relay};
use crate::error::{Failure, HttpError};

/// The shortest and the longest wait before a subscription is opened again.
const MIN_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// Each takes a stream of its own.
const MAX_RESOURCES: usize = 256;

/// A listing is valid for at least this long. Most servers say 0, which would double every call.
const MIN_TTL: Duration = Duration::from_secs(60);

const TOOLS: &str = "toolsListChanged";
const RESOURCES: &str = "resourceSubscriptions";

/// The lists that only a host cares for: the capability, and its flag in a filter.
const HOSTS_LISTS: [(&str, &str); 2] =
    [("prompts", "promptsListChanged"), ("resources", "resourcesListChanged")];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Topic {
    Lists,
    Resource(String),
}

struct Subscription {
    filter: Object,
    stage: Stage,
    backoff: Duration,
    /// Callers who wait for the first acknowledgment. Empty once that has come.
    waiters: Vec<oneshot::Sender<Outcome>>,
}

enum Stage {
    Requested(RequestId),
    Open { id: RequestId, since: Instant, has_tools: bool },
    Down { until: Instant },
}

impl Subscription {
    fn id(&self) -> Option<RequestId> {
        match self.stage {
            Stage::Requested(id) | Stage::Open { id, .. } => Some(id),
            Stage::Down { .. } => None,
        }
    }

    /// Tells the waiters, and says whether any was still waiting.
    fn notify_waiters(&mut self, outcome: &Outcome) -> bool {
        self.waiters.drain(..).filter_map(|waiter| waiter.send(outcome.clone()).ok()).count() > 0
    }

    fn back_off(&mut self) {
        self.stage = Stage::Down { until: now() + self.backoff };
        self.backoff = MAX_BACKOFF.min(self.backoff * 2);
    }
}

/// Inactive until `begin`, which is called only for a stateless server.
#[derive(Default)]
pub(super) struct Subscriptions {
    envelope: Option<Envelope>,
    by_topic: HashMap<Topic, Subscription>,
    /// When the last listing of tools came, and how long it is valid.
    listed: Option<(Instant, Duration)>,
}

impl Subscriptions {
    /// Subscribes to the lists whose changes the server announces, if there are any.
    pub(super) fn begin(
        &mut self,
        session: &mut Session,
        info: &ServerInfo,
        envelope: Envelope,
        has_host: bool,
    ) -> Option<oneshot::Receiver<Outcome>> {
        self.envelope = Some(envelope);
        let (capabilities, mut filter) = (info.capabilities(), Object::default());
        let wanted = HOSTS_LISTS.into_iter().filter(|_| has_host).chain([("tools", TOOLS)]);
        for (list, flag) in wanted {
            if capabilities.object(list).is_some_and(|list| is_set(&list, "listChanged")) {
                filter.set(flag, &true);
            }
        }
        filter.iter().next()?;
        let (waiter, settled) = oneshot::channel();
        self.add(session, Topic::Lists, filter, waiter);
        Some(settled)
    }

    pub(super) fn subscribe(
        &mut self,
        session: &mut Session,
        uri: String,
        waiter: oneshot::Sender<Outcome>,
    ) {
        self.drop_unwanted(session);
        let mut filter = Object::default();
        filter.set(RESOURCES, &[&uri]);
        let topic = Topic::Resource(uri);
        let resources = self.by_topic.keys().filter(|topic| **topic != Topic::Lists).count();
        match self.by_topic.get_mut(&topic) {
            Some(new) if !new.waiters.is_empty() => new.waiters.push(waiter),
            Some(_) => drop(waiter.send(done())),
            None if resources < MAX_RESOURCES => self.add(session, topic, filter, waiter),
            None => {
                let limit = Fault::Limit(Limit::Subscriptions(MAX_RESOURCES));
                drop(waiter.send(Err(limit.into())));
            }
        }
    }

    pub(super) fn unsubscribe(&mut self, session: &mut Session, topic: &Topic) {
        let Some(mut subscription) = self.by_topic.remove(topic) else { return };
        subscription.notify_waiters(&done());
        if let Some(id) = subscription.id() {
            session.cancel(now(), id);
        }
    }

    pub(super) fn close(&mut self, session: &mut Session) {
        let open = self.by_topic.drain().filter_map(|(_, subscription)| subscription.id());
        open.for_each(|id| session.cancel(now(), id));
    }

    /// The server has taken a subscription, for the part of its filter that is `granted`.
    pub(super) fn acknowledged(
        &mut self,
        session: &mut Session,
        relay: &mut Relay,
        id: RequestId,
        granted: &Object,
    ) {
        let Some((topic, subscription)) = self.find(id) else { return };
        let Stage::Requested(_) = subscription.stage else { return };
        let has_tools = is_set(granted, TOOLS);
        subscription.stage = Stage::Open { id, since: now(), has_tools };
        match &topic {
            Topic::Lists if subscription.notify_waiters(&done()) => {}
            // Changes were missed while the subscription was down.
            Topic::Lists => {
                if has_tools {
                    session.tools_changed();
                }
                let lists = HOSTS_LISTS.into_iter().chain([("tools", TOOLS)]);
                for (list, _) in lists.filter(|(_, flag)| is_set(granted, flag)) {
                    relay.notification(&format!("notifications/{list}/list_changed"), None);
                }
            }
            Topic::Resource(uri) if subscription.waiters.is_empty() => {
                let mut params = Object::default();
                params.set("uri", uri);
                relay.notification("notifications/resources/updated", Some(&params.to_raw()));
            }
            Topic::Resource(_) => {
                let uris = granted.get(RESOURCES).map(|uris| serde_json::from_str(uris.get()));
                let is_taken =
                    uris.and_then(Result::ok).is_some_and(|u: Vec<String>| !u.is_empty());
                let outcome = if is_taken { done() } else { Err(declined()) };
                if !(subscription.notify_waiters(&outcome) && is_taken) {
                    self.unsubscribe(session, &topic);
                }
            }
        }
    }

    /// A request has ended, which may have been a subscription.
    pub(super) fn ended(&mut self, session: &mut Session, id: RequestId, outcome: Outcome) {
        let Some((topic, subscription)) = self.find(id) else { return };
        let failure = outcome.err().unwrap_or_else(declined);
        if let Failure::Http(HttpError { retry_after: Some(wait), .. }) = &failure {
            subscription.backoff = subscription.backoff.max(*wait);
        }
        let was_new = !subscription.waiters.is_empty();
        subscription.notify_waiters(&Err(failure));
        if was_new && topic != Topic::Lists {
            self.by_topic.remove(&topic);
            return;
        }
        if let Stage::Open { since, has_tools, .. } = subscription.stage {
            if now() - since >= MAX_BACKOFF {
                subscription.backoff = MIN_BACKOFF;
            }
            if has_tools {
                session.tools_changed();
            }
        }
        subscription.back_off();
    }

    /// When [`reopen`](Self::reopen) next has work.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let down = self.by_topic.values().filter_map(|one| match one.stage {
            Stage::Down { until } => Some(until),
            _ => None,
        });
        down.min()
    }

    pub(super) fn reopen(&mut self, session: &mut Session) {
        let Some(envelope) = &self.envelope else { return };
        for subscription in self.by_topic.values_mut() {
            if matches!(subscription.stage, Stage::Down { until } if until <= now()) {
                let id = RequestId::fresh();
                session.listen(id, Request::listen(&subscription.filter).enveloped(envelope));
                subscription.stage = Stage::Requested(id);
            }
        }
    }

    /// A listing of tools has come, which is valid for `ttl`.
    pub(super) fn listed(&mut self, ttl: Duration) {
        self.listed = self.envelope.as_ref().map(|_| (now(), ttl.max(MIN_TTL)));
    }

    /// Expires a listing whose time to live is over, unless the server announces changes.
    pub(super) fn check_listing(&mut self, session: &mut Session) {
        let stage = self.by_topic.get(&Topic::Lists).map(|lists| &lists.stage);
        if !matches!(stage, Some(Stage::Open { has_tools: true, .. }))
            && self.listed.take_if(|(at, ttl)| now() - *at >= *ttl).is_some()
        {
            session.outdate();
        }
    }

    fn add(
        &mut self,
        session: &mut Session,
        topic: Topic,
        filter: Object,
        waiter: oneshot::Sender<Outcome>,
    ) {
        let (stage, waiters) = (Stage::Down { until: now() }, vec![waiter]);
        let subscription = Subscription { filter, stage, backoff: MIN_BACKOFF, waiters };
        self.by_topic.insert(topic, subscription);
        self.reopen(session);
    }

    /// Ends the new subscriptions to resources whose callers have all given up.
    fn drop_unwanted(&mut self, session: &mut Session) {
        let unwanted = self.by_topic.extract_if(|topic, Subscription { waiters, .. }| {
            *topic != Topic::Lists
                && !waiters.is_empty()
                && waiters.iter().all(oneshot::Sender::is_closed)
        });
        unwanted.filter_map(|(_, one)| one.id()).for_each(|id| session.cancel(now(), id));
    }

    fn find(&mut self, id: RequestId) -> Option<(Topic, &mut Subscription)> {
        let found = self.by_topic.iter_mut().find(|(_, one)| one.id() == Some(id));
        found.map(|(topic, subscription)| (topic.clone(), subscription))
    }
}

fn is_set(object: &Object, flag: &str) -> bool {
    object.get(flag).is_some_and(|value| value.get() == "true")
}

fn done() -> Outcome {
    Ok(Object::default().to_raw().into())
}

fn declined() -> Failure {
    Fault::rejected(Fault::METHOD_NOT_FOUND, "The server did not take the subscription").into()
}
