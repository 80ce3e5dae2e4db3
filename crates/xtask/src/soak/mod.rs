//! `cargo xtask soak`: many clients call many confined servers through `serve --http`, while the
//! servers are killed, stopped, made to flood and to drift, and the config is reloaded.

mod caller;
mod dice;
mod faults;
mod fleet;
mod gateway;
mod http;
mod ledger;
mod leftovers;
mod load;
mod memory;
mod options;
mod processes;
mod reply;
mod rig;
mod run;
mod schedule;

use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use self::caller::Caller;
use self::faults::Meddler;
use self::fleet::{Fleet, Seat};
use self::gateway::Gateway;
use self::ledger::Calls;
use self::leftovers::Level;
use self::options::Options;
use self::processes::Custody;
use self::rig::Rig;
use self::run::Run;
use crate::{Result, cargo, process};

/// How long anything may take. It is no measure of speed.
const PATIENCE: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(20);

pub(crate) fn run(args: &[String]) -> Result<()> {
    let options = Options::parse(args)?;
    let mecha_run = program(&options, &options.bin, "mecha-run", "mecha-run")?;
    let rig = Rig::new(&mecha_run, &program(&options, &options.server, "xtask", "soak-server")?)?;
    let Options { seed, servers, clients, calls, .. } = options;
    println!("seed {seed}: {servers} servers, {clients} clients, {calls} calls");
    if rig.engine.is_none() {
        eprintln!("note: no server is on Docker; that needs the engine of `.ci/engine start`");
    }
    let began = Instant::now();
    let findings = soak(&options, &rig)?;
    if findings.is_empty() {
        println!("the soak passed in {:.0?}", began.elapsed());
        return Ok(());
    }
    findings.iter().for_each(|finding| println!("FAILED: {finding}"));
    let kept = rig.keep();
    Err(format!("the soak failed with --seed {seed}; its files are in {}", kept.display()).into())
}

/// Gives all that was found wrong.
fn soak(options: &Options, rig: &Rig) -> Result<Vec<String>> {
    let _custody = Custody::begin()?;
    let (files, fleet) = (leftovers::files(&rig.root), Fleet::new(rig, options.servers)?);
    let gateway = Gateway::start(rig)?;
    let (run, pid) = (Run::new(options, rig, &fleet, &gateway), gateway.process.pid);
    run.note(exercise(&run));

    let mut findings = std::mem::take(&mut *run.findings());
    findings.extend(gateway.stop()?);
    findings.extend(once_settled(|| leftovers::after_the_end(rig, pid, &files))?);
    for container in leftovers::containers(rig, pid)? {
        process::succeeds(rig.command("docker").args(["rm", "--force", &container]));
    }
    let journals = (0..options.servers).map(|seat| fs::read_to_string(rig.journal(seat)));
    let journals = journals.collect::<std::io::Result<Vec<_>>>()?;
    findings.extend(run.ledger().findings(run.calls_begun.load(SeqCst), &journals));
    print!("{}", run.ledger().summary());
    Ok(findings)
}

/// From the anchors alone to all the servers under load, back to the anchors, and to all once more.
fn exercise(run: &Run<'_>) -> Result<()> {
    let level = || Level::of(run.rig, run.gateway.process.pid);
    for anchor in run.fleet.seats.iter().filter(|seat| seat.is_anchor()) {
        Meddler::new(run, anchor, true)?.until_answered()?;
    }
    // The gateway has yet to close its end of those connections.
    thread::sleep(Duration::from_millis(500));
    let before = level()?;

    start_all(run)?;
    println!("with every server: {}", level()?.summary());
    let memory = run.storm();
    if run.is_cut_short() {
        return Ok(());
    }
    run.note(
        memory.verdict(run.options.is_short).map(|flat| println!("{flat}")).map_err(Into::into),
    );

    run.fleet.list(Seat::is_anchor)?;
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
    let last = run.fleet.seats.last().ok_or("no server")?;
    Meddler::new(run, last, true)?.while_calls(Calls::MayFail, Meddler::until_answered)?;
    // Those whose tools are not cached all start at once for this.
    Caller::open(run, true)?.list()?;
    run.fleet.seats.iter().try_for_each(|seat| Meddler::new(run, seat, true)?.until_answered())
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

/// What `look` still finds when patience has run out.
fn once_settled(look: impl Fn() -> Result<Vec<String>>) -> Result<Vec<String>> {
    let _judged_below = wait_for("", || look().map_or(true, |it| it.is_empty()).then_some(()));
    look()
}

fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match look() {
            Some(found) => return Ok(found),
            None if began.elapsed() < PATIENCE => thread::sleep(TICK),
            None => return Err(format!("waited {PATIENCE:?} for {what}").into()),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
