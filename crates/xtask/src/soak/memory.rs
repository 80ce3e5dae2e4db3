//! Whether the gateway's resident memory is flat.

use std::fs;
use std::ops::Range;

use rustix::process::Pid;

/// Percentages of the calls. By the early one, buffers and tables have had time to fill.
const EARLY: Range<u64> = 25..45;
const LATE: Range<u64> = 80..101;
/// The allocator's slack: a tenth, and this much.
const SLACK_KIB: u64 = 2048;
/// In the short form, the first flood of a kind may come after the early window.
const SHORT_SLACK_KIB: u64 = 4096;

/// Resident KiB, each after so many calls.
#[derive(Default)]
pub(super) struct Memory(Vec<(u64, u64)>);

impl Memory {
    /// Mapped files are left out, since the kernel drops and reads their pages as it likes.
    pub(super) fn sample(&mut self, calls: u64, pid: Pid) {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
        self.0.extend(kib.and_then(|kib| Some((calls, kib.trim().parse().ok()?))));
    }

    /// A line that describes it, which is an error unless it is flat.
    pub(super) fn verdict(&self, is_short: bool) -> Result<String, String> {
        let (early, late) =
            self.median(EARLY).zip(self.median(LATE)).ok_or("too few samples of memory")?;
        let slack = if is_short { SHORT_SLACK_KIB } else { SLACK_KIB };
        let (most, peak) = (early + early / 10 + slack, self.0.iter().map(|it| it.1).max());
        let line = format!(
            "the gateway's memory: {early} KiB early, {late} late ({most} allowed), {} at most",
            peak.unwrap_or_default()
        );
        if late <= most { Ok(line) } else { Err(line) }
    }

    fn median(&self, window: Range<u64>) -> Option<u64> {
        let all = self.0.last()?.0.max(1);
        let within = self.0.iter().filter(|(calls, _)| window.contains(&(calls * 100 / all)));
        let mut sizes: Vec<_> = within.map(|(_, kib)| *kib).collect();
        sizes.sort_unstable();
        sizes.get(sizes.len() / 2).copied()
    }
}

#[cfg(test)]
#[test]
fn a_leak_of_sixteen_bytes_a_call_is_found_and_a_spike_is_not() {
    let of = |kib: fn(u64) -> u64| {
        Memory((0..=1_000_000).step_by(1000).map(|calls| (calls, kib(calls))).collect())
            .verdict(false)
    };
    assert!(of(|calls| 30_000 + calls * 16 / 1024).is_err());
    assert!(of(|calls| if calls % 10_000 == 0 { 90_000 } else { 30_000 }).is_ok());
    assert!(of(|calls| calls.min(200_000) / 10).is_ok(), "warming up is no leak");
    assert!(Memory::default().verdict(false).is_err());
}
