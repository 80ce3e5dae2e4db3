//! Keeps a stateless server's subscriptions open, and owns up to what they may have missed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use mecha_proto::{Envelope, Fault, Limit, Object, Request, RequestId, ServerInfo, Session};
use tokio::sync::oneshot;

use super::owner::now;
use super::{Outcome, Relay};
use crate::error::Failure;

/// The shortest and the longest wait before a subscription is opened again.
const BACKOFF: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(30)];

/// Each takes a stream of its own.
const MOST_RESOURCES: usize = 256;

/// A listing stands at least this long. Most servers say 0, which would double every call.
const LEAST_TTL: Duration = Duration::from_secs(60);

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
    /// Who waits for the server to take it. It is new for as long as this is not empty.
    waiters: Vec<oneshot::Sender<Outcome>>,
}

enum Stage {
    Asked(RequestId),
    Open { id: RequestId, since: Instant, has_tools: bool },
    Down { until: Instant },
}

impl Subscription {
    fn id(&self) -> Option<RequestId> {
        match self.stage {
            Stage::Asked(id) | Stage::Open { id, .. } => Some(id),
            Stage::Down { .. } => None,
        }
    }

    /// Tells the waiters, and says whether any still listened.
    fn settle(&mut self, outcome: &Outcome) -> bool {
        self.waiters.drain(..).filter_map(|waiter| waiter.send(outcome.clone()).ok()).count() > 0
    }

    fn back_off(&mut self) {
        self.stage = Stage::Down { until: now() + self.backoff };
        self.backoff = BACKOFF[1].min(self.backoff * 2);
    }
}

/// Does nothing until it has begun, and so nothing for an older server.
#[derive(Default)]
pub(super) struct Listener {
    envelope: Option<Envelope>,
    subscriptions: HashMap<Topic, Subscription>,
    /// When the last listing of tools came, and how long it stands.
    listed: Option<(Instant, Duration)>,
}

impl Listener {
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
        let resources = self.subscriptions.keys().filter(|topic| **topic != Topic::Lists).count();
        match self.subscriptions.get_mut(&topic) {
            Some(new) if !new.waiters.is_empty() => new.waiters.push(waiter),
            Some(_) => drop(waiter.send(done())),
            None if resources < MOST_RESOURCES => self.add(session, topic, filter, waiter),
            None => {
                let limit = Fault::Limit(Limit::Subscriptions(MOST_RESOURCES));
                drop(waiter.send(Err(limit.into())));
            }
        }
    }

    pub(super) fn unsubscribe(&mut self, session: &mut Session, topic: &Topic) {
        let Some(mut subscription) = self.subscriptions.remove(topic) else { return };
        subscription.settle(&done());
        subscription.id().into_iter().for_each(|id| session.cancel(now(), id));
    }

    pub(super) fn close(&mut self, session: &mut Session) {
        let open = self.subscriptions.drain().filter_map(|(_, subscription)| subscription.id());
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
        let Stage::Asked(_) = subscription.stage else { return };
        let has_tools = is_set(granted, TOOLS);
        subscription.stage = Stage::Open { id, since: now(), has_tools };
        match &topic {
            Topic::Lists if subscription.settle(&done()) => {}
            // Whatever changed while nobody listened has gone unsaid.
            Topic::Lists => {
                if has_tools {
                    session.tools_changed();
                }
                for (list, _) in HOSTS_LISTS.iter().filter(|(_, flag)| is_set(granted, flag)) {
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
                if !(subscription.settle(&outcome) && is_taken) {
                    self.unsubscribe(session, &topic);
                }
            }
        }
    }

    /// A request has ended, which may have been a subscription.
    pub(super) fn ended(&mut self, session: &mut Session, id: RequestId, outcome: Outcome) {
        let Some((topic, subscription)) = self.find(id) else { return };
        let failure = outcome.err().unwrap_or_else(declined);
        let was_new = !subscription.waiters.is_empty();
        subscription.settle(&Err(failure));
        if was_new && topic != Topic::Lists {
            self.subscriptions.remove(&topic);
            return;
        }
        if let Stage::Open { since, has_tools, .. } = subscription.stage {
            if now() - since >= BACKOFF[1] {
                subscription.backoff = BACKOFF[0];
            }
            if has_tools {
                session.tools_changed();
            }
        }
        subscription.back_off();
    }

    /// When [`reopen`](Self::reopen) next has work.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let down = self.subscriptions.values().filter_map(|one| match one.stage {
            Stage::Down { until } => Some(until),
            _ => None,
        });
        down.min()
    }

    pub(super) fn reopen(&mut self, session: &mut Session) {
        let Some(envelope) = &self.envelope else { return };
        for subscription in self.subscriptions.values_mut() {
            if matches!(subscription.stage, Stage::Down { until } if until <= now()) {
                let Ok(id) = RequestId::random() else {
                    subscription.back_off();
                    continue;
                };
                session.listen(id, Request::listen(&subscription.filter).enveloped(envelope));
                subscription.stage = Stage::Asked(id);
            }
        }
    }

    /// A listing of tools has come, which its server wants believed for `ttl`.
    pub(super) fn listed(&mut self, ttl: Duration) {
        self.listed = self.envelope.as_ref().map(|_| (now(), ttl.max(LEAST_TTL)));
    }

    /// Lets a listing that has outlived its time lapse, unless a change would be announced.
    pub(super) fn check_listing(&mut self, session: &mut Session) {
        let stage = self.subscriptions.get(&Topic::Lists).map(|lists| &lists.stage);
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
        let subscription = Subscription { filter, stage, backoff: BACKOFF[0], waiters };
        self.subscriptions.insert(topic, subscription);
        self.reopen(session);
    }

    /// Ends the new subscriptions to resources whose callers have all given up.
    fn drop_unwanted(&mut self, session: &mut Session) {
        let unwanted = self.subscriptions.extract_if(|topic, Subscription { waiters, .. }| {
            *topic != Topic::Lists
                && !waiters.is_empty()
                && waiters.iter().all(oneshot::Sender::is_closed)
        });
        unwanted.filter_map(|(_, one)| one.id()).for_each(|id| session.cancel(now(), id));
    }

    fn find(&mut self, id: RequestId) -> Option<(Topic, &mut Subscription)> {
        let found = self.subscriptions.iter_mut().find(|(_, one)| one.id() == Some(id));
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
