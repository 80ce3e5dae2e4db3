//! A prepared package, confined, beside its package runner with a warm cache, unconfined.

use std::path::PathBuf;

use super::first_reply::{OURS, contender, table};
use crate::bench::rig::{Rig, on_path};
use crate::bench::summary::{Row, Target};
use crate::{Result, registries};

pub(super) fn npx(rig: &Rig, runs: usize) -> Result<Vec<Row>> {
    pair(rig, runs, "npx", &["-y", "@modelcontextprotocol/server-filesystem", "."])
}

pub(super) fn uvx(rig: &Rig, runs: usize) -> Result<Vec<Row>> {
    pair(rig, runs, "uvx", &["mcp-server-git"])
}

/// The rounds that are dropped fill both caches.
fn pair(rig: &Rig, runs: usize, runner: &'static str, args: &[&str]) -> Result<Vec<Row>> {
    let Some(dir) = on_path(runner).and_then(|path| path.parent().map(PathBuf::from)) else {
        return Ok(Vec::new());
    };
    let path =
        std::env::join_paths([dir, "/usr/local/bin".into(), "/usr/bin".into(), "/bin".into()])?;
    let (mut bare, mut confined) = (rig.command(runner), rig.command(&rig.mecha_run));
    confined.args(["--", runner]);
    for command in [&mut bare, &mut confined] {
        command.args(args).envs(registries::variables()).env("PATH", &path);
        command.stderr(std::process::Stdio::null());
    }
    let contenders = vec![contender(OURS, confined), contender(runner, bare)];
    let table = table(&format!("a line of `{runner}`, to first reply"), contenders, runs)?;
    Ok(vec![table.compare(OURS, runner, Target::None)])
}
