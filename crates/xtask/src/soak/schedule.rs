//! Which fault meets which server after how many calls. It follows from the seed and the sizes.

use super::Options;
use super::fleet::Slot;
use super::rng::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    Kill,
    KillHelper,
    Crash,
    /// SIGSTOP, and SIGCONT before any call times out.
    Pause,
    /// SIGSTOP, and SIGCONT after calls have timed out, whose replies then come late.
    Hang,
    /// SIGSTOP for good. A reload has to end it.
    Stop,
    /// The same, for its helpers too.
    Freeze,
    /// An order that it floods on. No call may fail for it.
    Flood(&'static str),
    FloodOfChanges,
    LongLine,
    Drift,
    DriftInSilence,
    Change,
    /// It is removed, and added again under the same name or a new one.
    Remove,
    /// It is changed into a server that cannot start, and mended once it is degraded.
    Break,
}

use Fault::*;

pub(super) const FAULTS: [(Fault, &str); 18] = [
    (Kill, "killed"),
    (KillHelper, "its helper killed"),
    (Crash, "crashed in a call"),
    (Pause, "stopped, resumed in time"),
    (Hang, "stopped, resumed too late"),
    (Stop, "stopped for good"),
    (Freeze, "stopped with its helpers"),
    (Flood("junk"), "flooded stdout with junk"),
    (Flood("notifications"), "flooded with notifications"),
    (Flood("stderr"), "flooded stderr"),
    (Flood("repeat"), "repeated a reply"),
    (FloodOfChanges, "flooded with list changes"),
    (LongLine, "sent an over-long line"),
    (Drift, "drifted"),
    (DriftInSilence, "drifted in silence"),
    (Change, "reloaded: changed"),
    (Remove, "reloaded: removed, added"),
    (Break, "reloaded: broken, mended"),
];

#[derive(Debug, PartialEq)]
pub(super) struct Planned {
    pub(super) after_calls: u64,
    /// Its place in [`FAULTS`].
    pub(super) kind: usize,
    pub(super) slot: usize,
}

/// Rounds that each hold every fault once, spread evenly over the calls.
pub(super) fn plan(options: &Options, slots: &[Slot]) -> Vec<Planned> {
    let mut rng = Rng::new(options.seed, "schedule");
    let (contained, native): (Vec<_>, Vec<_>) =
        slots.iter().filter(|slot| !slot.is_calm()).partition(|slot| slot.is_on_docker);
    let rounds = (options.calls / options.round).max(2);
    let mut planned = Vec::new();
    for _ in 0..rounds {
        let mut kinds: Vec<_> = (0..FAULTS.len()).collect();
        rng.shuffle(&mut kinds);
        let mut for_docker = if contained.is_empty() { 0 } else { 2 };
        for kind in kinds {
            // A container's processes are the engine's, and so get no signal from here.
            let is_signal =
                matches!(FAULTS[kind].0, Kill | KillHelper | Pause | Hang | Stop | Freeze);
            let among = if for_docker > 0 && !is_signal {
                for_docker -= 1;
                &contained
            } else {
                &native
            };
            let after_calls = options.calls / (rounds * FAULTS.len() as u64) * planned.len() as u64;
            planned.push(Planned { after_calls, kind, slot: among[rng.below(among.len())].number });
        }
    }
    planned
}

#[cfg(test)]
#[test]
fn the_seed_decides_the_plan() {
    let slot = |number| {
        let mut slot = Slot::default();
        slot.number = number;
        slot
    };
    let slots: Vec<_> = (0..24).map(slot).collect();
    let of = |seed: &str| plan(&clap::Parser::parse_from(["soak", "--seed", seed]), &slots);
    assert_eq!(of("1"), of("1"));
    assert_ne!(of("1"), of("2"));
    assert!(of("1").iter().all(|planned| !slots[planned.slot].is_calm()));
}
