//! The confinement suite on every backend, side by side.

use std::fmt::Write;

use mecha::env::inert;
use mecha::sandbox::{Backend, SandboxConfig};
use mecha_harness::suite::{self, Outcome, Run, SuiteError, Verdict};
use mecha_terminal::style::Tone;
use serde_json::{Value, json};

/// A backend, and its run or why there was none.
pub(super) type Column = (Backend, Result<Run, SuiteError>);

pub(super) async fn column(kind: Backend) -> Column {
    // The matrix shows what is refused, so the notes on that are dropped. All tasks are on this thread.
    let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
    // The probe brings all that it needs, so nothing has to be pulled.
    let image = if kind == Backend::Docker { "scratch".into() } else { String::new() };
    (kind, suite::run(SandboxConfig { kind, image, ..Default::default() }).await)
}

pub(super) fn matrix<'a>(control: &Run, runs: impl Iterator<Item = &'a Run>) -> String {
    let (names, verdicts): (Vec<_>, Vec<_>) =
        runs.map(|run| (run.report.backend.to_string(), run.verdicts(control))).unzip();
    let width = control.outcomes.iter().map(|outcome| outcome.title.len()).max().unwrap_or(0);
    let line = |title: &str, cells: Vec<(Tone, &str)>| {
        let padded = |(tone, cell): &(Tone, &str)| {
            format!("  {}{}", tone.paint(cell), " ".repeat(10_usize.saturating_sub(cell.len())))
        };
        let cells: String = cells.iter().map(padded).collect();
        format!("{title:<width$}{}\n", cells.trim_end())
    };
    let heading = ["unconfined"].into_iter().chain(names.iter().map(String::as_str));
    let mut text = line("can a server...", heading.map(|name| (Tone::Heading, name)).collect());
    for (row, outcome) in control.outcomes.iter().enumerate() {
        let unconfined = (Tone::Plain, if outcome.error.is_none() { "yes" } else { "no" });
        let confined = verdicts.iter().map(|column| cell(column[row]));
        text += &line(outcome.title, [unconfined].into_iter().chain(confined).collect());
    }
    text
}

fn cell(verdict: Verdict) -> (Tone, &'static str) {
    match verdict {
        Verdict::Works => (Tone::Plain, "yes"),
        Verdict::Stopped => (Tone::Good, "stopped"),
        Verdict::NotShown => (Tone::Plain, "no"),
        Verdict::Gap => (Tone::Warning, "yes (gap)"),
        Verdict::Broken => (Tone::Bad, "BROKEN"),
        _ => (Tone::Bad, "ESCAPED"),
    }
}

pub(super) fn summary((backend, run): &Column, control: &Run) -> String {
    let Ok(run) = run else { return format!("\n{backend}: unavailable\n") };
    let failures = run.failures(control);
    let stopped = run.titles(control, &[Verdict::Stopped]).len();
    let mut text = match failures.as_slice() {
        [] => format!("\n{backend}: confinement works, and stopped {stopped} tries\n"),
        failed => format!("\n{backend}: {}: {}\n", Tone::Bad.paint("FAILED"), failed.join("; ")),
    };
    let broken = run.outcomes.iter().filter(|outcome| failures.contains(&outcome.title));
    let causes = broken
        .filter_map(|outcome| Some(format!("{}: {}", outcome.title, outcome.error.as_ref()?)));
    let layers = format!("in force: {}", run.report.layers.join("; "));
    let names = format!("protected and secret names are enforced by: {}", run.report.protection);
    let gaps = run.report.gaps.iter().map(|gap| format!("not stopped: {gap}"));
    for line in causes.chain([layers, names]).chain(gaps) {
        let _infallible = writeln!(text, "  {}", inert(&line));
    }
    text
}

pub(super) fn to_json((backend, run): &Column, control: &Run) -> Value {
    let run = match run {
        Ok(run) => run,
        Err(error) => {
            return json!({ "backend": backend, "available": false, "error": error.to_string() });
        }
    };
    let check = |((own, unconfined), verdict): ((&Outcome, &Outcome), Verdict)| {
        json!({
            "check": own.title,
            "unconfined": unconfined.error.is_none(),
            "confined": own.error.is_none(),
            "verdict": verdict,
        })
    };
    let checks: Vec<_> =
        run.outcomes.iter().zip(&control.outcomes).zip(run.verdicts(control)).map(check).collect();
    json!({ "backend": backend, "available": true, "report": run.report, "checks": checks })
}
