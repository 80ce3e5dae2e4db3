//! Trying an entry in a `mecha-run` of its own, so that its variables act as they will under the client.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Stdio;

use mecha_adopt::Trial;
use serde_json::Value;
use tokio::process::Command;

/// What came of the handshake and the tool list, or why they failed.
pub(super) async fn run(program: &Path, trial: &Trial) -> Result<String, String> {
    let unstarted = |error| format!("{} could not be started: {error}", program.display());
    let events = tempfile::NamedTempFile::new().map_err(unstarted)?;
    let mut command = Command::new(program);
    command.args(["tools", "--json", "--events"]).arg(events.path()).args(&trial.args);
    command.envs(trial.env.iter().cloned()).env_remove("RUST_LOG").current_dir(&trial.cwd);
    let ended =
        command.stdin(Stdio::null()).kill_on_drop(true).output().await.map_err(unstarted)?;

    let refused = refused(&std::fs::read_to_string(events.path()).unwrap_or_default());
    let listing: Value = serde_json::from_slice(&ended.stdout).unwrap_or_default();
    let Some(tools) = listing["tools"].as_array().filter(|_| ended.status.success()) else {
        return Err(trial.explain(&String::from_utf8_lossy(&ended.stderr), &refused));
    };
    let mut report = format!("it starts confined, and lists {} tools\n", tools.len());
    report.extend(refused.iter().map(|host| {
        format!("note: it was refused {host}; `--allow-host {host}` would allow that\n")
    }));
    Ok(report)
}

/// The first few hosts that the proxy refused, as `--allow-host` takes them.
fn refused(events: &str) -> Vec<String> {
    let host = |line: &str| {
        let event: Value = serde_json::from_str(line).ok()?;
        let host = event["host"].as_str().filter(|_| event["allowed"] == false)?;
        let entry = match event["port"].as_u64()? {
            80 | 443 => host.to_owned(),
            port => format!("{host}:{port}"),
        };
        mecha::config::parse_host(&entry).ok()
    };
    events.lines().filter_map(host).collect::<BTreeSet<_>>().into_iter().take(8).collect()
}
