//! `mecha-run pin`: record, or compare, what each server runs, is granted and lists.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use mecha::config::{Definition, Entry, Pin};
use mecha::pin::{compare, diff, take_pinned};
use mecha::sandbox::{Fetch, Sandbox};
use mecha::trust;
use tokio::sync::Semaphore;

use crate::args::TargetFlags;
use crate::failure::{Code, Failure};
use crate::output;
use crate::signals::{Signals, TERMINATING};
use crate::target::{Source, Target};

/// How many servers run at once, so that hundreds neither time out nor use up the descriptors.
const MAX_CONCURRENT: usize = 32;

/// A server, and its pin as it was just taken.
type Taken = (Definition, Pin);

pub(crate) async fn run(
    only: Option<String>,
    flags: TargetFlags,
    check: bool,
) -> Result<Code, Failure> {
    let target = crate::named::target(&flags, only.as_deref())?;
    let mut signals = Signals::catch(TERMINATING)?;
    let (taken, mut failures) = tokio::select! {
        outcome = take_all(&target, check) => outcome?,
        signal = signals.next() => return Ok(Code::signal(signal)),
    };

    let mut text = String::new();
    for (definition, live) in &taken {
        text += &diff(definition.server.label(), definition.pin.as_ref(), Some(live));
        failures.extend(difference(definition, live).filter(|_| check));
    }
    for source in &target.sources {
        let stale = if only.is_none() { stale(&target, source)? } else { BTreeMap::new() };
        text.extend(stale.iter().map(|(name, pin)| diff(name, Some(pin), None)));
        if check {
            failures.extend(
                stale.keys().map(|name| differs(name, "is pinned, and no longer in the config")),
            );
        } else {
            record(&target, source, &taken, &stale)?;
        }
    }
    if !check && target.sources.is_empty() {
        save(&target, &taken)?;
    }
    output::result(text).await?;
    Ok(Failure::report_all(failures.iter()))
}

async fn take_all(target: &Target, check: bool) -> Result<(Vec<Taken>, Vec<Failure>), Failure> {
    let _step = mecha_terminal::progress::step(&format!("starting {}", target.summary()));
    let (events, slots) = (target.events()?, Semaphore::new(MAX_CONCURRENT));
    let take_one = async |entry: &Entry| {
        let _slot = slots.acquire().await;
        let mut definition = entry.definition.clone()?;
        // A check of a pin without a tree looks at the installation in use, and fetches no other.
        if !check && mecha_packages::runs_package(&definition.server) {
            let sandbox = Sandbox::new(definition.sandbox.clone()).with_events(events.clone());
            let launch = sandbox.fetch(&definition.server, &target.here, Fetch::ToPin).await?;
            definition.server.pinned = launch.plan().details.code.clone();
        }
        let pin = take_pinned(&definition, &target.here, &events).await?;
        Ok((definition, pin))
    };
    let (mut taken, mut failures) = (Vec::new(), Vec::new());
    for outcome in join_all(target.servers().map(take_one)).await {
        match outcome {
            Ok(one) => taken.push(one),
            Err(failure) => failures.push(failure),
        }
    }
    Ok((taken, failures))
}

/// Stores these pins, and leaves all others as they are.
pub(crate) fn save(target: &Target, taken: &[Taken]) -> Result<(), Failure> {
    for (definition, pin) in taken.iter().filter(|_| target.sources.is_empty()) {
        trust::save_command_pin(&target.loader, definition, &target.here, pin.clone())?;
    }
    target.sources.iter().try_for_each(|source| record(target, source, taken, &BTreeMap::new()))
}

/// A hint that became more cautious shows in the diff, and is no failure.
fn difference(definition: &Definition, live: &Pin) -> Option<Failure> {
    let name = definition.server.label();
    let Some(pin) = &definition.pin else { return Some(differs(name, "is not pinned")) };
    (!compare(pin, live, definition).is_empty()).then(|| differs(name, "differs from its pin"))
}

fn differs(server: &str, how: &str) -> Failure {
    Failure::new(Code::DIFFERS, format!("server {server:?} {how}"))
        .with_help("if the difference is what you expect, accept it with `mecha-run pin`")
}

/// The pins of servers that the file no longer has.
fn stale(target: &Target, source: &Source) -> Result<BTreeMap<String, Pin>, Failure> {
    let mut lock = target.loader.load_lock(&source.snapshot.lock_path())?;
    let mut pins = lock.configs.remove(&source.snapshot.name()).unwrap_or_default();
    pins.retain(|name, _| !source.names.contains(name));
    Ok(pins)
}

/// A server that is disabled, or could not be asked, keeps the pin that it has.
fn record(
    target: &Target,
    Source { snapshot, .. }: &Source,
    taken: &[Taken],
    stale: &BTreeMap<String, Pin>,
) -> Result<(), Failure> {
    let changed = |(definition, live): &&Taken| {
        definition.server.origin.as_deref() == Some(snapshot.origin())
            && definition.pin.as_ref() != Some(live)
    };
    let changed: Vec<_> = taken.iter().filter(changed).collect();
    if changed.is_empty() && stale.is_empty() {
        return Ok(());
    }
    trust::update_lock(&target.loader, snapshot, |lock| {
        let pins = lock.configs.entry(snapshot.name()).or_default();
        pins.retain(|name, _| !stale.contains_key(name));
        for (definition, live) in changed {
            pins.insert(definition.server.name.clone(), live.clone());
        }
    })?;
    output::message("note", &format!("wrote {}", snapshot.lock_path().display()));
    Ok(())
}
