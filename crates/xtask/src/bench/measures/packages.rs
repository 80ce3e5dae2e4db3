//! A prepared package, confined, beside its package runner with a warm cache, unconfined.

use std::path::PathBuf;

use super::first_reply::{BEFORE, OURS, contender, table};
use crate::bench::fixture::{Fixture, on_path};
use crate::bench::summary::{Row, Target};
use crate::{Result, registries};

pub(super) fn npx(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    pair(fixture, runs, "npx", &["-y", "@modelcontextprotocol/server-filesystem", "."])
}

pub(super) fn uvx(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    pair(fixture, runs, "uvx", &["mcp-server-git"])
}

/// The rounds that are dropped fill both caches.
fn pair(fixture: &Fixture, runs: usize, runner: &'static str, args: &[&str]) -> Result<Vec<Row>> {
    let Some(dir) = on_path(runner).and_then(|path| path.parent().map(PathBuf::from)) else {
        return Ok(Vec::new());
    };
    let path =
        std::env::join_paths([dir, "/usr/local/bin".into(), "/usr/bin".into(), "/bin".into()])?;
    let confined = |program: &PathBuf| {
        let mut command = fixture.command(program);
        command.args(["--", runner]);
        command
    };
    let mut commands =
        vec![(OURS, confined(&fixture.mecha_run)), (runner, fixture.command(runner))];
    commands.extend(fixture.built.before.iter().map(|before| (BEFORE, confined(before))));
    let contenders = commands.into_iter().map(|(name, mut command)| {
        command.args(args).envs(registries::variables()).env("PATH", &path);
        command.stderr(std::process::Stdio::null());
        contender(name, command)
    });
    let title = format!("a line of `{runner}`, to first reply");
    let table = table(&title, contenders.collect(), runs)?;
    let before = fixture
        .built
        .before
        .as_ref()
        .map(|_| Row { target: Target::AtMost(1.05), ..table.also(OURS, BEFORE) });
    Ok([table.compare(OURS, runner, Target::None)].into_iter().chain(before).collect())
}
