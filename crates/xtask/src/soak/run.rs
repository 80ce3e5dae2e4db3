//! The threads of a soak, and what they share.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use super::Options;
use super::fixture::Fixture;
use super::fleet::Fleet;
use super::gateway::Gateway;
use super::ledger::Ledger;
use super::memory::Memory;
use super::{TICK, faults, load, lock, schedule};
use crate::Result;

/// How many faults may be under way at once.
const MAX_PARALLEL_FAULTS: usize = 8;
/// Findings after the first mostly follow from it.
const MAX_FINDINGS: usize = 5;
const REPORT_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Run<'a> {
    pub(super) options: &'a Options,
    pub(super) fixture: &'a Fixture,
    pub(super) fleet: &'a Fleet<'a>,
    pub(super) gateway: &'a Gateway,
    /// It gives each call its nonce.
    pub(super) calls_begun: AtomicU64,
    faults_left: AtomicUsize,
    ledger: Mutex<Ledger>,
    /// The first one ends the load.
    findings: Mutex<Vec<String>>,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        options: &'a Options,
        fixture: &'a Fixture,
        fleet: &'a Fleet<'a>,
        gateway: &'a Gateway,
    ) -> Self {
        let (calls_begun, faults_left, ledger, findings) = Default::default();
        Self { options, fixture, fleet, gateway, calls_begun, faults_left, ledger, findings }
    }

    /// Runs the clients and the faults until there have been enough of both.
    pub(super) fn apply_load(&self) -> Memory {
        let plan = schedule::plan(self.options, &self.fleet.slots);
        self.faults_left.store(plan.len(), SeqCst);
        let plan = Mutex::new(plan.iter());
        let next = || lock(&plan).next();
        thread::scope(|scope| {
            for number in 0..self.options.clients {
                scope.spawn(move || self.note(load::client(self, number)));
            }
            for _ in 0..MAX_PARALLEL_FAULTS {
                scope.spawn(|| std::iter::from_fn(next).for_each(|planned| self.inject(planned)));
            }
            self.watch()
        })
    }

    fn inject(&self, planned: &schedule::Planned) {
        while self.calls_begun.load(SeqCst) < planned.after_calls && !self.is_cut_short() {
            thread::sleep(TICK);
        }
        if !self.is_cut_short() {
            self.note(faults::inject(self, planned));
            self.faults_left.fetch_sub(1, SeqCst);
        }
    }

    fn watch(&self) -> Memory {
        let (mut memory, began, mut next_report) =
            (Memory::default(), Instant::now(), REPORT_INTERVAL);
        while !self.is_over() {
            let (calls, faults) = (self.calls_begun.load(SeqCst), self.faults_left.load(SeqCst));
            memory.sample(calls, self.gateway.process.pid);
            let state =
                || format!("{:.0?}: {calls} calls made, {faults} faults to go", began.elapsed());
            if began.elapsed() > Duration::from_secs(self.options.seconds) {
                self.note(Err(format!("the time ran out at {}", state()).into()));
            } else if began.elapsed() > next_report {
                eprintln!("{}", state());
                next_report += REPORT_INTERVAL;
            }
            thread::sleep(TICK);
        }
        memory
    }

    pub(super) fn is_over(&self) -> bool {
        let has_called = self.calls_begun.load(SeqCst) >= self.options.calls;
        (has_called && self.faults_left.load(SeqCst) == 0) || self.is_cut_short()
    }

    pub(super) fn is_cut_short(&self) -> bool {
        !self.findings().is_empty()
    }

    /// Takes an error as a finding, and shows it at once.
    pub(super) fn note(&self, result: Result<()>) {
        let mut findings = self.findings();
        if let Some(error) = result.err().filter(|_| findings.len() < MAX_FINDINGS) {
            eprintln!("found: {error}");
            findings.push(error.to_string());
        }
    }

    pub(super) fn findings(&self) -> MutexGuard<'_, Vec<String>> {
        lock(&self.findings)
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }
}
