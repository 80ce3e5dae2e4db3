//! Ending a server when a protected or secret path appears that no mount covers.
//!
//! It cannot tell the server's write from the user's, so it names the path and never touches it.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use mecha_rules::Cause;
use mecha_rules::rules::protected::DEPENDENCIES;
use mecha_rules::search::{Finding, Findings, Search};
use rustix::event::{PollFd, PollFlags, Timespec};
use tokio::sync::oneshot;

use super::Covered;
use super::inotify::Inotify;
use crate::process::{SIGKILL, Signals};
use crate::{Exit, Plan, Protection, SandboxError};

/// How often the mounts are checked, without an event.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// The least pause between two whole searches, and the pause as a multiple of a search's own time.
const WITHOUT_EVENTS: (Duration, u32) = (Duration::from_millis(50), 5);
/// A network file system raises no event for what another machine does.
const WITH_EVENTS: (Duration, u32) = (Duration::from_secs(5), 200);
/// A cause names so many paths. The log has them all.
const MAX_NAMED: usize = 5;
const FAILED: &str = "the watcher of its protected files failed";

/// Paths, each with what happened to it.
type Breaches = BTreeMap<PathBuf, &'static str>;

/// A thread that watches one server's grants. For a plan that needs none, it does nothing.
#[derive(Default)]
pub struct Watcher {
    /// Closed at the first breach, and if the thread dies.
    alarm: Option<oneshot::Receiver<()>>,
    /// Closing the first has the thread look once more, and answer.
    thread: Option<(PipeWriter, oneshot::Receiver<Breaches>)>,
}

impl Watcher {
    /// Starts to watch, before the server does.
    pub fn start(plan: &Plan, covered: Covered) -> Result<Self, SandboxError> {
        if !matches!(plan.protection, Protection::Watcher { .. }) {
            return Ok(Self::default());
        }
        let failed = |error| SandboxError::confinement(format!("{FAILED}: {error}"));
        let (stop, stopper) = io::pipe().map_err(failed)?;
        let ((raise, alarm), (answer, answered)) = (oneshot::channel(), oneshot::channel());
        let (rules, known, server) =
            (plan.details.rules.clone(), plan.details.found.clone(), plan.server.clone());
        let watch = move || {
            let (search, events) = (Search::new(rules), Inotify::new());
            let breaches = Watch { search, known, covered, events }.run(&stop, raise);
            for (path, how) in &breaches {
                tracing::warn!(
                    "server {server:?}: {path:?} {how}. If that was not you, put it right before \
                     git, an agent or an editor acts on it; the next launch takes it for yours"
                );
            }
            let _nobody_waits = answer.send(breaches);
        };
        std::thread::Builder::new().name("watcher".into()).spawn(watch).map_err(failed)?;
        Ok(Self { alarm: Some(alarm), thread: Some((stopper, answered)) })
    }

    /// The next of `signals`, or SIGKILL once there is a breach. Safe to cancel.
    pub async fn next_signal(&mut self, signals: &mut Signals) -> i32 {
        let Some(alarm) = &mut self.alarm else { return signals.next().await };
        tokio::select! {
            signal = signals.next() => signal,
            _ = alarm => {
                self.alarm = None;
                SIGKILL
            }
        }
    }

    /// Looks once more, when no process of the server's is left, and adds what it saw to the cause.
    pub async fn finish(self, exit: Exit) -> Exit {
        let Some((stopper, answered)) = self.thread else { return exit };
        drop(stopper);
        let own = answered.await.map_or_else(|_| Some(FAILED.to_owned()), |all| cause(&all));
        own.into_iter().fold(exit, Exit::with_cause)
    }
}

fn cause(breaches: &Breaches) -> Option<String> {
    let named = breaches.iter().take(MAX_NAMED).map(|(path, how)| format!("{path:?} {how}"));
    let rest = breaches.len().checked_sub(MAX_NAMED).filter(|rest| *rest > 0);
    let all = named.chain(rest.map(|rest| format!("and {rest} more")));
    let list = all.reduce(|list, next| list + ", " + &next)?;
    Some(format!("{list}; protected and secret paths are covered only at launch"))
}

