//! A prepared package, confined, beside its package runner with a warm cache, unconfined.

use std::path::PathBuf;

use super::first_reply::{contender, on_path};
use super::{Contender, Measure, Rig};
use crate::Result;

pub(super) const NPX: Measure = Measure {
    title: "An npx line, to first reply",
    baseline: "npx",
    runs: 20,
    contenders: |rig| pair(rig, "npx", &["-y", "@modelcontextprotocol/server-filesystem", "."]),
};

pub(super) const UVX: Measure = Measure {
    title: "A uvx line, to first reply",
    baseline: "uvx",
    runs: 20,
    contenders: |rig| pair(rig, "uvx", &["mcp-server-git"]),
};

/// How this machine reaches the registries.
fn is_for_registries(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.ends_with("_PROXY")
        || name.contains("_CERT")
        || ["NPM_CONFIG_", "UV_"].iter().any(|start| name.starts_with(start))
}

/// The rounds that are dropped fill both caches.
fn pair(rig: &Rig, runner: &'static str, args: &[&str]) -> Result<Vec<Contender>> {
    let Some(dir) = on_path(runner).and_then(|path| path.parent().map(PathBuf::from)) else {
        eprintln!("note: {runner} is not on PATH, so its line is not measured");
        return Ok(Vec::new());
    };
    let path =
        std::env::join_paths([dir, "/usr/local/bin".into(), "/usr/bin".into(), "/bin".into()])?;
    let (mut bare, mut confined) = (rig.command(runner), rig.command(&rig.mecha_run));
    confined.args(["--", runner]);
    for command in [&mut bare, &mut confined] {
        let settings =
            std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_for_registries));
        command.args(args).envs(settings).env("PATH", &path).stderr(std::process::Stdio::null());
    }
    Ok(vec![contender("mecha-run", confined), contender(runner, bare)])
}
