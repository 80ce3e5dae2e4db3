//! `mecha-run doctor`: the confinement suite on every backend, side by side.

use std::fmt::Write;
use std::process::ExitCode;
use std::time::Duration;

use mecha::config::McpServerConfig;
use mecha::sandbox::{Backend, Sandbox, SandboxConfig, Stdio, Workspace};
use mecha_harness::suite::{self, Outcome, Run, Verdict};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::failure::{Code, Failure};
use crate::output;

const BACKENDS: [Backend; 2] = [Backend::Native, Backend::Docker];

/// A backend, and its run or why there was none.
type Column = (Backend, Result<Run, String>);

pub(crate) async fn run(json: bool) -> ExitCode {
    examine(json).await.unwrap_or_else(|failure| failure.report()).into()
}

async fn examine(json: bool) -> Result<Code, Failure> {
    let control = suite::run(SandboxConfig::default()).await;
    let control = control.map_err(|error| Failure::new(Code::Failed, error.to_string()))?;
    let mut columns = Vec::new();
    for kind in BACKENDS {
        // The probe brings all that it needs, so nothing has to be pulled.
        let image = if kind == Backend::Docker { "scratch".into() } else { String::new() };
        let run = suite::run(SandboxConfig { kind, image, ..Default::default() }).await;
        columns.push((kind, run.map_err(|error| error.to_string())));
    }
    let runs = || columns.iter().filter_map(|(_, run)| run.as_ref().ok());
    let code = match runs().map(|run| run.failures(&control).len()).max() {
        Some(0) => Code::Success,
        Some(_) => Code::Failed,
        None => Code::NotStarted,
    };
    let notes = Vec::from_iter(node_note().await);
    if json {
        let backends: Vec<_> = columns.iter().map(|column| to_json(column, &control)).collect();
        output::json(&json!({ "ok": code == Code::Success, "backends": backends, "notes": notes }))
            .await?;
    } else {
        let summaries: String = columns.iter().map(|column| summary(column, &control)).collect();
        let notes: String = notes.iter().map(|note| format!("\nnote: {note}\n")).collect();
        output::result(mecha::env::inert(&(matrix(&control, runs()) + &summaries + &notes)))
            .await?;
    }
    Ok(code)
}

fn matrix<'a>(control: &Run, runs: impl Iterator<Item = &'a Run>) -> String {
    let (names, verdicts): (Vec<_>, Vec<_>) =
        runs.map(|run| (run.report.backend.to_string(), run.verdicts(control))).unzip();
    let width = control.outcomes.iter().map(|outcome| outcome.title.len()).max().unwrap_or(0);
    let line = |title: &str, cells: Vec<&str>| {
        let cells: String = cells.iter().map(|cell| format!("  {cell:<10}")).collect();
        format!("{title:<width$}{}\n", cells.trim_end())
    };
    let heading = ["unconfined"].into_iter().chain(names.iter().map(String::as_str));
    let mut text = line("can a server...", heading.collect());
    for (row, outcome) in control.outcomes.iter().enumerate() {
        let unconfined = if outcome.error.is_none() { "yes" } else { "no" };
        let confined = verdicts.iter().map(|column| cell(column[row]));
        text += &line(outcome.title, [unconfined].into_iter().chain(confined).collect());
    }
    text
}

fn cell(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Works => "yes",
        Verdict::Stopped => "stopped",
        Verdict::NotShown => "no",
        Verdict::Gap => "yes (gap)",
        Verdict::Broken => "BROKEN",
        _ => "ESCAPED",
    }
}

fn summary((backend, run): &Column, control: &Run) -> String {
    let run = match run {
        Ok(run) => run,
        Err(error) if error.contains("AppArmor restricts") => {
            return format!("\n{backend}: unavailable: {error}\n\n{}", apparmor_profile());
        }
        Err(error) => return format!("\n{backend}: unavailable: {error}\n"),
    };
    let failures = run.failures(control);
    let stopped = run.titles(control, &[Verdict::Stopped]).len();
    let mut text = match failures.as_slice() {
        [] => format!("\n{backend}: confinement works, and stopped {stopped} tries\n"),
        failed => format!("\n{backend}: FAILED: {}\n", failed.join("; ")),
    };
    let broken = run.outcomes.iter().filter(|outcome| failures.contains(&outcome.title));
    let causes = broken
        .filter_map(|outcome| Some(format!("{}: {}", outcome.title, outcome.error.as_ref()?)));
    let layers = format!("in force: {}", run.report.layers.join("; "));
    let gaps = run.report.gaps.iter().map(|gap| format!("not stopped: {gap}"));
    for line in causes.chain([layers]).chain(gaps) {
        let _infallible = writeln!(text, "  {line}");
    }
    text
}

/// Says so if the Node.js on `PATH` is one that cannot be told to use the proxy.
async fn node_note() -> Option<String> {
    let server = McpServerConfig {
        command: "node".into(),
        args: vec!["--version".into()],
        ..Default::default()
    };
    // Confined, since `PATH` may lead into a workspace.
    let sandbox = Sandbox::new(SandboxConfig {
        kind: Backend::Native,
        workspace: Workspace::None,
        ephemeral: true,
        ..Default::default()
    });
    let mut version = String::new();
    let ask = async {
        let mut process =
            sandbox.prepare(&server, ".".as_ref()).await.ok()?.start(Stdio::Piped).await.ok()?;
        process.take_pipes()?.stdout.take(64).read_to_string(&mut version).await.ok()
    };
    tokio::time::timeout(Duration::from_secs(5), ask).await.ok()??;
    ignores_proxy(version.trim())?.then(|| {
        format!("Node.js {} ignores the proxy variables, so with --allow-host its `fetch` reaches nothing; 22.21, 24 and later use them", version.trim())
    })
}

fn ignores_proxy(version: &str) -> Option<bool> {
    let mut parts = version.strip_prefix('v')?.split('.').map(str::parse::<u32>);
    Some(!matches!((parts.next()?.ok()?, parts.next()?.ok()?), (24.., _) | (22, 21..)))
}

/// A profile that restricts nothing and lets this one program make user namespaces.
fn apparmor_profile() -> String {
    let program = std::env::current_exe().unwrap_or_else(|_| "/usr/local/bin/mecha-run".into());
    format!(
        "Save this as /etc/apparmor.d/mecha-run, then run `sudo apparmor_parser -r /etc/apparmor.d/mecha-run`:\n\n\
         abi <abi/4.0>,\n\
         include <tunables/global>\n\
         profile mecha-run {program:?} flags=(unconfined) {{\n  userns,\n}}\n"
    )
}

fn to_json((backend, run): &Column, control: &Run) -> Value {
    let run = match run {
        Ok(run) => run,
        Err(error) => return json!({ "backend": backend, "available": false, "error": error }),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_newer_nodes_use_the_proxy() {
        let ignoring =
            ["v20.20.2", "v22.20.0", "v22.21.0", "v23.11.1", "v24.0.0", "what"].map(ignores_proxy);
        assert_eq!(ignoring, [Some(true), Some(true), Some(false), Some(true), Some(false), None]);
    }

    #[tokio::test]
    async fn the_profile_is_printed_where_apparmor_is_the_cause() {
        let control = suite::run(SandboxConfig::default()).await.unwrap();
        let printed = |error: &str| summary(&(Backend::Native, Err(error.into())), &control);
        assert!(printed("help: AppArmor restricts user namespaces here.").contains("  userns,\n"));
        assert!(!printed("help: raise the sysctls").contains("userns,"));
    }
}
