//! Whether a scenario passed. This is stricter than the suite's score: a warning is a miss too.

use std::path::PathBuf;
use std::process::Output;
use std::{fmt, fs};

use serde_json::Value;

pub(super) struct Verdict {
    scenario: String,
    faults: Vec<String>,
    /// The client's standard error.
    said: String,
}

impl Verdict {
    /// Judges by the suite's record. A scenario without one has not run.
    pub(super) fn read(scenario: &str, record: Option<PathBuf>) -> Self {
        let file = |name| fs::read_to_string(record.as_ref()?.join(name)).ok();
        let checks = file("checks.json").and_then(|text| serde_json::from_str(&text).ok());
        let checks: Vec<Value> = checks.unwrap_or_default();
        let said = file("stderr.txt").unwrap_or_default();
        Self { scenario: scenario.into(), faults: faults(&checks), said }
    }

    /// Adds what only the suite's exit tells: that the client failed or hung, or the suite itself.
    pub(super) fn given(mut self, ended: &Output) -> Self {
        if !ended.status.success() {
            let stderr = String::from_utf8_lossy(&ended.stderr);
            let why = stderr.lines().find(|line| line.contains("CLIENT "));
            let why = why.or(stderr.lines().next_back()).unwrap_or_default();
            self.faults.push(format!("the suite ended with {}: {why}", ended.status));
        }
        self
    }

    pub(super) fn is_pass(&self) -> bool {
        self.faults.is_empty()
    }
}

fn faults(checks: &[Value]) -> Vec<String> {
    let text = |check: &Value, key| check[key].as_str().map(str::to_owned);
    let fault = |check: &Value| {
        let status = text(check, "status").unwrap_or_default();
        let why = text(check, "errorMessage").or(text(check, "description")).unwrap_or_default();
        let is_fine = ["SUCCESS", "INFO", "SKIPPED"].contains(&status.as_str());
        (!is_fine).then(|| format!("{status} {}: {why}", text(check, "id").unwrap_or_default()))
    };
    let mut faults: Vec<String> = checks.iter().filter_map(fault).collect();
    if faults.is_empty() && !checks.iter().any(|check| check["status"] == "SUCCESS") {
        faults.push("no check ran".into());
    }
    faults
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  MISS {}", self.scenario)?;
        self.faults.iter().try_for_each(|fault| writeln!(f, "    {fault}"))?;
        self.said.lines().try_for_each(|line| writeln!(f, "    client: {line}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn passes(statuses: &[&str]) -> bool {
        faults(&Vec::from_iter(statuses.iter().map(|s| json!({ "status": s })))).is_empty()
    }

    #[test]
    fn a_pass_needs_a_success_and_no_failure_or_warning() {
        assert!(passes(&["INFO", "SUCCESS", "SKIPPED"]));
        for missed in [&["SUCCESS", "FAILURE"][..], &["SUCCESS", "WARNING"], &["SKIPPED"], &[]] {
            assert!(!passes(missed), "{missed:?}");
        }
        assert!(!Verdict::read("never-ran", None).is_pass());
    }
}
