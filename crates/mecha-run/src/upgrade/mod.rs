//! `mecha-run upgrade`: fetch the newest version beside the one in use, try it, and apply it on a yes.

mod candidate;
mod trial;

use std::path::Path;

use mecha::config::{Definition, Entry, Pin};
use mecha::env::inert_line;
use mecha::pin::{diff, take_pinned};
use mecha::sandbox::Events;
use mecha_terminal::{ask, progress};

use self::candidate::Candidate;
use self::trial::Trial;
use crate::args::TargetFlags;
use crate::failure::{Code, Failure};
use crate::signals::interruptible;
use crate::{output, pin};

#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub(crate) yes: bool,
    pub(crate) dry_run: bool,
}

pub(crate) async fn run(
    only: Option<String>,
    flags: TargetFlags,
    options: Options,
) -> Result<Code, Failure> {
    let target = crate::named::target(&flags, only.as_deref())?;
    let (here, events) = (&target.here, target.events()?);
    interruptible(async {
        let (mut code, mut accepted, mut pins) = (None, Vec::new(), Vec::new());
        for entry in target.servers() {
            match review(entry, here, &events, options).await {
                Ok(Verdict::Newest) => {}
                Ok(Verdict::Declined) => _ = code.get_or_insert(Code::FAILED),
                Ok(Verdict::Accepted(candidate, pin)) => {
                    pins.extend(pin.map(|pin| (candidate.old.clone(), *pin)));
                    accepted.push(candidate);
                }
                Err(failure) => _ = code.get_or_insert(failure.report()),
            }
        }
        pin::save(&target, &pins)?;
        for candidate in accepted {
            let summary = candidate.summary();
            candidate.keep(here).await?;
            output::result(format!("upgraded {summary}\n")).await?;
        }
        Ok(code.unwrap_or(Code::SUCCESS))
    })
    .await
}

enum Verdict {
    Newest,
    Declined,
    /// With the new pin, if it has one.
    Accepted(Box<Candidate>, Option<Box<Pin>>),
}

/// Shows what would change, and asks. Until the yes, the new version has no network and changes no file.
async fn review(
    entry: &Entry,
    here: &Path,
    events: &Events,
    options: Options,
) -> Result<Verdict, Failure> {
    let definition = entry.definition.clone()?;
    let label = inert_line(definition.server.label());
    let step = progress::step(&format!("looking for a newer {label}"));
    let candidate = match Candidate::fetch(definition, here, events).await? {
        Ok(candidate) => Box::new(candidate),
        Err(why_not) => {
            return output::result(format!("{label}: {why_not}\n")).await.map(|()| Verdict::Newest);
        }
    };
    let trial = Trial::run(&candidate, here).await;
    drop(step);
    output::result(report(&candidate, &trial)).await?;
    if let Some(failure) = trial.failure() {
        let failure = failure.with_help("the version in use stays");
        return Err(if options.dry_run { Failure::other(failure.message) } else { failure });
    }
    if options.dry_run || !confirm(&format!("Upgrade {label}?"), options).await? {
        return Ok(Verdict::Declined);
    }
    if candidate.old.pin.is_none() && !trial.needs_network() {
        return Ok(Verdict::Accepted(candidate, None));
    }
    // With its grants it may list other tools, and those are what a pin must hold.
    let live = take_pinned(&candidate.new, here, events).await?;
    let shown = trial.new.as_ref().ok().or(trial.old.as_ref());
    let more = listed_diff(&candidate.new, shown, &live);
    if !more.is_empty() {
        output::result(format!("{label}, with its grants:\n{more}")).await?;
        if !confirm(&format!("Upgrade {label} all the same?"), options).await? {
            return Ok(Verdict::Declined);
        }
    }
    // Other grants than were pinned stay drift: only `pin` accepts those.
    let pin = candidate.old.pin.as_ref().map(|old| Pin { grants: old.grants.clone(), ..live });
    Ok(Verdict::Accepted(candidate, pin.map(Box::new)))
}

async fn confirm(question: &str, options: Options) -> Result<bool, Failure> {
    if !options.yes && !ask::is_possible() {
        return Err(Failure::usage(
            "an upgrade needs your yes, and there is no terminal to ask on",
        )
        .with_help("if the changes are what you expect, pass --yes"));
    }
    Ok(options.yes || ask::confirm(question, false).await)
}

fn report(candidate: &Candidate, trial: &Trial) -> String {
    let (old, new) = (&candidate.old.server.pinned, &candidate.new.server.pinned);
    let launch = Pin { grants: mecha_pins::grants::of(&candidate.old), ..Pin::default() };
    let [before, after] = [old, new].map(|code| Pin { code: code.clone(), ..launch.clone() });
    let mut text = format!("{}\n", candidate.summary());
    text += &diff(candidate.new.server.label(), Some(&before), Some(&after));
    text += &match &trial.new {
        Ok(new) => listed_diff(&candidate.new, trial.old.as_ref(), new),
        Err(_) => {
            "it does not start without its network and its files, so its tools are not shown\n"
                .into()
        }
    };
    let scripts = mecha_pins::new_install_scripts(old, new);
    for (what, all) in
        [("new install scripts", &scripts), ("hosts that it asked for", &trial.hosts)]
    {
        text +=
            &format!("{what}: {}\n", if all.is_empty() { "none".into() } else { all.join(", ") });
    }
    text
}

/// How the tools, instructions, prompts and resource templates differ.
fn listed_diff(definition: &Definition, old: Option<&Pin>, new: &Pin) -> String {
    let listed = |Pin { tools, context, .. }: Pin| Pin { tools, context, ..Pin::default() };
    let [old, new] = [old.cloned().unwrap_or_default(), new.clone()].map(listed);
    diff(definition.server.label(), Some(&old), Some(&new))
}
