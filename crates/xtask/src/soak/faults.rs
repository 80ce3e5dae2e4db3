//! Carrying out a fault. It counts only once its effect, and the server's recovery, have been seen.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::caller::{Caller, Manner};
use super::dice::Dice;
use super::fleet::{Entry, Seat};
use super::ledger::{Calls, Outcome, Spell};
use super::processes::{self, Process};
use super::schedule::{FAULTS, Fault, Planned};
use super::{Run, lock, wait_for};
use crate::Result;

/// Someone who is about to do something to a server, and calls it to see what came of that.
pub(super) struct Meddler<'a> {
    run: &'a Run<'a>,
    seat: &'a Seat,
    caller: Caller<'a>,
}

pub(super) fn inflict(run: &Run<'_>, planned: &Planned) -> Result<()> {
    let (seat, (fault, title)) = (&run.fleet.seats[planned.seat], FAULTS[planned.kind]);
    let mut dice = Dice::new(run.options.seed, ("fault", planned.after_calls));
    let _alone = lock(&seat.turn);
    let mut meddler = Meddler::new(run, seat, dice.one_in(2))?;
    seat.is_disturbed.store(true, SeqCst);
    let done = match fault {
        Fault::Pause | Fault::Flood(_) => meddler.inflict(fault, &mut dice),
        _ => meddler.while_calls(Calls::MayFail, |it| it.inflict(fault, &mut dice)),
    };
    seat.is_disturbed.store(false, SeqCst);
    done.map_err(|error| format!("{} ({title}): {error}", seat.name()))?;
    run.ledger().faults[planned.kind] += 1;
    meddler.caller.close()
}

impl<'a> Meddler<'a> {
    pub(super) fn new(run: &'a Run<'a>, seat: &'a Seat, is_stateless: bool) -> Result<Self> {
        Ok(Self { run, seat, caller: Caller::open(run, is_stateless)? })
    }

    fn inflict(&mut self, fault: Fault, dice: &mut Dice) -> Result<()> {
        match fault {
            Fault::Kill | Fault::KillHelper => {
                let (server, helpers) = self.processes()?;
                let helper = helpers.get(dice.below(helpers.len().max(1)));
                let victim = if fault == Fault::Kill { Some(&server) } else { helper };
                victim.ok_or("it has no helper")?.signal(Signal::KILL)?;
                see_ended(helpers.iter().chain([&server]))?;
            }
            // A busy engine may be too late with the exit status for the error to have it.
            Fault::Crash => self.is_refused("misbehave", "crash", "was not repeated")?,
            Fault::Pause => {
                let (server, _) = self.processes()?;
                stop(&server)?;
                thread::sleep(Duration::from_millis(dice.below(300) as u64));
                server.signal(Signal::CONT)?;
            }
            Fault::Hang | Fault::Stop | Fault::Freeze => self.outlast_the_timeout(fault)?,
            Fault::Flood(order) => self.order(order)?,
            Fault::FloodOfChanges => self.order("changes")?,
            Fault::LongLine => self.is_refused("misbehave", "long line", "message_bytes")?,
            Fault::Drift | Fault::DriftInSilence => {
                if fault == Fault::Drift {
                    self.order("drift")?;
                } else {
                    self.order("drift in silence")?;
                    self.is_refused("smuggled", "", "has drifted")?;
                }
                self.while_calls(Calls::MustFail, |it| {
                    it.is_refused("echo", "", "has drifted")?;
                    it.is_refused("smuggled", "", "has drifted")?;
                    it.linger()
                })?;
                self.reload(|_| ())?;
            }
            Fault::Change => self.reload(|_| ())?,
            Fault::Remove => {
                self.reload(|entry| entry.is_listed = false)?;
                self.until_refused("there is no tool")?;
                self.while_calls(Calls::MustFail, Self::linger)?;
                let renames = dice.below(2) as u32;
                self.reload(|entry| {
                    (entry.is_listed, entry.renames) = (true, entry.renames + renames)
                })?;
            }
            Fault::Break => {
                self.reload(|entry| entry.is_broken = true)?;
                self.until_refused("times in a row")?;
                self.reload(|entry| entry.is_broken = false)?;
            }
        }
        self.until_answered()
    }

