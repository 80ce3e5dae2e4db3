//! What each client does: calls to servers at random, in one conversation after another.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use super::Run;
use super::caller::{Caller, Manner};
use super::dice::Dice;
use crate::Result;

/// Without a bound, every client would soon be waiting for the same stopped server.
const MOST_AT_A_DISTURBED_SERVER: usize = 3;

/// Every second client is stateless, and every second one of the rest reads its session's stream.
pub(super) fn client(run: &Run<'_>, number: usize) -> Result<()> {
    let mut dice = Dice::new(run.options.seed, ("client", number));
    while !run.is_over() {
        let mut caller = Caller::open(run, number % 2 == 1)?;
        thread::scope(|scope| {
            if number.is_multiple_of(4) {
                let listen = caller.listen()?;
                scope.spawn(|| {
                    run.note(listen().map_err(|e| format!("a session's stream: {e}").into()))
                });
            }
            run.note(converse(run, &mut caller, &mut dice));
            caller.close()
        })?;
    }
    Ok(())
}

fn converse(run: &Run<'_>, caller: &mut Caller<'_>, dice: &mut Dice) -> Result<()> {
    caller.list()?;
    for _ in (0..100 + dice.below(1000)).take_while(|_| !run.is_over()) {
        let seat = &run.fleet.seats[dice.below(run.fleet.seats.len())];
        let length = match dice.below(1000) {
            0 => dice.below(300_000),
            1..20 => dice.below(10_000),
            _ => dice.below(40),
        };
        let manner = match dice.below(500) {
            0 => Manner::Abandoning,
            1..50 => Manner::WithProgress,
            _ => Manner::Plain,
        };
        let text = ["a", "b", "é"][dice.below(3)].repeat(length);
        if !seat.is_disturbed.load(SeqCst)
            || seat.in_flight.load(SeqCst) < MOST_AT_A_DISTURBED_SERVER
        {
            caller.call(seat, "echo", &text, manner)?;
        }
    }
    Ok(())
}
