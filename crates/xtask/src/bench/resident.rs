//! The memory of running processes, in bytes.

use std::fs;

use super::Fixture;
use super::hardware::field;
use crate::Result;

pub(super) const MIB: f64 = 1_048_576.0;

pub(super) fn now(pid: u32) -> Result<f64> {
    bytes(pid, "status", "VmRSS")
}

pub(super) fn peak(pid: u32) -> Result<f64> {
    bytes(pid, "status", "VmHWM")
}

/// The PSS of `root` and all its helpers, without that of the servers, of which so many must run.
pub(super) fn with_helpers(fixture: &Fixture, root: u32, servers: usize) -> Result<f64> {
    let pids = fs::read_dir("/proc")?.filter_map(|entry| {
        let pid: u32 = entry.ok()?.file_name().to_str()?.parse().ok()?;
        // A zombie has no memory, and no such field.
        now(pid).is_ok().then_some(pid)
    });
    let runs = |pid, program| fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|p| p == program);
    // A helper that has left its parent still runs our copy of the program.
    let family = pids.filter(|&pid| descends(pid, root) || runs(pid, fixture.mecha_run.as_path()));
    let (found, ours): (Vec<_>, Vec<_>) =
        family.partition(|&pid| runs(pid, fixture.server.as_path()));
    if found.len() != servers {
        return Err(format!("{} servers are running, not {servers}", found.len()).into());
    }
    ours.into_iter().map(|pid| bytes(pid, "smaps_rollup", "Pss")).sum()
}

fn descends(pid: u32, root: u32) -> bool {
    let parent = |pid: &u32| field(&format!("/proc/{pid}/status"), "PPid")?.parse().ok();
    std::iter::successors(Some(pid), parent).any(|ancestor| ancestor == root)
}

fn bytes(pid: u32, file: &str, name: &str) -> Result<f64> {
    let file = format!("/proc/{pid}/{file}");
    let kib = field(&file, name).and_then(|text| text.strip_suffix(" kB")?.parse::<f64>().ok());
    Ok(kib.ok_or(format!("cannot read {name} in {file}"))? * 1024.0)
}