    /// The timeout is short only meanwhile, so that a busy machine fails no other call.
    fn outlast_the_timeout(&mut self, fault: Fault) -> Result<()> {
        self.reload(|entry| entry.is_impatient = true)?;
        self.until_answered()?;
        let (server, helpers) = self.processes()?;
        helpers.iter().filter(|_| fault == Fault::Freeze).chain([&server]).try_for_each(stop)?;
        self.is_refused("echo", "", "timed out")?;
        if fault == Fault::Hang {
            server.signal(Signal::CONT)?;
            self.until_answered()?;
        }
        self.reload(|entry| entry.is_impatient = false)?;
        see_ended(helpers.iter().chain([&server]))
    }

    /// Notes in the ledger what holds for the server's calls while `act` runs.
    pub(super) fn while_calls(
        &mut self,
        calls: Calls,
        act: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let began = Instant::now();
        let done = act(self);
        let spell = Spell { seat: self.seat.number, time: began..Instant::now(), calls };
        self.run.ledger().spells.push(spell);
        done
    }

    fn reload(&self, change: impl FnOnce(&mut Entry)) -> Result<()> {
        let mut entry = self.seat.entry();
        change(&mut entry);
        entry.generation += 1;
        drop(entry);
        self.run.fleet.write()?;
        self.run.gateway.reload()
    }

    /// The server, and the processes between it and the gateway.
    fn processes(&self) -> Result<(Process, Vec<Process>)> {
        let gateway = self.run.gateway.process.pid;
        let start = [self.run.rig.server().display().to_string(), self.seat.name()];
        let mut found = processes::descendants(gateway);
        found.retain(|&pid| processes::arguments(pid).starts_with(&start));
        let [server] = found[..] else {
            return Err(format!("it has {} processes", found.len()).into());
        };
        let helpers = processes::ancestors(server).take_while(|&pid| pid != gateway);
        Ok((processes::adopt(server)?, helpers.map(processes::adopt).collect::<Result<_>>()?))
    }

    fn order(&mut self, order: &str) -> Result<()> {
        match self.caller.call(self.seat, "misbehave", order, Manner::Plain)? {
            Outcome::Answered { .. } => Ok(()),
            other => Err(format!("the order got {other:?}").into()),
        }
    }

    fn is_refused(&mut self, tool: &str, text: &str, words: &str) -> Result<()> {
        match self.caller.call(self.seat, tool, text, Manner::Plain)? {
            Outcome::Failed(why) if why.contains(words) => Ok(()),
            other => Err(format!("{tool} got {other:?}, and no error with {words:?}").into()),
        }
    }

    /// Waits for the server that the config now describes.
    pub(super) fn until_answered(&mut self) -> Result<()> {
        let generation = self.seat.entry().generation;
        self.until("an answer", |outcome| *outcome == Outcome::Answered { generation })
    }

    /// Gives the clients time to meet the server as it now is, and meets it last.
    fn linger(&mut self) -> Result<()> {
        thread::sleep(Duration::from_millis(200));
        self.caller.call(self.seat, "echo", "", Manner::Plain).map(drop)
    }

    fn until_refused(&mut self, words: &str) -> Result<()> {
        self.until(words, |outcome| matches!(outcome, Outcome::Failed(why) if why.contains(words)))
    }

    fn until(&mut self, what: &str, is_it: impl Fn(&Outcome) -> bool) -> Result<()> {
        let mut last = Outcome::Abandoned;
        let seen =
            wait_for(what, || match self.caller.call(self.seat, "echo", "", Manner::Plain) {
                Ok(outcome) => {
                    last = outcome;
                    is_it(&last).then_some(Ok(()))
                }
                Err(error) => Some(Err(error)),
            });
        seen.map_err(|error| format!("{error}; the last call got {last:?}"))?
    }
}

fn stop(process: &Process) -> Result<()> {
    process.signal(Signal::STOP)?;
    wait_for("it to stop", || processes::state(process.pid).filter(|&state| state == 'T')).map(drop)
}

fn see_ended<'a>(processes: impl IntoIterator<Item = &'a Process>) -> Result<()> {
    processes.into_iter().try_for_each(|process| {
        let what = format!("the end of {}", processes::describe(process.pid));
        wait_for(&what, || process.has_ended().then_some(()))
    })
}
