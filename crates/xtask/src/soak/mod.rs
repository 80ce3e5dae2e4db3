//! `cargo xtask soak`: many clients call many confined servers through `serve --http`, while the
//! servers are killed, stopped, made to flood and to drift, and the config is reloaded. Some calls
//! save files, reach an allowed host or use a swapped secret.

mod caller;
mod faults;
mod fixture;
mod fleet;
mod gateway;
mod hosts;
mod http;
mod ledger;
mod leftovers;
mod load;
mod memory;
mod processes;
mod reply;
mod rng;
mod run;
mod schedule;
mod work;

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::builder::RangedU64ValueParser as Range;

use self::caller::Caller;
use self::faults::FaultInjector;
use self::fixture::Fixture;
use self::fleet::{Fleet, Slot};
use self::gateway::Gateway;
use self::ledger::Calls;
use self::leftovers::Level;
use self::processes::Subreaper;
use self::run::Run;
use crate::{Result, cargo, process};

/// How long anything may take. It is no measure of speed.
const TIMEOUT: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(20);

#[derive(clap::Parser)]
pub(crate) struct Options {
    /// Use debug builds, and by default 24 servers, 16 clients, 10,000 calls and ten minutes
    #[arg(long = "short")]
    is_short: bool,
    #[arg(long, default_value_t = RandomState::new().hash_one(()), hide_default_value = true)]
    seed: u64,
    /// At least 8, so that there is one of each kind
    #[arg(long, default_value = "200", default_value_if("is_short", "true", "24"))]
    #[arg(value_parser = Range::<usize>::new().range(8..))]
    servers: usize,
    #[arg(long, default_value = "64", default_value_if("is_short", "true", "16"))]
    #[arg(value_parser = Range::<usize>::new().range(1..))]
    clients: usize,
    #[arg(long, default_value = "1000000", default_value_if("is_short", "true", "10000"))]
    calls: u64,
    /// Inject each kind of fault once in this many calls
    #[arg(long, default_value = "16000", value_parser = Range::<u64>::new().range(1..))]
    round: u64,
    /// Fail if the calls take longer
    #[arg(long, default_value = "3600", default_value_if("is_short", "true", "600"))]
    seconds: u64,
    /// Test this mecha-run
    #[arg(long, value_parser = crate::absolute)]
    bin: Option<PathBuf>,
    /// Use this soak-server
    #[arg(long, value_parser = crate::absolute)]
    server: Option<PathBuf>,
}

pub(crate) fn run(options: Options) -> Result<()> {
    let mecha_run = program(&options, &options.bin, "mecha-run", "mecha-run")?;
    let fixture =
        Fixture::new(&mecha_run, &program(&options, &options.server, "xtask", "soak-server")?)?;
    let Options { seed, servers, clients, calls, .. } = options;
    println!("seed {seed}: {servers} servers, {clients} clients, {calls} calls");
    if fixture.engine.is_none() {
        eprintln!("note: no server is on Docker; that needs the engine of `.ci/engine start`");
    }
    let began = Instant::now();
    let findings = soak(&options, &fixture)?;
    if findings.is_empty() {
        println!("the soak passed in {:.0?}", began.elapsed());
        return Ok(());
    }
    findings.iter().for_each(|finding| println!("FAILED: {finding}"));
    let kept = fixture.keep();
    Err(format!("the soak failed with --seed {seed}; its files are in {}", kept.display()).into())
}

/// Gives all that was found wrong.
fn soak(options: &Options, fixture: &Fixture) -> Result<Vec<String>> {
    let _subreaper = Subreaper::begin()?;
    let (files, fleet) = (leftovers::files(&fixture.root), Fleet::new(fixture, options.servers)?);
    let gateway = Gateway::start(fixture, options.servers)?;
    let (run, pid) = (Run::new(options, fixture, &fleet, &gateway), gateway.process.pid);
    run.note(exercise(&run));

    let mut findings = std::mem::take(&mut *run.findings());
    findings.extend(gateway.stop()?);
    findings.extend(once_settled(|| leftovers::after_the_end(fixture, pid, &files))?);
    for container in leftovers::containers(fixture, pid)? {
        process::succeeds(fixture.command("docker").args(["rm", "--force", &container]));
    }
    let journals = (0..options.servers).map(|slot| fs::read_to_string(fixture.journal(slot)));
    let journals = journals.collect::<std::io::Result<Vec<_>>>()?;
    findings.extend(run.ledger().findings(run.calls_begun.load(SeqCst), &journals));
    findings.extend(fixture.hosts.leaks(&journals));
    findings.extend(work::findings(&fixture.root, &run.ledger().done));
    print!("{}", run.ledger().summary());
    Ok(findings)
}

/// From the anchors alone to all the servers under load, back to the anchors, and to all once more.
fn exercise(run: &Run<'_>) -> Result<()> {
    let level = || Level::of(run.fixture, run.gateway.process.pid);
    for anchor in run.fleet.slots.iter().filter(|slot| slot.is_anchor()) {
        FaultInjector::new(run, anchor, true)?.until_answered()?;
    }
    // The gateway has yet to close its end of those connections.
    thread::sleep(Duration::from_millis(500));
    let before = level()?;

    start_all(run)?;
    println!("with every server: {}", level()?.summary());
    let memory = run.apply_load();
    if run.is_cut_short() {
        return Ok(());
    }
    run.note(
        memory.verdict(run.options.is_short).map(|flat| println!("{flat}")).map_err(Into::into),
    );

    run.fleet.list(Slot::is_anchor)?;
    run.gateway.reload()?;
    let risen = once_settled(|| Ok(level()?.above(&before)))?;
    run.findings().extend(risen);
    println!("at rest, before: {}\nat rest, after:  {}", before.summary(), level()?.summary());
    // So that the gateway's own end has them all to clean up.
    start_all(run)
}

fn start_all(run: &Run<'_>) -> Result<()> {
    run.fleet.list(|_| true)?;
    run.gateway.reload()?;
    let last = run.fleet.slots.last().ok_or("no server")?;
    FaultInjector::new(run, last, true)?
        .while_calls(Calls::MayFail, FaultInjector::until_answered)?;
    // Those whose tools are not cached all start at once for this.
    Caller::open(run, true)?.list()?;
    run.fleet
        .slots
        .iter()
        .try_for_each(|slot| FaultInjector::new(run, slot, true)?.until_answered())
}

/// The program that was given, or else a build of it: optimised, but for the short form.
fn program(
    options: &Options,
    given: &Option<PathBuf>,
    package: &str,
    name: &str,
) -> Result<PathBuf> {
    if let Some(given) = given {
        return Ok(given.clone());
    }
    let profile = if options.is_short { "--profile=dev" } else { "--release" };
    cargo::program(&cargo::build(&[profile, "--package", package, "--bin", name])?, name)
}

/// What `look` still finds once it has had time to settle.
fn once_settled(look: impl Fn() -> Result<Vec<String>>) -> Result<Vec<String>> {
    let _checked_below = wait_for("", || look().map_or(true, |it| it.is_empty()).then_some(()));
    look()
}

fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match look() {
            Some(found) => return Ok(found),
            None if began.elapsed() < TIMEOUT => thread::sleep(TICK),
            None => return Err(format!("waited {TIMEOUT:?} for {what}").into()),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
