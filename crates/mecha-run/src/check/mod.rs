//! `mecha-run check`: prove that each server keeps its contract.

mod junit;

use std::collections::BTreeMap;

use mecha_harness::check::{self, Contract, Setting, Step, Verdict};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::args::CheckFlags;
use crate::failure::{Code, Failure};
use crate::output;
use crate::signals::{ENDING, Signals};
use crate::target::{Server, Target};

pub(crate) async fn run(mut flags: CheckFlags) -> Result<Code, Failure> {
    // So that the report of an earlier run cannot stand for one that stops short.
    flags.junit.iter().try_for_each(|path| junit::write(path, &[]))?;
    let contract = flags.expectations.contract()?;
    let server = &mut flags.target.server;
    server.startup_timeout = server.startup_timeout.or(flags.timeout);
    server.call_timeout = server.call_timeout.or(flags.timeout);
    let mut target = Target::resolve(&flags.target)?;
    flags.only.iter().try_for_each(|name| target.keep_only(name))?;
    if target.servers.is_empty() {
        return Err(Failure::usage("there is no enabled server to check"));
    }
    let setting = Setting {
        workspace: target.here,
        events: crate::events::open(target.events.as_deref())?,
        wait: flags.wait.unwrap_or_default(),
        ..Default::default()
    };
    let mut signals = Signals::catch(ENDING)?;
    let verdicts = tokio::select! {
        verdicts = check_all(target.servers, &contract, &setting) => verdicts,
        signal = signals.next() => return Ok(Code::Signal(signal)),
    };

    let code = check::Code::of_all(verdicts.iter().map(Verdict::code));
    let (passed, failed): (Vec<_>, Vec<_>) = verdicts.iter().partition(|one| one.passed());
    match flags.json {
        true => output::json(&to_json(code, &verdicts)).await?,
        false => output::result(passed.iter().map(|one| format!("{one}\n")).collect()).await?,
    }
    failed.iter().for_each(|verdict| output::line(&verdict.to_string()));
    flags.junit.iter().try_for_each(|path| junit::write(path, &verdicts))?;
    Ok(Code::Checked(code))
}

/// Checks them at once, and gives the verdicts in their order.
async fn check_all(servers: Vec<Server>, contract: &Contract, setting: &Setting) -> Vec<Verdict> {
    let mut checking = JoinSet::new();
    for (index, Server { name, definition }) in servers.into_iter().enumerate() {
        let (contract, setting) = (contract.clone(), setting.clone());
        checking.spawn(async move {
            let verdict = match definition {
                Ok(definition) => {
                    definition.notes.iter().for_each(|note| tracing::warn!("{note}"));
                    check::server(&definition, &contract, &setting).await
                }
                Err(failure) => Verdict::misconfigured(&name, &failure.message),
            };
            (index, verdict)
        });
    }
    BTreeMap::from_iter(checking.join_all().await).into_values().collect()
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