struct Watch {
    search: Search,
    /// What the plan has mounts for.
    known: Findings,
    covered: Covered,
    events: Option<Inotify>,
}

impl Watch {
    fn run(mut self, stop: &PipeReader, raise: oneshot::Sender<()>) -> Breaches {
        let (mut due, mut is_last) = (Instant::now(), false);
        let mut breaches = loop {
            let changed = self.events.as_mut().map(Inotify::take);
            let mut breaches = match changed {
                Some(Some(paths)) if Instant::now() < due => self.look_at(paths),
                None if Instant::now() < due && !is_last => Breaches::new(),
                _ => {
                    let began = Instant::now();
                    let breaches = self.look(None);
                    let (least, factor) =
                        if self.events.is_some() { WITH_EVENTS } else { WITHOUT_EVENTS };
                    due = Instant::now() + least.max(began.elapsed() * factor);
                    breaches
                }
            };
            breaches.extend(self.covered.breaches());
            if !breaches.is_empty() {
                break breaches;
            } else if is_last {
                return breaches;
            }
            is_last = self.wait(stop);
        };
        drop(raise);
        // The server may do more before it is dead.
        self.events = None;
        while !self.wait(stop) {}
        breaches.extend(self.look(None));
        breaches.extend(self.covered.breaches());
        breaches
    }

    /// Stops at the first breach, so that the server is ended soon.
    fn look_at(&mut self, paths: impl IntoIterator<Item = PathBuf>) -> Breaches {
        let mut breaches = paths.into_iter().map(|path| self.look(Some(&path)));
        breaches.find(|breaches| !breaches.is_empty()).unwrap_or_default()
    }

    /// Searches a path, or else everything.
    fn look(&mut self, path: Option<&Path>) -> Breaches {
        let events = &mut self.events;
        let had_events = events.is_some();
        let mut subscribe = |dir: &Path| _ = events.take_if(|events| !events.subscribe(dir));
        let mut found = match path {
            Some(path) => self.search.at(path, &mut subscribe),
            None => self.search.everywhere(&mut subscribe),
        };
        // What was still queued is lost.
        if had_events && self.events.is_none() && path.is_some() {
            found.extend(self.search.everywhere(&mut |_| {}));
        }
        let breach =
            |(path, now): (PathBuf, Finding)| Some((path.clone(), self.breach(&path, &now)?));
        found.into_iter().filter_map(breach).collect()
    }

    /// Waits for an event or the next tick. Returns whether the server has ended.
    fn wait(&self, stop: &PipeReader) -> bool {
        let watched = [Some(stop.as_fd()), self.events.as_ref().map(Inotify::as_fd)];
        let readable = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
        let mut fds: Vec<_> = watched.into_iter().flatten().map(readable).collect();
        let _interrupted = rustix::event::poll(&mut fds, Some(&TICK));
        !fds[0].revents().is_empty()
    }

    /// What has happened to `path`, unless its mount from the launch is still enough.
    fn breach(&self, path: &Path, now: &Finding) -> Option<&'static str> {
        use Finding::*;
        match (self.known.get(path), now) {
            (_, Unreadable) => Some("cannot be read"),
            (_, TooLarge) => Some("has grown too large to search"),
            (_, Cache) | (Some(Repository), Repository) => None,
            (_, Repository) => Some("became a git repository"),
            (Some(Secret { .. } | GitConfig(_)), _) | (Some(Protected(_)), Protected(_)) => None,
            // One of mecha's own directories, which is made after the search.
            (_, Protected(_)) if self.covered.protects(path) => None,
            (_, Protected(Cause::Protected(reason)))
                if reason == DEPENDENCIES && mecha_rules::protected_reason(path).is_none() =>
            {
                Some("became a Python environment")
            }
            (_, GitConfig(_)) => Some("was given credentials"),
            (Some(_), _) => Some("was changed"),
            (None, _) => Some("appeared"),
        }
    }
}
