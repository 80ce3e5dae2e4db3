//! Carrying out a fault. It counts only once its effect, and the server's recovery, have been seen.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::caller::{Caller, Manner};
use super::fleet::{Entry, Slot};
use super::ledger::{Calls, Outage, Outcome};
use super::processes::{self, Process};
use super::rng::Rng;
use super::schedule::{FAULTS, Fault, Planned};
use super::{Run, lock, wait_for};
use crate::Result;

/// Injects a fault into one server, and calls it to see the effect.
pub(super) struct FaultInjector<'a> {
    run: &'a Run<'a>,
    slot: &'a Slot,
    caller: Caller<'a>,
}

pub(super) fn inject(run: &Run<'_>, planned: &Planned) -> Result<()> {
    let (slot, (fault, title)) = (&run.fleet.slots[planned.slot], FAULTS[planned.kind]);
    let mut rng = Rng::new(run.options.seed, ("fault", planned.after_calls));
    let _alone = lock(&slot.fault_lock);
    let mut injector = FaultInjector::new(run, slot, rng.one_in(2))?;
    slot.is_disturbed.store(true, SeqCst);
    let done = match fault {
        Fault::Pause | Fault::Flood(_) => injector.inject(fault, &mut rng),
        _ => injector.while_calls(Calls::MayFail, |it| it.inject(fault, &mut rng)),
    };
    slot.is_disturbed.store(false, SeqCst);
    done.map_err(|error| format!("{} ({title}): {error}", slot.name()))?;
    run.ledger().faults[planned.kind] += 1;
    injector.caller.close()
}

impl<'a> FaultInjector<'a> {
    pub(super) fn new(run: &'a Run<'a>, slot: &'a Slot, is_stateless: bool) -> Result<Self> {
        Ok(Self { run, slot, caller: Caller::open(run, is_stateless)? })
    }

    fn inject(&mut self, fault: Fault, rng: &mut Rng) -> Result<()> {
        match fault {
            Fault::Kill | Fault::KillHelper => {
                let (server, helpers) = self.processes()?;
                let helper = helpers.get(rng.below(helpers.len().max(1)));
                let victim = if fault == Fault::Kill { Some(&server) } else { helper };
                victim.ok_or("it has no helper")?.signal(Signal::KILL)?;
                see_ended(helpers.iter().chain([&server]))?;
            }
            // A busy engine may be too late with the exit status for the error to have it.
            Fault::Crash => self.is_refused("misbehave", "crash", "was not repeated")?,
            Fault::Pause => {
                let (server, _) = self.processes()?;
                stop(&server)?;
                thread::sleep(Duration::from_millis(rng.below(300) as u64));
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
                let renames = rng.below(2) as u32;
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
        self.reload(|entry| entry.has_short_timeout = true)?;
        self.until_answered()?;
        let (server, helpers) = self.processes()?;
        // The server first: it cannot stop while it waits for a stopped supervisor.
        stop(&server)?;
        helpers.iter().filter(|_| fault == Fault::Freeze).try_for_each(stop)?;
        self.is_refused("echo", "", "timed out")?;
        if fault == Fault::Hang {
            server.signal(Signal::CONT)?;
            self.until_answered()?;
        }
        self.reload(|entry| entry.has_short_timeout = false)?;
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
        let outage = Outage { slot: self.slot.number, time: began..Instant::now(), calls };
        self.run.ledger().outages.push(outage);
        done
    }

    fn reload(&self, change: impl FnOnce(&mut Entry)) -> Result<()> {
        let mut entry = self.slot.entry();
        change(&mut entry);
        entry.generation += 1;
        drop(entry);
        self.run.fleet.write()?;
        self.run.gateway.reload()
    }

    /// The server, and the processes between it and the gateway.
    fn processes(&self) -> Result<(Process, Vec<Process>)> {
        let gateway = self.run.gateway.process.pid;
        let start = [self.run.fixture.server().display().to_string(), self.slot.name()];
        let mut found = processes::descendants(gateway);
        found.retain(|&pid| processes::arguments(pid).starts_with(&start));
        let [server] = found[..] else {
            return Err(format!("it has {} processes", found.len()).into());
        };
        let helpers = processes::ancestors(server).take_while(|&pid| pid != gateway);
        Ok((processes::adopt(server)?, helpers.map(processes::adopt).collect::<Result<_>>()?))
    }

    fn order(&mut self, order: &str) -> Result<()> {
        match self.caller.call(self.slot, "misbehave", order, Manner::Plain)? {
            Outcome::Answered { .. } => Ok(()),
            other => Err(format!("the order got {other:?}").into()),
        }
    }

    fn is_refused(&mut self, tool: &str, text: &str, words: &str) -> Result<()> {
        match self.caller.call(self.slot, tool, text, Manner::Plain)? {
            Outcome::Failed(why) if why.contains(words) => Ok(()),
            other => Err(format!("{tool} got {other:?}, and no error with {words:?}").into()),
        }
    }

    /// Waits for the server that the config now describes.
    pub(super) fn until_answered(&mut self) -> Result<()> {
        let generation = self.slot.entry().generation;
        self.until("an answer", |outcome| *outcome == Outcome::Answered { generation })
    }

    /// Gives the clients time to meet the server as it now is, and meets it last.
    fn linger(&mut self) -> Result<()> {
        thread::sleep(Duration::from_millis(200));
        self.caller.call(self.slot, "echo", "", Manner::Plain).map(drop)
    }

    fn until_refused(&mut self, words: &str) -> Result<()> {
        self.until(words, |outcome| matches!(outcome, Outcome::Failed(why) if why.contains(words)))
    }

    fn until(&mut self, what: &str, is_it: impl Fn(&Outcome) -> bool) -> Result<()> {
        let mut last = Outcome::Abandoned;
        let seen =
            wait_for(what, || match self.caller.call(self.slot, "echo", "", Manner::Plain) {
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
