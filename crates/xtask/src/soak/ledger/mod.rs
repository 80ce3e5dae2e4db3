//! What the clients saw and what was done to the servers, held against the servers' own journals.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Instant;

use super::schedule::FAULTS;
use super::work::{Done, WORK};

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) calls: Vec<Call>,
    pub(super) outages: Vec<Outage>,
    pub(super) done: Vec<Done>,
    /// How often each of [`FAULTS`] was seen to happen.
    pub(super) faults: [usize; FAULTS.len()],
}

pub(super) struct Call {
    pub(super) nonce: u64,
    pub(super) slot: usize,
    pub(super) time: Range<Instant>,
    pub(super) outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outcome {
    Answered {
        generation: u32,
    },
    Failed(Box<str>),
    /// Its client hung up on purpose.
    Abandoned,
    /// None, several, or another call's.
    Wrong(String),
}

/// A time during which something holds for one server's calls. Outside of any, they must succeed.
pub(super) struct Outage {
    pub(super) slot: usize,
    pub(super) time: Range<Instant>,
    pub(super) calls: Calls,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Calls {
    /// Of those that overlap it.
    MayFail,
    /// Of those that lie within it, none may reach the server.
    MustFail,
}

/// For each broken rule, how often it was broken and the first case.
#[derive(Default)]
struct Breaches(BTreeMap<&'static str, (usize, String)>);

impl Breaches {
    fn add(&mut self, rule: &'static str, case: impl FnOnce() -> String) {
        self.0.entry(rule).or_insert_with(|| (0, case())).0 += 1;
    }
}

impl Ledger {
    /// `journals` has each slot's, with a line `TOOL NONCE` for each call that reached it.
    pub(super) fn findings(&self, calls_begun: u64, journals: &[String]) -> Vec<String> {
        let mut breaches = Breaches::default();
        let mut deliveries = deliveries(journals, &mut breaches);
        let mut outages: HashMap<usize, Vec<&Outage>> = HashMap::new();
        self.outages.iter().for_each(|outage| outages.entry(outage.slot).or_default().push(outage));
        for call in &self.calls {
            let outages = outages.get(&call.slot).map_or(&[][..], Vec::as_slice);
            if let Some(rule) = broken_rule(call, deliveries.remove(&call.nonce), outages) {
                let Call { nonce, slot, outcome, .. } = call;
                breaches.add(rule, || format!("call {nonce} to slot {slot}: {outcome:?}"));
            }
        }
        for (nonce, slot) in deliveries {
            breaches
                .add("a server got a call that nobody made", || format!("{nonce} at slot {slot}"));
        }

        let line = |(rule, (count, case))| format!("{rule} ({count} times), first {case}");
        let mut findings: Vec<_> = breaches.0.into_iter().map(line).collect();
        if self.calls.len() as u64 != calls_begun {
            findings.push(format!("{calls_begun} calls have {} outcomes", self.calls.len()));
        }
        let missing = FAULTS.iter().zip(self.faults).filter(|(_, count)| *count == 0);
        let missing: Vec<_> = missing.map(|((_, title), _)| *title).collect();
        if !missing.is_empty() {
            findings.push(format!("faults that never happened: {}", missing.join("; ")));
        }
        findings
    }

    pub(super) fn summary(&self) -> String {
        let count =
            |is: fn(&Outcome) -> bool| self.calls.iter().filter(|it| is(&it.outcome)).count();
        let outcomes = [
            ("calls", self.calls.len()),
            ("  answered", count(|it| matches!(it, Outcome::Answered { .. }))),
            ("  failed", count(|it| matches!(it, Outcome::Failed(_)))),
            ("  abandoned by the client", count(|it| matches!(it, Outcome::Abandoned))),
        ];
        let done = |work| self.done.iter().filter(|it| it.work == work).count();
        let work = WORK.map(|(work, title)| (format!("  {title}"), done(work)));
        let total = [("faults".to_owned(), self.faults.iter().sum())];
        let faults = FAULTS.iter().map(|(_, title)| format!("  {title}")).zip(self.faults);
        let rows = outcomes.map(|(title, count)| (title.to_owned(), count)).into_iter().chain(work);
        let rows = rows.chain(total).chain(faults);
        rows.map(|(title, count)| format!("{title:30}{count:>9}\n")).collect()
    }
}

/// The slot that each nonce reached.
fn deliveries(journals: &[String], breaches: &mut Breaches) -> HashMap<u64, usize> {
    let mut reached = HashMap::new();
    for (slot, journal) in journals.iter().enumerate() {
        // A kill can cut a write short at the end of a page; that call then has no entry.
        let entries = journal.split_inclusive('\n').filter_map(|line| {
            let (tool, nonce) = line.strip_suffix('\n')?.rsplit_once(' ')?;
            Some((tool, nonce.parse().ok()?))
        });
        for (tool, nonce) in entries {
            let case = || format!("call {nonce} at slot {slot}");
            if tool.ends_with("smuggled") {
                breaches.add("a drifted tool was reached", case);
            }
            if reached.insert(nonce, slot).is_some() {
                breaches.add("a call was delivered twice", case);
            }
        }
    }
    reached
}

fn broken_rule(call: &Call, reached: Option<usize>, outages: &[&Outage]) -> Option<&'static str> {
    let during = |calls| outages.iter().filter(move |it| it.calls == calls).map(|it| &it.time);
    let Range { start, end } = call.time;
    let is_excused = || during(Calls::MayFail).any(|time| start <= time.end && time.start <= end);
    let is_barred = || during(Calls::MustFail).any(|time| time.start <= start && end <= time.end);
    match (&call.outcome, reached) {
        (_, Some(slot)) if slot != call.slot => Some("a call reached another server"),
        (Outcome::Wrong(_), _) => Some("a call did not get one outcome of its own"),
        // It may have been on its way long after its client had left.
        (Outcome::Abandoned, _) => None,
        (_, Some(_)) if is_barred() => Some("a call reached a blocked or removed server"),
        (Outcome::Answered { .. }, None) => Some("a call was answered, but not by its server"),
        (Outcome::Failed(_), _) if !is_excused() => Some("a call to an undisturbed server failed"),
        _ => None,
    }
}
