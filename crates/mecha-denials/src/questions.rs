//! Asking the user whether a server may reach a host, while its connection is held.
//!
//! The allowlist's task leaves a question here, and a call in flight puts it to its own client.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mecha_egress::Refusal;
use mecha_env::inert_line;
use mecha_state::lock;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout};

use crate::hosts;

/// All servers together get at most this many questions in each period.
const MAX_QUESTIONS: usize = 5;
const PERIOD: Duration = Duration::from_secs(60);
/// After this many hosts that were not allowed, none is asked for.
const MAX_DECLINED: usize = 1024;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

type Stored = Pin<Box<dyn Future<Output = Result<(), String>> + Send>>;
type Store = Box<dyn Fn(PathBuf, String, String) -> Stored + Send + Sync>;

/// Lets a caller's user be asked for a host that is not allowed. Clones share one rate of questions.
#[derive(Clone)]
pub struct AskHosts(Arc<Shared>);

struct Shared {
    store: Store,
    recent: Mutex<VecDeque<Instant>>,
    /// Each server and host. A server cannot get a second question by ending and being restarted.
    declined: Mutex<HashSet<(String, String)>>,
}

impl AskHosts {
    /// For the answer "always", `store` gets a config file, a server of it, and an entry for that
    /// server's `allow_hosts`.
    pub fn new<F>(store: impl Fn(PathBuf, String, String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        let store: Store = Box::new(move |file, name, entry| Box::pin(store(file, name, entry)));
        Self(Arc::new(Shared { store, recent: Mutex::default(), declined: Mutex::default() }))
    }

    /// Whether the user may be asked now. If so, the host counts as declined until they say otherwise.
    fn admit(&self, key: (String, String)) -> bool {
        let (mut recent, mut declined) = (lock(&self.0.recent), lock(&self.0.declined));
        recent.retain(|asked| asked.elapsed() < PERIOD);
        let is_admitted =
            recent.len() < MAX_QUESTIONS && declined.len() < MAX_DECLINED && declined.insert(key);
        recent.extend(is_admitted.then(Instant::now));
        is_admitted
    }
}

/// One launch's questions.
pub(crate) struct Questions {
    shared: AskHosts,
    server: String,
    /// The file that defines the server. Without one, there is nowhere to store "always".
    origin: Option<PathBuf>,
    /// The hosts that the user has allowed, each with its entries. Its lock puts questions in a queue.
    allowed: tokio::sync::Mutex<Vec<(String, Vec<String>)>>,
    state: Mutex<State>,
    left: Notify,
    pub(crate) has_allowed: AtomicBool,
}

#[derive(Default)]
struct State {
    /// How many calls are in flight whose client could be asked.
    calls: usize,
    question: Option<(Refusal, oneshot::Sender<()>)>,
}

/// Counts one call. The last takes a question that is still waiting with it.
struct CallGuard<'a>(&'a Mutex<State>);

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        let mut state = lock(self.0);
        state.calls -= 1;
        if state.calls == 0 {
            state.question = None;
        }
    }
}

impl Questions {
    pub(crate) fn new(shared: AskHosts, server: &str, origin: Option<PathBuf>) -> Self {
        let (allowed, state, left, has_allowed) = Default::default();
        Self { shared, server: server.to_owned(), origin, allowed, state, left, has_allowed }
    }

    /// Waits for the user's answer, if they can be asked, and gives the entries that they allow.
    pub(crate) async fn hold(&self, refusal: &Refusal) -> Option<Vec<String>> {
        let host = refusal.host();
        if lock(&self.state).calls == 0 || hosts::is_telemetry(&host) {
            return None;
        }
        let mut allowed = self.allowed.lock().await;
        if let Some((_, entries)) = allowed.iter().find(|(known, _)| *known == host) {
            return Some(entries.clone());
        }
        let (key, (approve, approved)) = ((self.server.clone(), host.clone()), oneshot::channel());
        {
            let mut state = lock(&self.state);
            let may_ask = state.calls > 0
                && crate::hosts::is_offered(refusal)
                && self.shared.admit(key.clone());
            state.question = Some((may_ask.then(|| refusal.clone())?, approve));
        }
        self.left.notify_one();
        approved.await.ok()?;
        self.has_allowed.store(true, Ordering::Relaxed);
        lock(&self.shared.0.declined).remove(&key);
        allowed.push((host, refusal.entries()));
        Some(refusal.entries())
    }

    /// Runs `call`, and meanwhile has `choose` put each question to the user. A server often gives up
    /// before a person has answered, so an open question outlasts a call that `has_failed`.
    pub(crate) async fn during<T, A: Future<Output = Option<String>>>(
        &self,
        mut call: Pin<&mut impl Future<Output = T>>,
        has_failed: impl Fn(&T) -> bool,
        choose: impl Fn(String, &'static [&'static str]) -> A,
        on_answer: impl Fn(&Refusal, bool),
    ) -> T {
        lock(&self.state).calls += 1;
        let _guard = CallGuard(&self.state);
        loop {
            tokio::select! {
                biased;
                outcome = &mut call => return outcome,
                () = self.left.notified() => {}
            }
            let Some((refusal, approve)) = lock(&self.state).question.take() else { continue };
            let mut asking = Box::pin(async {
                let is_allowed = self.ask(&refusal, &choose).await;
                on_answer(&refusal, is_allowed);
                let _server_has_ended = is_allowed.then(|| approve.send(()));
            });
            let outcome = tokio::select! {
                biased;
                () = &mut asking => continue,
                outcome = &mut call => outcome,
            };
            if has_failed(&outcome) {
                asking.await;
            }
            return outcome;
        }
    }

    async fn ask<A: Future<Output = Option<String>>>(
        &self,
        refusal: &Refusal,
        choose: &impl Fn(String, &'static [&'static str]) -> A,
    ) -> bool {
        let (name, entries) = (inert_line(&self.server), refusal.entries());
        let (choices, always): (&'static [&'static str], _) = match self.origin {
            Some(_) => (&["once", "always", "no"], " \"always\" adds it to the server's config."),
            None => (&["once", "no"], ""),
        };
        let question = format!(
            "Server {name:?} wants to reach {}:{}, and could send it whatever it can read. Allow {}? \
             \"once\" lasts until the server stops.{always}",
            refusal.host(),
            refusal.port(),
            entries.join(" and "),
        );
        let answer = timeout(ANSWER_TIMEOUT, choose(question, choices)).await.ok().flatten();
        match (answer.as_deref(), self.origin.clone()) {
            (Some("once"), _) => true,
            (Some("always"), Some(origin)) => {
                let (shared, server) = (self.shared.0.clone(), self.server.clone());
                // A task of its own, so that the end of the call cannot leave it half done.
                let stored = tokio::spawn(async move {
                    for entry in entries {
                        if let Err(why) =
                            (shared.store)(origin.clone(), server.clone(), entry).await
                        {
                            tracing::warn!(
                                "server {server:?} is allowed the host only once: {why}"
                            );
                        }
                    }
                });
                stored.await.is_ok()
            }
            _ => false,
        }
    }
}
