//! What each client does: calls to servers at random, in one conversation after another.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use super::Run;
use super::caller::{Caller, Manner};
use super::rng::Rng;
use super::work::WORK;
use crate::Result;

/// Without a bound, every client would soon be waiting for the same stopped server.
const MAX_CALLS_DURING_FAULT: usize = 3;

/// Every second client is stateless, and every second one of the rest reads its session's stream.
pub(super) fn client(run: &Run<'_>, number: usize) -> Result<()> {
    let mut rng = Rng::new(run.options.seed, ("client", number));
    while !run.is_over() {
        let mut caller = Caller::open(run, number % 2 == 1)?;
        thread::scope(|scope| {
            if number.is_multiple_of(4) {
                let listen = caller.listen()?;
                scope.spawn(|| {
                    run.note(listen().map_err(|e| format!("a session's stream: {e}").into()))
                });
            }
            run.note(converse(run, &mut caller, &mut rng));
            caller.close()
        })?;
    }
    Ok(())
}

fn converse(run: &Run<'_>, caller: &mut Caller<'_>, rng: &mut Rng) -> Result<()> {
    caller.list()?;
    for _ in (0..100 + rng.below(1000)).take_while(|_| !run.is_over()) {
        let slot = &run.fleet.slots[rng.below(run.fleet.slots.len())];
        let length = match rng.below(1000) {
            0 => rng.below(300_000),
            1..20 => rng.below(10_000),
            _ => rng.below(40),
        };
        let (work, _) = WORK[rng.below(WORK.len())];
        let manner = match rng.below(500) {
            0 => Manner::Abandoning,
            1..50 => Manner::WithProgress,
            50..100 if work.suits(slot) => Manner::Working(work),
            _ => Manner::Plain,
        };
        let text = ["a", "b", "é"][rng.below(3)].repeat(length);
        if !slot.is_disturbed.load(SeqCst) || slot.in_flight.load(SeqCst) < MAX_CALLS_DURING_FAULT {
            caller.call(slot, "echo", &text, manner)?;
        }
    }
    Ok(())
}
