//! A running server, whichever backend started it.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mecha_homes::saved::SavedFiles;
use tokio::sync::{mpsc, watch};

use crate::{BoundPaths, Exit, Pipes, Report, StalePath};

const SIGTERM: i32 = rustix::process::Signal::TERM.as_raw();
/// The signal that [`Process::kill`] sends.
pub const SIGKILL: i32 = rustix::process::Signal::KILL.as_raw();

/// How often the paths of a server that nobody can restart are checked.
const STALE_CHECK: Duration = Duration::from_millis(100);

/// The cause of an [`Exit`] by the memory limit.
pub const OUT_OF_MEMORY: &str = "it ran out of memory; --memory sets the limit";

fn ended_as_stale(exit: Exit, path: Option<&StalePath>) -> Exit {
    let Some(path) = path else { return exit };
    exit.with_cause(format!(
        "{path}, and the server was ended, since it would go on using the old one; \
         start it anew, or use `mecha-run serve`, which does"
    ))
}

/// A running server. Dropping it kills the server and all that it started.
pub struct Process {
    /// Its streams that are piped.
    pub pipes: Pipes,
    report: Report,
    saved: Option<SavedFiles>,
    signals: mpsc::UnboundedSender<i32>,
    exit: watch::Receiver<Option<Exit>>,
    bound: BoundPaths,
    /// Whether its caller restarts it when a path goes stale.
    caller_restarts: bool,
    /// The path that it was ended for.
    stale: Arc<OnceLock<StalePath>>,
}

/// The signals that a backend's task is to deliver.
pub struct Signals(Option<mpsc::UnboundedReceiver<i32>>);

impl Signals {
    /// The next signal. A dropped [`Process`] reads as one last SIGKILL.
    pub async fn next(&mut self) -> i32 {
        let Some(receiver) = &mut self.0 else { return std::future::pending().await };
        let signal = receiver.recv().await;
        signal.unwrap_or_else(|| {
            self.0 = None;
            SIGKILL
        })
    }
}

impl Process {
    /// Spawns the one task that owns the server. `wait` delivers its signals, and returns once it has
    /// ended and been cleaned up.
    pub fn spawn<F>(pipes: Pipes, report: Report, wait: impl FnOnce(Signals) -> F) -> Self
    where
        F: Future<Output = Exit> + Send + 'static,
    {
        let (signals, receiver) = mpsc::unbounded_channel();
        let (ended, exit) = watch::channel(None);
        let task = wait(Signals(Some(receiver)));
        let stale = Arc::<OnceLock<StalePath>>::default();
        let cause = stale.clone();
        tokio::spawn(async move { ended.send(Some(ended_as_stale(task.await, cause.get()))) });
        let bound = BoundPaths::default();
        Self { pipes, report, saved: None, signals, exit, bound, caller_restarts: false, stale }
    }

    /// Unless the `caller_restarts` it, the server is killed once one of these paths is stale.
    pub(crate) fn bound_to(self, bound: BoundPaths, caller_restarts: bool) -> Self {
        if !caller_restarts {
            let (bound, cause, mut exit) = (bound.clone(), self.stale.clone(), self.exit.clone());
            // Weak, since it is the last sender's end that tells of a dropped `Process`.
            let signals = self.signals.downgrade();
            tokio::spawn(async move {
                tokio::select! {
                    _ended = exit.wait_for(Option::is_some) => {}
                    stale = bound.watch(STALE_CHECK) => {
                        cause.get_or_init(|| stale);
                        let _ended = signals.upgrade().map(|signals| signals.send(SIGKILL));
                    }
                }
            });
        }
        Self { bound, caller_restarts, ..self }
    }

    /// Its granted paths, as they were when it started.
    pub fn bound_paths(&self) -> &BoundPaths {
        &self.bound
    }

    /// Kills a server that its caller does not restart if a path has been replaced, without waiting
    /// for the next check. Returns whether it did.
    pub fn kill_if_stale(&self) -> bool {
        let stale = if self.caller_restarts { None } else { self.bound.replaced() };
        let Some(stale) = stale else { return false };
        self.stale.get_or_init(|| stale);
        self.kill();
        true
    }

    /// Makes dropping `guard`, which may block, a step of its end.
    pub(crate) fn ending_with(mut self, guard: Option<impl Send + 'static>) -> Self {
        let Some(guard) = guard else { return self };
        let (finished, exit) = watch::channel(None);
        let mut ended = std::mem::replace(&mut self.exit, exit);
        tokio::spawn(async move {
            let exit = ended.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone());
            let _panicked = tokio::task::spawn_blocking(move || drop(guard)).await;
            finished.send(exit)
        });
        self
    }

    /// Makes keeping the server's files the last step of its end.
    pub(crate) fn saving(mut self, saved: SavedFiles) -> Self {
        let (finished, exit) = watch::channel(None);
        let mut ended = std::mem::replace(&mut self.exit, exit);
        let ended = async move { ended.wait_for(Option::is_some).await.ok()?.clone() };
        let task = saved.clone().finish_after(ended);
        tokio::spawn(async move { finished.send(task.await) });
        Self { saved: Some(saved), ..self }
    }

    /// The files that it saves in its `/tmp` and home, unless those are thrown away or the host's own.
    pub fn saved_files(&self) -> Option<&SavedFiles> {
        self.saved.as_ref()
    }

    /// Keeps `held` until the server has ended and been cleaned up, even if this is dropped first.
    pub(crate) fn hold(&self, held: impl Send + 'static) {
        let mut exit = self.exit.clone();
        tokio::spawn(async move {
            let _ended = exit.wait_for(Option::is_some).await.is_ok();
            drop(held);
        });
    }

    /// What was really enforced.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Sends the server a signal, by number. After its end this does nothing.
    pub fn signal(&self, signal: i32) {
        let _ended = self.signals.send(signal);
    }

    /// Kills the server and all that it started.
    pub fn kill(&self) {
        self.signal(SIGKILL);
    }

    /// Waits until the server has ended and been cleaned up. Safe to cancel and to repeat.
    pub async fn wait(&self) -> Exit {
        let mut exit = self.exit.clone();
        let ended = exit.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone());
        ended.unwrap_or_else(|| {
            Exit::default().with_cause("the runtime that started it has shut down")
        })
    }

    /// Ends a server whose input was closed: SIGTERM after `grace`, and SIGKILL after another.
    pub async fn stop(&self, grace: Duration) -> Exit {
        for signal in [SIGTERM, SIGKILL] {
            match tokio::time::timeout(grace, self.wait()).await {
                Ok(exit) => return exit,
                Err(_elapsed) => self.signal(signal),
            }
        }
        self.wait().await
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").field("report", &self.report).finish_non_exhaustive()
    }
}
