//! Catching signals.

use std::task::Poll;

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

use crate::failure::{Code, Failure};

/// The signals that ask a process to end.
pub(crate) const ENDING: &[Signal] = &[Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];

/// The others that a server may have a use for.
pub(crate) const INFORMING: &[Signal] = &[Signal::USR1, Signal::USR2, Signal::WINCH, Signal::ALARM];

/// Handlers for some signals. One that arrives while nobody waits is kept.
pub(crate) struct Signals(Vec<(i32, unix::Signal)>);

impl Signals {
    pub(crate) fn catch(signals: &[Signal]) -> Result<Self, Failure> {
        let catch = |signal: &Signal| {
            let number = signal.as_raw();
            unix::signal(SignalKind::from_raw(number)).map(|stream| (number, stream)).map_err(
                |error| {
                    Failure::new(Code::Failed, format!("cannot catch signal {number}: {error}"))
                },
            )
        };
        signals.iter().map(catch).collect::<Result<_, _>>().map(Self)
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
