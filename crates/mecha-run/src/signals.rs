//! Catching signals.

use std::task::Poll;

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

use crate::failure::{Code, Failure};

/// The signals that ask a process to end.
pub(crate) const TERMINATING: &[Signal] = &[Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];

/// The other signals that are forwarded to a server.
pub(crate) const FORWARDED: &[Signal] = &[Signal::USR1, Signal::USR2, Signal::WINCH, Signal::ALARM];

/// Runs `work`, unless a terminating signal comes first.
pub(crate) async fn interruptible(
    work: impl Future<Output = Result<Code, Failure>>,
) -> Result<Code, Failure> {
    let mut signals = Signals::catch(TERMINATING)?;
    tokio::select! {
        outcome = work => outcome,
        signal = signals.next() => Ok(Code::signal(signal)),
    }
}

/// Handlers for some signals. One that arrives while nobody waits is kept.
pub(crate) struct Signals(Vec<(i32, unix::Signal)>);

impl Signals {
    pub(crate) fn catch(signals: &[Signal]) -> Result<Self, Failure> {
        let catch = |signal: &Signal| {
            let number = signal.as_raw();
            let failed = |error| Failure::other(format!("cannot catch signal {number}: {error}"));
            Ok((number, unix::signal(SignalKind::from_raw(number)).map_err(failed)?))
        };
        signals.iter().map(catch).collect::<Result<_, _>>().map(Self)
    }

    /// Catches these too, and keeps what has arrived of those that it has already.
    pub(crate) fn and(mut self, signals: &[Signal]) -> Result<Self, Failure> {
        let mut more = Self::catch(signals)?.0;
        more.retain(|(number, _)| self.0.iter().all(|(caught, _)| caught != number));
        self.0.append(&mut more);
        Ok(self)
    }

    /// The next signal's number. Safe to cancel.
    pub(crate) async fn next(&mut self) -> i32 {
        std::future::poll_fn(|context| {
            let mut streams = self.0.iter_mut();
            let arrived = streams.find_map(|(number, stream)| {
                (stream.poll_recv(context) == Poll::Ready(Some(()))).then_some(*number)
            });
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
