//! Trying an entry in a `mecha-run` of its own, so that its variables act as they will under the client.

use std::collections::BTreeSet;
use std::io::{self, Seek};
use std::path::Path;

use mecha_adopt::{Observed, Trial};
use mecha_terminal::progress;
use serde_json::Value;
use tokio::process::Command;
use tokio::task::JoinSet;

/// Most of a first trial is a download.
const MAX_CONCURRENT: usize = 4;

/// The outcome of each trial, in their order. A `dry_run` only plans each launch.
pub(super) async fn run_all(
    program: &Path,
    trials: impl Iterator<Item = Trial>,
    dry_run: bool,
) -> Vec<Observed> {
    let _step = progress::step(if dry_run { "planning servers" } else { "trying servers" });
    let mut waiting = trials.enumerate();
    let (mut running, mut done) = (JoinSet::new(), Vec::new());
    loop {
        for (index, trial) in waiting.by_ref().take(MAX_CONCURRENT - running.len()) {
            let program = program.to_owned();
            running.spawn(async move {
                match dry_run {
                    true => (index, plan(&program, &trial).await),
                    false => (index, run(&program, &trial).await),
                }
            });
            done.push(failed("its trial was cut short".to_owned()));
        }
        progress::detail(&format!("{} left", running.len() + waiting.size_hint().0));
        match running.join_next().await {
            Some(Ok((index, outcome))) => done[index] = outcome.unwrap_or_else(failed),
            Some(Err(_)) => {}
            None => break,
        }
    }
    progress::detail("");
    done
}

/// `mecha-run` with these `words`, on the entry's line.
fn command(program: &Path, words: &[&str], trial: &Trial) -> Command {
    let mut command = Command::new(program);
    command.args(words).args(&trial.args).kill_on_drop(true);
    command.envs(trial.env.iter().cloned()).env_remove("RUST_LOG").current_dir(&trial.cwd);
    command
}

fn failed(why: String) -> Observed {
    Observed { failure: Some(why), ..Observed::default() }
}

/// Fails with what `explain` knows without starting or fetching anything.
async fn plan(program: &Path, trial: &Trial) -> Result<Observed, String> {
    let ended = command(program, &["explain"], trial).output().await;
    let ended = ended.map_err(|error| spawn_failed(program, &error))?;
    let why = || String::from_utf8_lossy(&ended.stderr).into_owned();
    ended.status.success().then(Observed::default).ok_or_else(why)
}

fn spawn_failed(program: &Path, error: &io::Error) -> String {
    format!("{} could not be started: {error}", program.display())
}

/// What came of the handshake and the tool list.
async fn run(program: &Path, trial: &Trial) -> Result<Observed, String> {
    let spawn_failed = |error| spawn_failed(program, &error);
    // It has no name, so nothing is left of it if this process is killed.
    let mut events = tempfile::tempfile()
        .map_err(|error| format!("no temporary file could be made for its trial: {error}"))?;
    let mut command = command(program, &["tools", "--json", "--events", "/dev/stdin"], trial);
    command.stdin(events.try_clone().map_err(spawn_failed)?);
    let ended = command.output().await.map_err(spawn_failed)?;

    let events = events.rewind().and_then(|()| io::read_to_string(events)).unwrap_or_default();
    let listing: Value = serde_json::from_slice(&ended.stdout).unwrap_or_default();
    let tools = listing["tools"].as_array().filter(|_| ended.status.success()).cloned();
    Ok(Observed {
        failure: tools.is_none().then(|| String::from_utf8_lossy(&ended.stderr).into_owned()),
        tools,
        allowed: hosts(&events, true),
        refused: hosts(&events, false),
    })
}

/// The first few hosts that it was allowed, or refused, as `--allow-host` takes them.
fn hosts(events: &str, allowed: bool) -> Vec<String> {
    let host = |line: &str| {
        let event: Value = serde_json::from_str(line).ok()?;
        let host = event["host"].as_str().filter(|_| event["allowed"] == allowed)?;
        let entry = match event["port"].as_u64()? {
            0 | 80 | 443 => host.to_owned(),
            port => format!("{host}:{port}"),
        };
        mecha_config::parse_host(&entry).ok()
    };
    events.lines().filter_map(host).collect::<BTreeSet<_>>().into_iter().take(8).collect()
}
