//! The entry point: one launch's record of refusals, and the hint for a failure.

use std::fmt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use mecha_egress::{Answer, Refusal, RefusalHandler};
use mecha_state::lock;
use mecha_state::{Events, events};

use crate::denial::{self, Denial};
use crate::questions::{AskHosts, Questions};
use crate::record::Record;
use crate::{Confinement, Failure, Moment, hosts, limits, paths, signs};

/// How many denials one hint names.
const MAX_DENIALS: usize = 4;
/// The kernel refuses a closed port by itself, so a server's error can overtake the report of it.
const REPORT_TIMEOUT: Duration = Duration::from_millis(20);
/// A path may lie on a file system that hangs.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// What one launch was refused. Clones share it.
#[derive(Clone)]
pub struct Denials(Arc<Inner>);

struct Inner {
    confinement: Confinement,
    events: Events,
    count: AtomicU64,
    record: Mutex<Record>,
    questions: OnceLock<Questions>,
}

impl Denials {
    /// Each denial becomes one of `events`, the first time.
    pub fn new(confinement: Confinement, events: Events) -> Self {
        let (count, record, questions) = Default::default();
        Self(Arc::new(Inner { confinement, events, count, record, questions }))
    }

    /// From now on, a refused host is held for [`asking`](Self::asking). `origin` defines the server.
    pub fn ask_for_hosts(&self, shared: AskHosts, origin: Option<PathBuf>) {
        let Confinement { server, is_configured, .. } = &self.0.confinement;
        self.0
            .questions
            .get_or_init(|| Questions::new(shared, server, origin.filter(|_| *is_configured)));
    }

    /// Whether the user has allowed it a host since its launch, so that it has a network.
    pub fn has_gained_host(&self) -> bool {
        self.0.questions.get().is_some_and(|it| it.has_allowed.load(Ordering::Relaxed))
    }

    /// Runs `call`. Meanwhile `choose` may get a question for the user and the choices, and gives theirs.
    pub async fn asking<T, A: Future<Output = Option<String>>>(
        &self,
        call: Pin<&mut impl Future<Output = T>>,
        has_failed: impl Fn(&T) -> bool,
        choose: impl Fn(String, &'static [&'static str]) -> A,
    ) -> T {
        let Some(questions) = self.0.questions.get() else { return call.await };
        let on_answer = |refusal: &Refusal, is_allowed| match is_allowed {
            true => lock(&self.0.record).allow(self.next(), refusal),
            false => self.refused(refusal, true),
        };
        questions.during(call, has_failed, choose, on_answer).await
    }

    /// Take this before a call, to tell later what was refused during it.
    pub fn now(&self) -> Moment {
        Moment(self.0.count.load(Ordering::Relaxed))
    }

    fn next(&self) -> Moment {
        Moment(self.0.count.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// Records what the seccomp supervisor has reported.
    pub fn refused_path(&self, denial: mecha_rules::Denial) {
        self.announce(&paths::of_rule(&denial));
        lock(&self.0.record).paths.push((self.next(), denial));
    }

    /// Emits the event, unless it is a repeat. Says whether it did.
    fn announce(&self, Denial { kind, what, flag, .. }: &Denial) -> bool {
        let is_new = lock(&self.0.record).announce(what);
        if is_new {
            let event = events::denied(kind, what.clone(), flag.clone());
            self.0.events.emit(&self.0.confinement.server, event);
        }
        is_new
    }

    /// The block for the model, if a denial is the likely cause of the `failure` of what `began` then.
    pub async fn hint(&self, failure: Failure, began: Moment) -> Option<String> {
        let (failure, confinement) = (Arc::new(failure), &self.0.confinement);
        let allowed = lock(&self.0.record)
            .allowed
            .clone()
            .filter(|(when, _)| *when > began && *when == self.now());
        if let Some((_, host)) = allowed.filter(|_| failure.says(&[signs::GAVE_UP])) {
            return Some(format!(
                "This call waited while the user allowed {host}. It may work now."
            ));
        }
        let mut denials = limits::blamed(confinement, &failure);
        let suspects = paths::suspects(confinement, &failure);
        if !suspects.is_empty() {
            let (this, failure) = (self.clone(), failure.clone());
            let judge = move || paths::blamed(&this.0.confinement, &failure, &suspects);
            let judged = tokio::time::timeout(LOOKUP_TIMEOUT, tokio::task::spawn_blocking(judge));
            denials.extend(judged.await.ok().and_then(Result::ok).unwrap_or_default());
        }
        let awaits_port = |(when, it): &(Moment, Refusal)| *when > began && it.port() == 0;
        let is_pending = lock(&self.0.record).hosts.front().is_some_and(awaits_port);
        if is_pending || self.now() == began && failure.says(&[signs::NO_NETWORK]) {
            tokio::time::sleep(REPORT_TIMEOUT).await;
        }
        let has_cause = !denials.is_empty();
        let refused = Vec::from(lock(&self.0.record).hosts.clone());
        denials.extend(hosts::blamed(confinement, &failure, &refused, began, has_cause));
        denials.extend(self.reported_paths(&failure, began, !denials.is_empty()));

        let mut named: Vec<Denial> = Vec::new();
        for denial in denials {
            if named.len() < MAX_DENIALS && named.iter().all(|it| it.what != denial.what) {
                named.push(denial);
            }
        }
        // The allowlist has its own note for a host.
        for denial in named.iter().filter(|it| self.announce(it) && it.kind != "host") {
            let how = denial.flag.as_ref().map(|flag| format!("; {flag} would allow it"));
            let (server, what) = (&confinement.server, &denial.what);
            tracing::warn!("server {server:?} was stopped from {what}{}", how.unwrap_or_default());
        }
        let Confinement { server, is_configured, .. } = confinement;
        (!named.is_empty()).then(|| denial::hint(server, *is_configured, &named))
    }

    /// The supervisor's reports that the failure names, and without another cause, those since it `began`.
    fn reported_paths(&self, failure: &Failure, began: Moment, has_cause: bool) -> Vec<Denial> {
        let is_named = |path: &str| {
            let name = Path::new(path).file_name().and_then(|name| name.to_str());
            name.is_some_and(|name| {
                failure.text.contains(name) && failure.says(&[signs::READ_ONLY])
            })
        };
        let has_cause = has_cause || failure.says(&[signs::NO_FILE]);
        let record = lock(&self.0.record);
        let reported = record.paths.iter();
        let blamed =
            reported.filter(|(when, it)| is_named(&it.path) || *when > began && !has_cause);
        blamed.map(|(_, denial)| paths::of_rule(denial)).collect()
    }
}

impl RefusalHandler for Denials {
    fn may_ask(&self) -> bool {
        self.0.questions.get().is_some()
    }

    fn ask<'a>(&'a self, refusal: &'a Refusal) -> Answer<'a> {
        Box::pin(async move { self.0.questions.get()?.hold(refusal).await })
    }

    fn refused(&self, refusal: &Refusal, is_final: bool) {
        // A look-up is reported a second time, late, and must not be blamed on a later call.
        if !is_final || refusal.port() != 0 {
            lock(&self.0.record).add_host(self.next(), refusal);
        }
        // Finding the flag reads a file, which a server must not cause at will.
        if is_final && lock(&self.0.record).is_unannounced(&hosts::what(refusal)) {
            self.announce(&hosts::of(refusal));
        }
    }
}

impl fmt::Debug for Denials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Denials").finish_non_exhaustive()
    }
}
