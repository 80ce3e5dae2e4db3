//! What the kernel and the engine allow.

use mecha::sandbox::{Report, SandboxConfig};
use mecha_harness::suite::{Run, SuiteError};
use mecha_state::program::Program;

use super::finding::{Finding, Status};
use super::{apparmor, launch};

type SuiteResult = Result<Run, SuiteError>;

pub(super) async fn examine(native: &SuiteResult, docker: &SuiteResult) -> Vec<Finding> {
    let mut findings = Vec::new();
    match native {
        Ok(run) => {
            findings.push(Finding::new("namespaces", Status::Ok, "the native backend can run"));
            findings.push(landlock(&run.report));
            findings.extend(cgroups().await);
        }
        Err(error) => findings.push(with_profile(unavailable("namespaces", error, docker))),
    }
    findings.push(match docker {
        Ok(_) => Finding::new("engine", Status::Ok, "the Docker backend can run"),
        Err(error) => unavailable("engine", error, native),
    });
    findings
}

/// One backend is enough, so a missing one is a problem only if the `other` is missing too.
fn unavailable(topic: &'static str, error: &SuiteError, other: &SuiteResult) -> Finding {
    let status = if other.is_ok() { Status::Note } else { Status::Problem };
    match error {
        SuiteError::Probe(error) if let Some(error) = error.sandbox_error() => {
            Finding::of_error(topic, status, error)
        }
        _ => Finding::of_message(topic, status, &error.to_string()),
    }
}

fn with_profile(finding: Finding) -> Finding {
    if !finding.fix.as_ref().is_some_and(|fix| fix.contains("AppArmor restricts")) {
        return finding;
    }
    let detail = format!("AppArmor restricts user namespaces: {}", finding.detail);
    let profile = apparmor::profile(Program::find().ok().as_ref().map(Program::lasting));
    Finding::new("apparmor", finding.status, detail)
        .or_fix(format!("install this profile\n\n{profile}"))
}

fn landlock(report: &Report) -> Finding {
    match report.landlock_abi {
        Some(abi) => Finding::new("landlock", Status::Ok, format!("ABI {abi} is in force")),
        None => Finding::new("landlock", Status::Note, "it is not in force; servers still run")
            .or_fix("boot Linux 5.19 or later, with `landlock` in the kernel's `lsm=` list"),
    }
}

/// Each limit is tried by itself, since a host may delegate some controllers and not others.
async fn cgroups() -> Vec<Finding> {
    let Ok(program) = std::env::current_exe() else { return Vec::new() };
    let limits = [
        ("--memory", SandboxConfig { memory: Some(256 << 20), ..launch::policy() }),
        ("--cpus", SandboxConfig { cpus: Some(1.0), ..launch::policy() }),
        ("--pids", SandboxConfig { pids: Some(64), ..launch::policy() }),
    ];
    let (mut enforced, mut findings) = (Vec::new(), Vec::new());
    for (flag, policy) in limits {
        match launch::version(&program.to_string_lossy(), policy).await {
            Ok(_) => enforced.push(flag),
            Err(error) => findings.push(Finding::of_error("cgroups", Status::Note, &error)),
        }
    }
    if !enforced.is_empty() {
        let detail = format!("{} can be enforced", enforced.join(", "));
        findings.push(Finding::new("cgroups", Status::Ok, detail));
    }
    findings
}
