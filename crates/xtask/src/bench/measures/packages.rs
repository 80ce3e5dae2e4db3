//! A prepared package, confined, beside the same server unconfined.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use super::first_reply::{BEFORE, OURS, contender, table};
use crate::bench::fixture::{Fixture, on_path};
use crate::bench::summary::{Row, Target};
use crate::{Result, process, registries};

const NODE: &str = "node, unconfined";
const CACHED_NODE: &str = "node with a compile cache";
const NPX_LINE: [&str; 4] = ["npx", "-y", "@modelcontextprotocol/server-filesystem", "."];

pub(super) fn npx(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    beside_runner(fixture, runs, &NPX_LINE)
}

pub(super) fn uvx(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    beside_runner(fixture, runs, &["uvx", "mcp-server-git"])
}

/// Beside the very installation that mecha made, with no package runner.
pub(super) fn node(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let Some(node) = on_path("node") else { return Ok(Vec::new()) };
    let ours = |before_line: &[&str]| {
        let mut ours = command(fixture, &node, &fixture.mecha_run)?;
        ours.args(before_line).arg("--").args(NPX_LINE);
        Result::Ok(ours)
    };
    process::output(&mut ours(&["prepare"])?)?;
    let plan: serde_json::Value =
        serde_json::from_str(&process::output(&mut ours(&["explain", "--json"])?)?)?;
    let program = plan["servers"][0]["program"].as_str().ok_or("the plan has no program")?;
    let (mut direct, mut cached) =
        (command(fixture, &node, &node)?, command(fixture, &node, &node)?);
    direct.args([program, "."]);
    // The most that a cache can gain.
    let cache = fixture.workspace.with_file_name("compile-cache");
    cached.args([program, "."]).env("NODE_COMPILE_CACHE", cache);
    let contenders = [(OURS, ours(&[])?), (NODE, direct), (CACHED_NODE, cached)];
    let contenders = contenders.map(|(name, command)| contender(name, command)).into();
    let table = table("a prepared npm server, to first reply", contenders, runs)?;
    Ok(vec![table.compare(OURS, NODE, Target::AtMost(0.9)), table.also(OURS, CACHED_NODE)])
}

/// The rounds that are dropped fill both caches.
fn beside_runner(fixture: &Fixture, runs: usize, line: &[&'static str]) -> Result<Vec<Row>> {
    let runner = line[0];
    let Some(tool) = on_path(runner) else { return Ok(Vec::new()) };
    let mut unconfined = command(fixture, &tool, runner)?;
    unconfined.args(&line[1..]);
    let mut contenders = Vec::new();
    let before = fixture.built.before.as_ref();
    for (name, program) in
        [(OURS, &fixture.mecha_run)].into_iter().chain(before.map(|it| (BEFORE, it)))
    {
        let mut confined = command(fixture, &tool, program)?;
        confined.arg("--").args(line);
        contenders.push(contender(name, confined));
    }
    contenders.push(contender(runner, unconfined));
    let table = table(&format!("a line of `{runner}`, to first reply"), contenders, runs)?;
    let before = before.map(|_| Row { target: Target::AtMost(1.05), ..table.also(OURS, BEFORE) });
    Ok([table.compare(OURS, runner, Target::None)].into_iter().chain(before).collect())
}

/// `program`, with the registries, and with the directory of `tool` first on `PATH`.
fn command(fixture: &Fixture, tool: &Path, program: impl AsRef<OsStr>) -> Result<Command> {
    let system = ["/usr/local/bin", "/usr/bin", "/bin"].map(Path::new);
    let path = std::env::join_paths(tool.parent().into_iter().chain(system))?;
    let mut command = fixture.command(program);
    command.envs(registries::variables()).env("PATH", path).stderr(Stdio::null());
    Ok(command)
}
