//! `mecha-run check`: prove that each server keeps its contract.

mod junit;

use futures_util::future::join_all;
use mecha::config::Entry;
use mecha_harness::check::{self, Contract, Setting, Step, Verdict};
use mecha_terminal::progress;
use mecha_terminal::style::Tone;
use serde_json::{Value, json};

use crate::args::CheckFlags;
use crate::failure::{Code, Failure};
use crate::output;
use crate::signals::{Signals, TERMINATING};

pub(crate) async fn run(mut flags: CheckFlags) -> Result<Code, Failure> {
    let report = |verdicts: &[Verdict]| {
        flags.junit.as_ref().map_or(Ok(()), |path| junit::write(path, verdicts))
    };
    // So that an earlier run's report is not mistaken for that of a run which is interrupted.
    report(&[])?;
    let contract = flags.expectations.contract()?;
    let server = &mut flags.target.server;
    server.startup_timeout = server.startup_timeout.or(flags.timeout);
    server.call_timeout = server.call_timeout.or(flags.timeout);
    let target = crate::named::target(&flags.target, flags.only.as_deref())?;
    if target.servers().next().is_none() {
        return Err(Failure::usage("there is no enabled server to check"));
    }
    let setting = Setting {
        workspace: target.here.clone(),
        events: target.events()?,
        wait: flags.wait.unwrap_or_default(),
        ..Default::default()
    };
    target.log_notes();
    let mut signals = Signals::catch(TERMINATING)?;
    let checking = progress::step(&format!("checking {}", target.summary()));
    let verdicts = tokio::select! {
        verdicts = join_all(target.servers().map(|entry| check_one(entry, &contract, &setting))) => verdicts,
        signal = signals.next() => return Ok(Code::signal(signal)),
    };
    drop(checking);

    let code = check::Code::of_all(verdicts.iter().map(Verdict::code));
    let (passed, failed): (Vec<_>, Vec<_>) = verdicts.iter().partition(|one| one.passed());
    match flags.json {
        true => output::json(&to_json(code, &verdicts)).await?,
        false => output::result(passed.iter().map(|one| passed_line(one)).collect()).await?,
    }
    for verdict in failed {
        output::verdict(Tone::Bad, verdict.code().word(), &detail(verdict));
    }
    report(&verdicts)?;
    Ok(Code(code.number()))
}

fn passed_line(verdict: &Verdict) -> String {
    format!("{}: {}\n", Tone::Good.paint(verdict.code().word()), detail(verdict))
}

/// What a verdict says after its word.
fn detail(verdict: &Verdict) -> String {
    verdict.to_string().split_once(": ").unwrap_or_default().1.to_owned()
}

async fn check_one(entry: &Entry, contract: &Contract, setting: &Setting) -> Verdict {
    match &entry.definition {
        Ok(definition) => check::server(definition, contract, setting).await,
        Err(error) => Verdict::misconfigured(&entry.name, &error.to_string()),
    }
}

fn to_json(code: check::Code, verdicts: &[Verdict]) -> Value {
    let step = |Step { stage, code, detail, drift, duration, .. }: &Step| {
        json!({
            "step": stage.to_string(),
            "code": code.number(),
            "detail": detail,
            "added": drift.added,
            "removed": drift.removed,
            "changed": drift.changed,
            "duration_ms": u64::try_from(duration.as_millis()).unwrap_or(u64::MAX),
        })
    };
    let server = |verdict: &Verdict| {
        json!({
            "server": verdict.server,
            "name": verdict.name,
            "verdict": verdict.code().word(),
            "code": verdict.code().number(),
            "message": verdict.to_string(),
            "steps": verdict.steps.iter().map(step).collect::<Value>(),
        })
    };
    let servers: Value = verdicts.iter().map(server).collect();
    json!({"ok": code == check::Code::Ok, "code": code.number(), "servers": servers})
}
